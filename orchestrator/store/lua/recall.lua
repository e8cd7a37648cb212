-- A Celery worker has come for a task that is on offer. This sends it a batch of the queue's lanes, but for those that
-- a poller has had. The result is how many of those are at the front of the queue now.
local Context, Lanes, Offers = require('context'), require('lanes'), require('offers')

local ctx, request = Context.begin()
local left = request.skip
local refs = redis.call('ZRANGE', Offers.key(ctx, request.queue), left, left + Context.BATCH - 1)
for _, ref in ipairs(refs) do
  local lane = Context.isolate(ctx, Lanes.catch_up, string.match(ref, '^(.*)~(.*)$'))
  if not lane or lane.state ~= 'offered' then
    Offers.remove(ctx, request.queue, ref)
  elseif lane.offer.polls then
    left = left + 1
  else
    lane.offer = nil
    Lanes.move(ctx, lane, 'ready', { route = request.route })
  end
end
ctx.reply.has_more = #refs == Context.BATCH
return Context.finish(ctx, left)
