-- One call of a script: its request, its reply, and the parts of runs' hashes that it has read or changed.
--
-- KEYS[1] is the prefix of all keys, ARGV[1] the request as JSON, and ARGV[2] how far a test has moved the clock.
-- Further arguments are payloads, which Lua stores and returns but never decodes. A ref is "<run>~<lane>".
--
--   format               string  the newest stored format that has been written here
--   catalog              hash    generation; <kind>:<name> -> editions; source:<digest> -> document
--   run:<run>            hash    all of a run and its child runs; format/fields.py names the fields
--   pages:<run>~<id>     hash    the fields of a large run that has ended, compressed; see format/pack.py
--   live:<run>           zset    lanes that have not ended, in text order, so a fork's descendants are a range
--   stopped:<run>        zset    "<fork>!<index>" of each branch that a retry would run again
--   paused:<run>         zset    lane -> since when a pause has held it
--   runs                 zset    run -> start time; also runs:status:<status> and runs:name:<name>
--   run-names            hash    run not packed -> the names that it is listed under, also by correlation id and key
--   runs:indexed         string  the start time up to which runs of format 1 are listed by correlation id
--   deleted:<run>        string  keeps the id of a deleted run used
--   draft:<id>           hash    what a run is about to become, and :stopped (zset); both expire
--   ended                zset    finished or deleted run -> when it ended
--   packing              zset    finished run -> when to pack it
--   retentions           hash    milliseconds -> which worker last said that it keeps runs so long, and when
--   expiring             zset    run that finished in format 1 -> when that would have deleted it
--   reaping              set     runs with cancelled lanes still to be marked
--   timers               zset    ref -> when to wake or interrupt it; "<run>~" or "~<route>" to go on with a resume,
--                                or with filling a window
--   alarm                zset    has a member once a timer is set that the sweeps might sleep through
--   ready:<route>        zset    ref -> when its message was sent, plus the back-off once it was resent
--   backlog:<route>      zset    ref -> its turn, of each ready lane that has no message yet
--   turns:<route>        zset    run, or "~<label>" for main lanes -> the last turn that it was given in the backlog
--   routes               hash    route -> its window, the state of its probe, and when it was last seen in use
--   offers:<queue>       zset    ref -> its place in the queue of one polled task in one domain
--   offer-queues         set     those that are not empty; the channel `offers` tells of each that is added
--   polled               zset    "<ref>\n<queue>" of each lane that a poller has
--   receipt:<caller>     string  what a server's poll or update did, in case its answer was lost
--   pollers:<task>       hash    domain -> its last poll; polled-tasks (zset) has the tasks
--   served               string  there while Conductor's API is in use
--   workers              zset    worker -> last heartbeat
--   profiles             hash    worker -> its name, queues, slots and tasks
--   known-tasks          hash    task name -> its route and when a worker last had it
--   claims:<worker>      hash    claim -> the ref that it runs, and the limiter that let it
--   suspects:<worker>    zset    claim of a suspect lane -> how many steps its worker may run meanwhile
--   pulse                hash    the fleet's last heartbeat, and until when nobody may be declared dead
--   replica              string  how many replicas have lately kept up; also barrier, to wait for one; all expire
--   metrics              hash    "<run or step> <status> <bucket> <name>" -> how many have ended so; also their time
--   metrics:names        set     the names that have metrics of their own
--   gate:<part>:<name>   a limiter: waiting (zset), granted (set), running (set), starts (zset)
--   gate-timers          zset    limiter -> when to look at its waiting lanes
local Migration = require('migration')

local Context = {
  FORMAT = 2,
  BATCH = 256, -- the most lanes that one loop touches, which keeps every call short
  SOON = 3000, -- milliseconds; a sweep with no timer as near as this sleeps, for less long (worker/sweep.py)
  RECEIPT_MS = 60000, -- for so long a call that is repeated gets its first answer
  PAYLOADS = 3, -- the index of the first
}

function Context.begin()
  local prefix, clock = KEYS[1], redis.call('TIME')
  local format = tonumber(redis.call('GET', prefix .. 'format'))
  if format and format > Context.FORMAT then error('NEWERFORMAT ' .. format) end
  local now = clock[1] * 1000 + math.floor(clock[2] / 1000) + ARGV[2]
  return { prefix = prefix, now = now, format = format, hashes = {}, reply = { now = now } }, cjson.decode(ARGV[1])
