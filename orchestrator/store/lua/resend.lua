-- A probe has come through its queue. Whatever was sent well before it and is still unclaimed is sent again.
local Backlog, Context, Lanes = require('backlog'), require('context'), require('lanes')

local ctx, request = Context.begin()
local ready, routes, patience = ctx.prefix .. 'ready:' .. request.route, ctx.prefix .. 'routes', request.patience
local refs = redis.call('ZRANGEBYSCORE', ready, '-inf', request.sent - patience, 'LIMIT', 0, Context.BATCH)
for _, ref in ipairs(refs) do
  local lane = Lanes.catch_up(ctx, string.match(ref, '^(.*)~(.*)$'))
  if lane and lane.state == 'ready' and not lane.is_parked then
    redis.call('ZADD', ready, ctx.now + patience * (2 ^ math.min(lane.resends or 0, 4) - 1), ref)
    lane.resends = (lane.resends or 0) + 1
    Context.save(ctx, lane.run, 'l:' .. lane.id, lane)
    Lanes.announce(ctx, lane)
  else
    redis.call('ZREM', ready, ref)
    Backlog.review(ctx, request.route)
  end
end
local stored = redis.call('HGET', routes, request.route)
if stored then
  local state = cjson.decode(stored)
  state.unanswered, state.next = nil, ctx.now + patience / 2
  redis.call('HSET', routes, request.route, cjson.encode(state))
end
ctx.reply.has_more = #refs == Context.BATCH
return Context.finish(ctx)
