-- Ends a claim without a commit. A holder that lost its lane leaves the outcome of its task, for the record and
-- for a retry. If it still has the lane, it has died, and the lane is sent again.
if call.writes and redis.call('EXISTS', run_key(call.run)) == 1 then write_pairs(run_key(call.run), 2, call.writes) end
Lanes.recover(call.holder)
return answer()