end

-- Some fields of a run's hash, by name, and false where there is none. Each is read once.
function Context.read(ctx, run, ...)
  local hash = ctx.hashes[run] or { key = ctx.prefix .. 'run:' .. run, fields = {}, changed = {} }
  local fields, names, count = hash.fields, { ... }, 0
  ctx.hashes[run] = hash
  for index = 1, #names do
    if fields[names[index]] == nil then count, names[count + 1] = count + 1, names[index] end
  end
  local values = count > 0 and redis.call('HMGET', hash.key, unpack(names, 1, count))
  for index = 1, count do fields[names[index]] = values[index] end
  return fields
end

-- A lane or a fork, read together with any `other` fields. Every caller gets the same table.
function Context.record(ctx, run, field, other, ...)
  local fields = ctx.hashes[run] and ctx.hashes[run].fields
  if not fields or fields[field] == nil or other and fields[other] == nil then
    fields = Context.read(ctx, run, field, other, ...)
  end
  local record = fields[field]
  if type(record) == 'string' then
    local born, ended = string.match(record, '^(%d+) (%d+)') -- a branch in brief; see format/brief.py
    record = born and { state = 'done', turn = 2, count = 1, born = born + 0, ended = ended + 0 }
      or cjson.decode(record)
    if record.at or record.place or record.state == 'owing' then Migration.upgrade(record) end
    fields[field] = record
  end
  return record or nil
end

-- Lua cannot read a packed run. A script that must says so before its first write, and is called again once it can.
function Context.require_unpacked(ctx, run)
  if Context.read(ctx, run, 'pack').pack then error('RUNPACKED') end
end

-- Has a field that was read, or a new record, written as the call ends.
function Context.save(ctx, run, field, value)
  if not ctx.hashes[run] then Context.read(ctx, run) end
  local hash = ctx.hashes[run]
  hash.fields[field], hash.changed[field] = value, true
end

-- Stores `count` field and value pairs from ARGV[first] at once, and returns the index after them.
function Context.write_payloads(ctx, key, first, count)
  local last = first + 2 * count - 1
  for from = first, last, 2000 do -- unpack is bounded by Lua's stack
    redis.call('HSET', key, unpack(ARGV, from, math.min(from + 1999, last)))
    ctx.has_written = true
  end
  return last + 1
end

-- Puts a member in `timers` or `gate-timers`, and wakes a sweep if that is due soon.
function Context.set_timer(ctx, name, due, member)
  redis.call('ZADD', ctx.prefix .. name, due, member)
  if ctx.is_sweep_awake or due > ctx.now + Context.SOON then return end
  local alarm = ctx.prefix .. 'alarm'
  if redis.call('ZADD', alarm, '0', '') == 1 then redis.call('PEXPIRE', alarm, Context.SOON) end
  ctx.is_sweep_awake = true
end

-- One part of a batch. Its error waits for the end of the call, or what was saved for other runs would be lost.
function Context.isolate(ctx, action, ...)
  local is_done, result = pcall(action, ctx, ...)
  if is_done then return result end
  ctx.error = ctx.error or result
end

-- Writes what was saved, and makes the script's answer: the reply, and then any payloads.
function Context.finish(ctx, result, ...)
  if ctx.settle then ctx.settle(ctx) end
  local reply = ctx.reply
  reply.result = result
  local answer = { cjson.encode(reply), ... }
  for _, hash in pairs(ctx.hashes) do
    local words = {}
    for field in pairs(hash.changed) do
      local value = hash.fields[field]
      if type(value) == 'table' then
        value.run, value.id = nil, nil -- the key and the field say those
        value = cjson.encode(value)
      end
      words[#words + 1], words[#words + 2] = field, value
    end
    for from = 1, #words, 2000 do
      redis.call('HSET', hash.key, unpack(words, from, math.min(from + 1999, #words)))
      ctx.has_written = true
    end
  end
  -- From here on an older release could misread something, so it must stop.
  if ctx.has_written and ctx.format ~= Context.FORMAT then redis.call('SET', ctx.prefix .. 'format', Context.FORMAT) end
  return ctx.error and error(ctx.error, 0) or answer
end

function Context.append(list, value)
  list = list or {}
  list[#list + 1] = value
  return list
end

return Context
