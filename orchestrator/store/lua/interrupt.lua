-- Hands a live lane an event from outside, if a field still has the value that the caller saw. Payloads: those two.
local lane = Lanes.load(call.run, call.lane)
local is_unchanged = (redis.call('HGET', run_key(call.run), ARGV[PAYLOADS]) or '') == ARGV[PAYLOADS + 1]
if lane and not OVER[lane.state] and is_unchanged then
  Lanes.interrupt(lane, call.event)
end
return answer()
