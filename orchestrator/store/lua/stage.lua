-- Stores one part of a commit that is too large for one call. Nothing reads these fields before that commit.
-- The lane counts the parts that have arrived in order, so that the commit can tell if Redis has lost one since.
local lane = Lanes.load(call.run, call.lane)
if lane and lane.turn == call.turn then
  write_pairs(run_key(call.run), PAYLOADS, call.writes)
  if call.part == 1 or lane.staged == call.part - 1 then lane.staged = call.part end
  Lanes.save(lane)
end
return answer()
