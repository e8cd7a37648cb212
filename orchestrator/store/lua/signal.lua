-- Leaves a signal in `call.field`, and wakes the lane if it is waiting. Payloads: the signal, and then each field
-- that the caller's decision rests on, with the value that it saw there. If one has changed, nothing is done.
local key, receipt = run_key(call.run), 'q:' .. call.field
local known = redis.call('HMGET', key, 'status', receipt)
reply.is_done = known[2] == call.request -- its first answer was lost
if reply.is_done or known[1] ~= 'RUNNING' then return answer() end
local lane = call.lane and Lanes.load(call.run, call.lane)
if lane and OVER[lane.state] then return answer() end
for index = PAYLOADS + 1, #ARGV, 2 do
  if (redis.call('HGET', key, ARGV[index]) or '') ~= ARGV[index + 1] then return answer() end
end

reply.is_done = true
redis.call('HSET', key, call.field, ARGV[PAYLOADS], receipt, call.request)
raise_format()
if lane and lane.state == 'waiting' and lane.signal then Lanes.wake(lane) end
return answer()
