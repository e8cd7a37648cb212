-- Puts a run that did not complete under way again, once no cancelled lane of it is left to mark.
-- If a failure workflow of it has started, it must be forced, or the answer is that workflow's name.
reply.is_done = redis.call('HGET', run_key(call.run), 'request') == call.request -- its first answer was lost
local lane = Lanes.load(call.run, '0')
if reply.is_done or not lane or lane.state ~= 'failed' then return answer() end
local handler = not call.force and redis.call('HGET', run_key(call.run), 'handled')
if handler then return answer(handler) end
reply.reaping = Forks.reap(call.run) or nil
if reply.reaping then return answer() end
redis.call('HSET', run_key(call.run), 'request', call.request)
reply.is_done = true
Runs.reopen(call.run)
lane = Lanes.revive(call.run, '0')
lane.route, lane.label = call.route, call.label
Lanes.make_ready(lane)
return answer()
