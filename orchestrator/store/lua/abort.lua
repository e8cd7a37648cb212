-- Ends a run that the engine cannot walk, on behalf of one of its lanes. Every cursor stays as it is, for a retry.
-- Payloads: the run's header and its result.
local key, lane = run_key(call.run), Lanes.load(call.run, call.lane)
if not lane or lane.turn ~= call.turn or OVER[lane.state] then return answer() end
local main = Lanes.load(call.run, '0')
if OVER[main.state] then return answer() end

redis.call('HSET', key, 'w:', ARGV[PAYLOADS], 'cuts', (redis.call('HGET', key, 'cuts') or '') .. '0 ')
raise_format()
Lanes.detach(main)
Lanes.finish(main, 'failed')
Runs.finish(call.run, call.ending, ARGV[PAYLOADS + 1])
reply.is_done, reply.reaping = true, Forks.reap(call.run) or nil
return answer()
