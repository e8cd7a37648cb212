-- A fork admits branches while its limit allows, counts those that end, and releases its join once.
--
-- A narrow fork sends a message for every branch that it admits. A wide one has a ticket for each live worker
-- slot, and only a branch with a ticket is admitted. A branch passes its ticket on when it ends or starts to
-- wait, usually to the next branch in the same call, so the queue holds a bounded number of its messages.

local FAILURES_KEPT = 5

function Forks.load(run, place)
  local found = redis.call('HGET', run_key(run), 'f:' .. place)
  return found and cjson.decode(found) or nil
end

function Forks.save(run, fork)
  redis.call('HSET', run_key(run), 'f:' .. fork.place, cjson.encode(fork))
end

local heads_read = {}

-- The route and label of a branch's first message. A wide fork has one pair for all.
function Forks.head(lane)
  local place, index = string.match(lane.id, '^(.+)%.(%d+)$')
  local name = lane.run .. '~' .. place
  heads_read[name] = heads_read[name] or cjson.decode(redis.call('HGET', run_key(lane.run), 'h:' .. place))
  local head = heads_read[name][index + 1] or heads_read[name][1]
  return head[1], head[2]
end

local function next_branch(run, fork)
  if fork.redo then
    local stopped = prefix .. 'stopped:' .. run
    local member = redis.call('ZRANGEBYLEX', stopped, '(' .. fork.redo, '(' .. fork.place .. '"', 'LIMIT', 0, 1)[1]
    fork.redo = member
    if member then
      redis.call('ZREM', stopped, member)
      return Lanes.revive(run, fork.place .. '.' .. tonumber(string.match(member, '%d+$')))
    end
  end
  if fork.next < fork.width then
    fork.next = fork.next + 1
    return Lanes.new(run, fork.place .. '.' .. (fork.next - 1))
  end
end

-- Admits what the fork has room for. With `take`, the caller of a wide fork gets the first branch itself.
function Forks.fill(run, fork, take)
  local tickets, taken = 0, nil
  for _, slots in pairs(fork.slots or { math.huge }) do tickets = tickets + slots end
  for _ = 1, BATCH do
    if fork.closed or fork.tickets >= tickets or (fork.limit and fork.active >= fork.limit) then break end
    local lane = next_branch(run, fork)
    if not lane then break end
    fork.active = fork.active + 1
    if fork.slots then lane.ticket, fork.tickets = true, fork.tickets + 1 end
    if take and fork.slots and not taken then
      taken = lane
      Lanes.hold(lane)
    else
      Lanes.make_ready(lane)
    end
  end
  Forks.save(run, fork)
  return taken
end

function Forks.open(run, fork)
  fork.next, fork.active, fork.tickets, fork.done, fork.failed, fork.opened = 0, 0, 0, 0, 0, now
  fork.closed = fork.width == 0 or nil
  if fork.awaited and not next(fork.awaited) then fork.awaited, fork.released = nil, true end
  Forks.fill(run, fork)
end

-- For a retry: the branches that failed or were cancelled are admitted again, before any that never started.
function Forks.reopen(run, place)
  local fork = Forks.load(run, place)
  if fork.done == fork.width then return end
  local winner = fork.compete and fork.decider and Lanes.load(run, place .. '.' .. fork.decider)
  if winner and winner.state == 'done' then return end
  fork.active, fork.tickets, fork.failed, fork.redo = 0, 0, 0, place .. '!'
  fork.closed, fork.failures, fork.broken, fork.owing = nil, nil, nil, nil
  -- A permissive step runs again at the end of its branch, so a join that names one now waits for the branches.
  if fork.owed then fork.released, fork.awaited = nil, nil end
  if winner and winner.state == 'owing' then -- the race is decided, so the losers stay cancelled
    redis.call('ZREM', prefix .. 'stopped:' .. run, string.format('%s!%09d', place, fork.decider))
    fork.active, fork.next, fork.redo = 1, fork.width, nil
    Lanes.make_ready(Lanes.revive(run, winner.id))
  end
  fork.decider = nil
  Forks.fill(run, fork)
end

