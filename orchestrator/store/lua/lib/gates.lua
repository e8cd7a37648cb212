-- A gate limits how many steps of one name run at once, and how many start in a sliding window, fleet-wide.
-- A lane that may not pass is held, and takes no worker. When there is room it is granted a place and sent again.

local function gate_key(part, name)
  return prefix .. 'gate:' .. part .. ':' .. name
end

local function has_room(gate)
  local granted = redis.call('SCARD', gate_key('granted', gate.name))
  if gate.concurrency and granted + redis.call('SCARD', gate_key('running', gate.name)) >= gate.concurrency then
    return false
  end
  if not gate.rate then return true end
  local starts = gate_key('starts', gate.name)
  redis.call('ZREMRANGEBYSCORE', starts, '-inf', now - gate.period)
  if granted + redis.call('ZCARD', starts) < gate.rate then return true end
  local oldest = redis.call('ZRANGE', starts, 0, 0, 'WITHSCORES')[2]
  redis.call('ZADD', prefix .. 'gate-timers', (oldest or now) + gate.period, gate.name)
  return false
end

function Gates.admit_waiting(name)
  for _ = 1, BATCH do
    local ref = redis.call('ZRANGE', gate_key('waiting', name), 0, 0)[1]
    if not ref then
      redis.call('ZREM', prefix .. 'gate-timers', name)
      return
    end
    local lane = Lanes.load(split_ref(ref))
    if lane and lane.state == 'held' then
      if not has_room(lane.gate) then return end
      redis.call('SADD', gate_key('granted', name), ref)
      lane.granted = name
      Lanes.wake(lane)
    else
      redis.call('ZREM', gate_key('waiting', name), ref)
    end
  end
  redis.call('ZADD', prefix .. 'gate-timers', now, name)
end

-- Lets the caller start the lane's step, or else holds the lane.
function Gates.pass(lane, gate)
  lane.gate = gate
  local waiting = gate_key('waiting', gate.name)
  if lane.granted == gate.name then
    redis.call('SREM', gate_key('granted', gate.name), ref_of(lane))
    lane.granted = nil
  elseif redis.call('EXISTS', waiting) == 1 or not has_room(gate) then
    Gates.forfeit(lane)
    lane.state, lane.since = 'held', now
    redis.call('ZADD', waiting, now, ref_of(lane))
    return false
  end
  redis.call('SADD', gate_key('running', gate.name), call.holder)
  if gate.rate then
    redis.call('ZADD', gate_key('starts', gate.name), now, call.holder .. ref_of(lane) .. lane.turn)
    redis.call('PEXPIRE', gate_key('starts', gate.name), gate.period)
  end
  return true
end

function Gates.leave(name, holder)
  if redis.call('SREM', gate_key('running', name), holder) == 1 then Gates.admit_waiting(name) end
end

function Gates.withdraw(lane)
  redis.call('ZREM', gate_key('waiting', lane.gate.name), ref_of(lane))
  lane.gate = nil
end

-- Gives back a place that was granted and not used. The sweep passes it on, so that cancelling never recurses.
function Gates.forfeit(lane)
  if not lane.granted then return end
  redis.call('SREM', gate_key('granted', lane.granted), ref_of(lane))
  redis.call('ZADD', prefix .. 'gate-timers', now, lane.granted)
  lane.granted = nil
end
