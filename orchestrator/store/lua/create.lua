-- Records a new run. Answers with the fingerprint of the run that has the id, which may be an earlier one.
reply.is_done = Runs.create(call, PAYLOADS)
return answer(redis.call('HGET', run_key(call.run), 'fingerprint'))
