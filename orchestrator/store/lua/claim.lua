-- Gives the caller the lane that is ready at `call.at`. A doubled or stale message finds nothing.
-- A caller with no holder runs no task and may vanish, so the lane stays ready, under a new turn, for the sweep.
local lane = Lanes.load(call.run, call.lane)
if not lane or lane.state ~= 'ready' or lane.at ~= call.at then return Lanes.refuse() end

if call.holder then
  -- Comes first, for a full Redis to refuse. It also keeps a worker that was declared dead under watch.
  redis.call('ZADD', prefix .. 'workers', 'NX', now, worker_of(call.holder))
  if not Deaths.make_room(lane, call.holder) then
    reply.is_crowded = true
    return answer()
  end
  Lanes.expire(lane)
  lane.expires = nil
  Lanes.detach(lane)
  Lanes.hold(lane)
  if lane.ticket then Forks.fill(lane.run, Forks.load(lane.run, parent_of(lane.id))) end
else
  lane.turn = lane.turn + 1
  Lanes.save(lane)
end
return Lanes.hand_over(lane, true)
