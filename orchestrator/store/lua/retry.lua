-- Puts a run that did not complete under way again, once no cancelled lane of it is left to mark.
local lane = Lanes.load(call.run, '0')
if not lane or lane.state ~= 'failed' then return answer() end
reply.reaping = Forks.reap(call.run) or nil
if reply.reaping then return answer() end
Runs.reopen(call.run)
lane = Lanes.revive(call.run, '0')
lane.route, lane.label = call.route, call.label
Lanes.make_ready(lane)
return answer()
