-- Sends again a batch of the lanes that a gate has held since before `call.before`, for its limits have changed.
local waiting = gate_key('waiting', call.gate)
local refs = redis.call('ZRANGEBYSCORE', waiting, '-inf', call.before, 'LIMIT', 0, BATCH)
for _, ref in ipairs(refs) do
  local lane = Lanes.load(split_ref(ref))
  if lane and lane.state == 'held' then Lanes.wake(lane) end
  redis.call('ZREM', waiting, ref)
end
reply.more = #refs == BATCH or nil
return answer()
