-- Sets the fields in the payloads to `call.owner`, and answers with those that have another owner.
local key, taken = run_key(call.run), {}
if redis.call('EXISTS', key) == 0 then return answer() end
for index = PAYLOADS, #ARGV do
  if redis.call('HSETNX', key, ARGV[index], call.owner) == 0 and redis.call('HGET', key, ARGV[index]) ~= call.owner then
    append(taken, ARGV[index])
  end
end
return answer(unpack(taken))
