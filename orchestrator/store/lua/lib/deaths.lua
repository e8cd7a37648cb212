-- Who is to blame when a process dies. Only a lane that died alone can be. One that has died twice among others is a
-- suspect: the worker that takes it runs at most half as many steps as died with it, which soon leaves a culprit alone.

local function suspects_key(holder)
  return prefix .. 'suspects:' .. worker_of(holder)
end

-- Sends a holder's lane again. `among` is how many died together, or nil if the lane is not to be blamed at all.
function Deaths.recover(holder, among)
  Deaths.clear(holder)
  local lane = Lanes.let_go(holder)
  if not lane then return end
  if among then
    lane.deaths = (lane.deaths or 0) + 1
    lane.alone = among == 1 and (lane.alone or 0) + 1 or nil
    lane.room = among > 1 and lane.deaths > 1 and math.ceil(math.min(among, lane.room or among) / 2) or nil
  end
  lane.gate = nil
  Lanes.wake(lane)
end

function Deaths.clear(holder)
  redis.call('ZREM', suspects_key(holder), holder)
end

-- Whether the holder's worker may take the lane now. A suspect that must wait keeps other lanes from passing it.
function Deaths.make_room(lane, holder)
  local suspects, claims = suspects_key(holder), claims_key(holder)
  if lane.room then
    redis.call('ZADD', suspects, lane.room, holder)
    redis.call('ZADD', prefix .. 'ready:' .. lane.route, now, ref_of(lane)) -- so that no second worker empties for it
  end
  local room = tonumber(redis.call('ZRANGE', suspects, 0, 0, 'WITHSCORES')[2])
  if not room then return true end
  local taken = redis.call('HLEN', claims)
  for _, suspect in ipairs(lane.room and {} or redis.call('ZRANGE', suspects, 0, BATCH)) do
    taken = taken + 1 - redis.call('HEXISTS', claims, suspect)
  end
  return taken < room
end
