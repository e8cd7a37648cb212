-- Hands a live lane an event from outside, if the field ARGV[2] still has the value ARGV[3] that the caller saw.
local lane = Lanes.load(call.run, call.lane)
if lane and not OVER[lane.state] and (redis.call('HGET', run_key(call.run), ARGV[2]) or '') == ARGV[3] then
  Lanes.interrupt(lane, call.event)
end
return answer()
