-- Marks one more batch of a wide cancellation.
reply.reaping = Forks.reap(call.run) or nil
return answer()
