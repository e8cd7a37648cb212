-- A lane is ready (a message is on its way), running (a holder has claimed it), waiting (for a timer, a fork or
-- a signal), held (by a gate), or over: done, owing (done but for a permissive failure), failed or cancelled.
-- Every change of hands raises its turn, and a commit with an older turn changes nothing.

local OVER = { done = true, owing = true, failed = true, cancelled = true }

local function ref_of(lane)
  return lane.run .. '~' .. lane.id
end

local function claims_key(holder)
  return prefix .. 'claims:' .. worker_of(holder)
end

function Lanes.save(lane)
  local run, id = lane.run, lane.id
  lane.run, lane.id = nil, nil
  redis.call('HSET', run_key(run), 'l:' .. id, cjson.encode(lane))
  lane.run, lane.id = run, id
end

function Lanes.new(run, id)
  redis.call('ZADD', prefix .. 'live:' .. run, '0', id)
  return { run = run, id = id, at = id, turn = 0, born = now }
end

-- A wide cancellation is applied in batches. A lane that its batch has not reached is cancelled as it is loaded.
function Lanes.load(run, id)
  local found = redis.call('HMGET', run_key(run), 'l:' .. id, 'cuts')
  if not found[1] then return nil end
  local lane = cjson.decode(found[1])
  lane.run, lane.id = run, id
  if found[2] and not OVER[lane.state] then
    for fork in string.gmatch(found[2], '%S+') do
      if string.sub(id, 1, #fork + 1) == fork .. '.' then
        Lanes.cancel(lane)
        break
      end
    end
  end
  return lane
end

function Lanes.set_alarm(lane)
  local alarm = math.min(lane.wake or math.huge, lane.deadline or math.huge, lane.cutoff or math.huge)
  if lane.expires then alarm = math.min(alarm, lane.expires) end
  if lane.alerts then alarm = math.min(alarm, lane.alerts[1].at) end
  if alarm < math.huge then
    redis.call('ZADD', prefix .. 'timers', alarm, ref_of(lane))
    lane.timed = true
  elseif lane.timed then
    redis.call('ZREM', prefix .. 'timers', ref_of(lane))
    lane.timed = nil
  end
end

-- Keeps the alerts, which come earliest first, that apply in a state and have not been raised.
function Lanes.set_alerts(lane, alerts, state)
  lane.alerts = nil
  for _, alert in ipairs(alerts or {}) do
    local applies = not alert.during or (alert.during == 'running') == (state == 'running')
    if applies and alert.at > (lane.alerted or 0) and alert.at < LATEST then lane.alerts = append(lane.alerts, alert) end
  end
end

function Lanes.raise_alerts(lane)
  while lane.alerts and lane.alerts[1].at <= now do
    local alert = table.remove(lane.alerts, 1)
    reply.alerts = append(reply.alerts, { lane.run, alert.text })
    lane.alerted, lane.alerts = alert.at, lane.alerts[1] and lane.alerts
  end
end

-- Cancels a run whose start has expired before any worker took it. Returns whether it has.
function Lanes.expire(lane)
  if not lane.expires or lane.expires > now then return false end
  lane.expires = nil
  lane.events = append(lane.events, { kind = 'cancel', reason = 'its start expired before a worker took it' })
  return true
end

-- Takes the lane out of whatever it stands in, without its holder's consent if it has one.
function Lanes.detach(lane)
  if lane.state == 'ready' then
    redis.call('ZREM', prefix .. 'ready:' .. lane.route, ref_of(lane))
  elseif lane.state == 'held' then
    Gates.withdraw(lane)
  elseif lane.holder then
    -- Its task may still be running. The claim stays until the holder reports or dies.
    redis.call('HSET', run_key(lane.run), 'x:' .. lane.id, lane.holder)
    lane.interrupted = lane.since
  end
  lane.holder, lane.wake, lane.cutoff, lane.resends, lane.staged = nil, nil, nil, nil, nil
  lane.turn = lane.turn + 1
end

function Lanes.announce(lane, urgent)
  local send = { run = lane.run, at = lane.at, route = lane.route, label = lane.label, urgent = urgent }
  reply.sends = append(reply.sends, send)
end

-- Records the intent to send a message. The caller publishes it, and the sweep does if that fails.
function Lanes.make_ready(lane, urgent)
  if not lane.route then
    lane.route, lane.label = Forks.head(lane)
  end
  lane.state, lane.since = 'ready', now
  redis.call('ZADD', prefix .. 'ready:' .. lane.route, now, ref_of(lane))
  redis.call('HSETNX', prefix .. 'routes', lane.route, '{}')
  Lanes.set_alarm(lane)
  Lanes.save(lane)
  Lanes.announce(lane, urgent)
end

function Lanes.wake(lane, urgent)
  Lanes.detach(lane)
  Lanes.make_ready(lane, urgent)
end

-- Hands the lane an event. It is urgent: the caller deals with it at once, rather than through a queue.
function Lanes.interrupt(lane, event)
  lane.events = append(lane.events, event)
  Lanes.wake(lane, true)
end

function Lanes.hold(lane, gate)
  lane.state, lane.since, lane.holder = 'running', now, call.holder
  redis.call('HSET', claims_key(call.holder), call.holder, ref_of(lane) .. (gate and '\n' .. gate or ''))
  Lanes.save(lane)
end

function Lanes.finish(lane, state)
  Gates.forfeit(lane)
  Gates.keep_permits(lane, nil)
  lane.deadline, lane.expires, lane.alerts = nil, nil, nil
  Lanes.set_alarm(lane)
  redis.call('ZREM', prefix .. 'live:' .. lane.run, lane.id)
  if state ~= 'done' and lane.id ~= '0' then
    local fork, index = string.match(lane.id, '^(.+)%.(%d+)$')
    redis.call('ZADD', prefix .. 'stopped:' .. lane.run, 0, string.format('%s!%09d', fork, index))
  end
  lane.state = state
  Lanes.save({
    run = lane.run, id = lane.id, state = state, turn = lane.turn, count = lane.count,
    born = lane.born, ended = now, interrupted = lane.interrupted,
  })
end

function Lanes.cancel(lane)
  Lanes.detach(lane)
  Lanes.finish(lane, 'cancelled')
end

function Lanes.revive(run, id)
  local lane = Lanes.load(run, id)
  redis.call('ZADD', prefix .. 'live:' .. run, '0', id)
  lane.turn, lane.at, lane.events = lane.turn + 1, id, { { kind = 'retry' } }
  return lane
end

-- Ends a claim, because its holder has reported or died. Returns the lane if the holder still had it.
function Lanes.let_go(holder)
  local claim = redis.call('HGET', claims_key(holder), holder)
  if not claim then return nil end
  redis.call('HDEL', claims_key(holder), holder)
  local gate = string.match(claim, '\n(.*)')
  if gate then Gates.leave(gate, holder) end
  local run, id = split_ref(claim)
  local lane = Lanes.load(run, id)
  if lane and lane.holder == holder then
    lane.holder = nil
    return lane
  end
  if redis.call('HGET', run_key(run), 'x:' .. id) == holder then
    redis.call('HDEL', run_key(run), 'x:' .. id)
  end
end

-- The answer that gives the caller a lane, with all that it needs to go on.
function Lanes.hand_over(lane, with_seed)
  reply.held = lane
  local found = redis.call('HMGET', run_key(lane.run), 'c:' .. lane.id, lane.fetch or 'b:' .. lane.id, 'steps')
  reply.steps = tonumber(found[3])
  local fork = with_seed and not found[1] and parent_of(lane.id)
  local seed = fork and redis.call('HGET', run_key(lane.run), 's:' .. fork)
  if lane.awaits then reply.fork = Forks.load(lane.run, lane.awaits) end
  return answer(found[1] or '', found[2] or '', seed or '')
end

-- The answer to a call that came too late. If it repeats one whose answer was lost, the caller holds a lane.
function Lanes.refuse()
  local claim = call.holder and redis.call('HGET', claims_key(call.holder), call.holder)
  if claim then
    local lane = Lanes.load(split_ref(claim))
    if lane and lane.holder == call.holder then return Lanes.hand_over(lane, true) end
    reply.dispossessed = true
  end
  return answer()
end
