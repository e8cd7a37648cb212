-- Stores part of a commit that is too large for one call. Nothing reads these fields before that commit.
local lane = Lanes.load(call.run, call.lane)
if lane and lane.turn == call.turn then write_pairs(run_key(call.run), 2, call.writes) end
return answer()