-- Cancels a batch of the lanes under the run's cut forks. Returns whether any are left.
function Forks.reap(run)
  local key, budget = run_key(run), BATCH
  local cuts = redis.call('HGET', key, 'cuts') or ''
  for place, rest in function() return string.match(cuts, '^(%S+) (.*)$') end do
    local live = prefix .. 'live:' .. run
    local ids = redis.call('ZRANGEBYLEX', live, '[' .. place .. '.', '(' .. place .. '/', 'LIMIT', 0, budget)
    for _, id in ipairs(ids) do Lanes.load(run, id) end -- loading a cut lane cancels it
    budget = budget - #ids
    if budget == 0 then break end
    cuts = rest
  end
  local ttl = redis.call('PTTL', key)
  if ttl > 0 then redis.call('PEXPIRE', prefix .. 'stopped:' .. run, ttl) end
  if cuts == '' then
    redis.call('HDEL', key, 'cuts')
    redis.call('SREM', prefix .. 'reaping', run)
    return false
  end
  redis.call('HSET', key, 'cuts', cuts)
  redis.call('SADD', prefix .. 'reaping', run)
  return true
end

-- Closes a fork that has branches under way. From this moment none of them, at any depth, can start or record.
function Forks.cut(run, fork)
  fork.closed = true
  Forks.save(run, fork)
  if fork.active == 0 then return end
  local key = run_key(run)
  redis.call('HSET', key, 'cuts', (redis.call('HGET', key, 'cuts') or '') .. fork.place .. ' ')
  reply.reaping = Forks.reap(run) or nil
end

local function tell_parent(run, fork)
  local parent = Lanes.load(run, parent_of(fork.place))
  if parent.state == 'waiting' and parent.awaits == fork.place and (fork.closed or not parent.drains) then
    Lanes.wake(parent, fork.broken)
  elseif fork.broken and not OVER[parent.state] then -- it was released early and has gone on
    Lanes.interrupt(parent, { kind = 'fork', place = fork.place })
  end
end

-- A step that the join names has ended.
function Forks.arrive(run, place, name, has_failed)
  local fork = Forks.load(run, place)
  if fork.arrived and not fork.closed then -- the join decides for itself, so it is woken to look
    fork.arrived = fork.arrived + 1
    Forks.save(run, fork)
    return tell_parent(run, fork)
  end
  if not fork.awaited or fork.closed then return end
  fork.awaited[name], fork.owed = nil, fork.owed or has_failed or nil
  if not next(fork.awaited) then fork.awaited, fork.released = nil, true end
  Forks.save(run, fork)
  if fork.released then tell_parent(run, fork) end
end

local function is_alone(run, route)
  for _, ref in ipairs(redis.call('ZRANGE', prefix .. 'ready:' .. route, 0, 15)) do
    if split_ref(ref) ~= run then return false end
  end
  return true
end

-- The lane has stopped using its ticket, or has just shown how many slots its queue has.
function Forks.pass_ticket(lane, fork, keep)
  if lane.ticket and call.slots then fork.slots[call.slots[1]] = call.slots[2] end
  if lane.ticket and not keep then lane.ticket, fork.tickets = nil, fork.tickets - 1 end
  local take = not keep and (call.take or call.take_if_alone and is_alone(lane.run, call.take_if_alone))
  return Forks.fill(lane.run, fork, take)
end

-- Applies the fork's policy to a branch that has ended. Returns the branch that the caller takes next, if any.
function Forks.branch_ended(lane, move)
  local place, written = string.match(lane.id, '^(.+)%.(%d+)$')
  local fork, index = Forks.load(lane.run, place), tonumber(written)
  fork.active, fork.flawed = fork.active - 1, fork.flawed or move.flawed
  if move.state == 'done' then
    fork.done = fork.done + 1
  else
    fork.failed = fork.failed + 1
    if move.state == 'owing' then fork.owing = (fork.owing or 0) + 1 end
    if fork.failed <= FAILURES_KEPT then fork.failures = append(fork.failures, index) end
  end
  local breaks = move.state == 'failed' and (move.fatal or fork.fail_fast or fork.compete)
  if breaks or fork.compete then
    fork.decider, fork.broken = index, breaks or nil
  elseif fork.done + fork.failed < fork.width then
    return Forks.pass_ticket(lane, fork)
  end
  Forks.cut(lane.run, fork)
  tell_parent(lane.run, fork)
end
