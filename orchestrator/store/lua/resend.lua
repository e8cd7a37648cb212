-- A probe has come through its queue. Whatever was sent well before it and is still unclaimed is sent again.
local ready = prefix .. 'ready:' .. call.route
local refs = redis.call('ZRANGEBYSCORE', ready, '-inf', call.sent - call.patience, 'LIMIT', 0, BATCH)
for _, ref in ipairs(refs) do
  local lane = Lanes.load(split_ref(ref))
  if lane and lane.state == 'ready' then
    redis.call('ZADD', ready, now + call.patience * (2 ^ math.min(lane.resends or 0, 4) - 1), ref)
    lane.resends = (lane.resends or 0) + 1
    Lanes.save(lane)
    Lanes.announce(lane, lane.events and lane.events[1].kind ~= 'retry' or nil)
  else
    redis.call('ZREM', ready, ref)
  end
end
if redis.call('HEXISTS', prefix .. 'routes', call.route) == 1 then
  redis.call('HSET', prefix .. 'routes', call.route, cjson.encode({ next = now + call.patience / 2 }))
end
reply.more = #refs == BATCH or nil
return answer()
