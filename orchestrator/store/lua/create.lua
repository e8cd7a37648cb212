-- Records a new run. Answers with the fingerprint of the run that has the id, which may be an earlier one.
Runs.create(call, 2)
return answer(redis.call('HGET', run_key(call.run), 'fingerprint'))
