-- Answers with a lane as it stands, a cancellation that is under way included.
reply.held = Lanes.load(call.run, call.lane)
return answer()
