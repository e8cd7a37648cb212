-- Leaves a signal, ARGV[2], for the step of a name. It wakes the step if that is waiting, and otherwise keeps.
-- A step has room for one, so a second is refused until the first has been taken.
local key = run_key(call.run)
local known = redis.call('HMGET', key, 'status', 'request', call.signal)
reply.is_done = known[2] == call.request -- its first answer was lost
if reply.is_done or known[1] ~= 'RUNNING' or known[3] then return answer() end
reply.is_done = true
redis.call('HSET', key, call.signal, ARGV[2], 'request', call.request)
raise_format()
local entry = redis.call('HGET', key, call.name)
local lane = entry and Lanes.load(call.run, string.match(entry, '^[^#]+'))
if lane and lane.state == 'waiting' and lane.signal == call.signal then Lanes.wake(lane) end
return answer()
