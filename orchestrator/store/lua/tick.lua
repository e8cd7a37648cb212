-- One bounded round of whatever is due. `reply.more` asks for another at once.
local function due(name, most)
  local found = redis.call('ZRANGEBYSCORE', prefix .. name, '-inf', now, 'LIMIT', 0, most)
  reply.more = reply.more or #found == most or nil
  return found
end

for _, ref in ipairs(due('timers', BATCH)) do
  redis.call('ZREM', prefix .. 'timers', ref)
  local lane = Lanes.load(split_ref(ref))
  if lane and not OVER[lane.state] then
    local is_cut_off = lane.cutoff and lane.cutoff <= now
    Lanes.raise_alerts(lane)
    if Lanes.expire(lane) then
      Lanes.wake(lane, true)
    elseif is_cut_off or (lane.deadline and lane.deadline <= now) then
      -- A task that has run out of time may never report, so it gives up its place now.
      if lane.holder and lane.gate then Gates.leave(lane.gate.name, lane.holder) end
      if not is_cut_off then lane.deadline = nil end
      Lanes.interrupt(lane, { kind = is_cut_off and 'cutoff' or 'deadline' })
    elseif lane.state == 'waiting' and lane.wake and lane.wake <= now then
      Lanes.wake(lane)
    else
      Lanes.set_alarm(lane)
      Lanes.save(lane)
    end
  end
end

for _, gate in ipairs(due('gate-timers', 4)) do
  redis.call('ZREM', prefix .. 'gate-timers', gate)
  Gates.admit_waiting(gate)
end

local run = redis.call('SRANDMEMBER', prefix .. 'reaping')
if run and Forks.reap(run) then reply.more = true end

for _, expired in ipairs(due('expiring', 64)) do Runs.delete(expired) end
return answer()
