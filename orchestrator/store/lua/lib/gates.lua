-- A gate limits how many steps of one name run at once, and how many start in a sliding window, fleet-wide.
-- A lane that may not pass is held, and takes no worker. When there is room it is granted a place and sent again.
-- A gate on whole runs gives permits, which a lane keeps until its run ends.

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

local function give_permit(lane, gate)
  lane.permits = lane.permits or {}
  lane.permits[gate.name] = true
  redis.call('SADD', gate_key('running', gate.name), ref_of(lane))
end

local function hold_back(lane, gate)
  Gates.forfeit(lane)
  lane.gate, lane.state, lane.since = gate, 'held', now
  redis.call('ZADD', gate_key('waiting', gate.name), now, ref_of(lane))
  return false
end

local function is_open(gate)
  return redis.call('EXISTS', gate_key('waiting', gate.name)) == 0 and has_room(gate)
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
      if lane.gate.on_runs then
        give_permit(lane, lane.gate)
      else
        redis.call('SADD', gate_key('granted', name), ref)
        lane.granted = name
      end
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
  if lane.granted == gate.name then
    redis.call('SREM', gate_key('granted', gate.name), ref_of(lane))
    lane.granted = nil
  elseif not is_open(gate) then
    return hold_back(lane, gate)
  end
  redis.call('SADD', gate_key('running', gate.name), call.holder)
  if gate.rate then
    redis.call('ZADD', gate_key('starts', gate.name), now, call.holder .. ref_of(lane) .. lane.turn)
    redis.call('PEXPIRE', gate_key('starts', gate.name), gate.period)
  end
  return true
end

-- Gives back the lane's permits but for those of `gates`. The sweep passes them on.
function Gates.keep_permits(lane, gates)
  if not lane.permits then return end
  local kept
  for _, gate in ipairs(gates or {}) do
    if lane.permits[gate.name] then
      kept = kept or {}
      kept[gate.name] = true
    end
  end
  for name in pairs(lane.permits) do
    if not (kept and kept[name]) then
      redis.call('SREM', gate_key('running', name), ref_of(lane))
      redis.call('ZADD', prefix .. 'gate-timers', now, name)
    end
  end
  lane.permits = kept
end

-- Gets the lane a permit from each gate, or else holds it.
function Gates.take_permits(lane, gates)
  for _, gate in ipairs(gates) do
    if not (lane.permits and lane.permits[gate.name]) then
      if not is_open(gate) then return hold_back(lane, gate) end
      give_permit(lane, gate)
    end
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
