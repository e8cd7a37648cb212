-- Sends again a batch of the lanes that a limiter has throttled since before a time, for its limits have changed.
local Context, Lanes, Limiters = require('context'), require('lanes'), require('limiters')

local ctx, request = Context.begin()
local waiting = Limiters.key(ctx, 'waiting', request.limiter)
local refs = redis.call('ZRANGEBYSCORE', waiting, '-inf', request.before, 'LIMIT', 0, Context.BATCH)
for _, ref in ipairs(refs) do
  redis.call('ZREM', waiting, ref)
  local lane = Context.isolate(ctx, Lanes.catch_up, string.match(ref, '^(.*)~(.*)$'))
  if lane and lane.state == 'throttled' then Lanes.move(ctx, lane, 'ready') end
end
ctx.reply.has_more = #refs == Context.BATCH
return Context.finish(ctx)
