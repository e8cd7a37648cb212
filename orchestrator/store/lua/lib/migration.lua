-- Lanes and forks of format 1, upgraded as they are read. They are stored anew only when they next change, so there
-- is nothing to run, to wait for or to interrupt. store/migration.py does the same for what only Python reads.
local Migration = {}

local RENAMED = {
  at = 'target', holder = 'claim', gate = 'limiter', ticket = 'is_held_up', cutoff = 'attempt_deadline',
  timed = 'has_timer', drains = 'until_closed', place = 'position', tickets = 'held_up', owing = 'deferred',
  owed = 'awaited_step_failed', flawed = 'had_optional_failure', decider = 'deciding_branch', redo = 'retried_up_to',
}
local RENAMED_VALUES = { held = 'throttled', owing = 'deferred', cutoff = 'attempt_deadline' }
local LATEST = 99999999999999

local function rename(record)
  for old, new in pairs(RENAMED) do
    if record[old] ~= nil then record[new], record[old] = record[old], nil end
  end
  record.state, record.kind = RENAMED_VALUES[record.state] or record.state, RENAMED_VALUES[record.kind] or record.kind
end

function Migration.upgrade(record)
  rename(record)
  if record.width then
    record.state = record.broken and 'broken' or record.closed and 'closed' or record.released and 'released' or 'open'
    record.awaited = record.released and {} or record.awaited
    record.is_wide = record.slots and true
    record.broken, record.closed, record.released, record.slots = nil, nil, nil, nil
  end
  for _, event in ipairs(record.events or {}) do
    rename(event)
    if event.reason ~= nil and type(event.reason) ~= 'string' then event.reason = cjson.encode(event.reason) end
  end
  record.wake = record.wake and math.min(record.wake, LATEST)
  record.deadline = record.deadline and math.min(record.deadline, LATEST)
  return record
end

return Migration
