-- Ends a claim without a commit. A holder that lost its lane leaves the outcome of its task, for the record and
-- for a retry. If it still has the lane, that is sent again.
if call.writes and redis.call('EXISTS', run_key(call.run)) == 1 then
  write_pairs(run_key(call.run), PAYLOADS, call.writes)
  raise_format()
end
Deaths.recover(call.holder, call.has_died and 1 or nil)
return answer()
