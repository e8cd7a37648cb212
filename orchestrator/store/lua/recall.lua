-- A Celery worker has come for a task that is on offer. This sends it a batch of the queue's lanes, but for those that
-- a poller has had. The result is how many of those are at the front of the queue now.
local Context, Lanes, Offers = require('context'), require('lanes'), require('offers')

local ctx, request = Context.begin()

-- The task's route with the run's priority, as `with_priority` in routing.py writes it. A lane on offer has the
-- engine's own route, so a priority that this would not have anyway is the run's.
local PRIORITY = ',"priority":%d+'
local function route_for(lane)
  local priority = string.match(lane.route, PRIORITY)
  if not priority or priority == string.match(request.own_route, PRIORITY) then return request.route end
  local route, replaced = string.gsub(request.route, PRIORITY, priority, 1)
  return replaced == 1 and route or string.sub(route, 1, -2) .. priority .. '}'
end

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
    Lanes.move(ctx, lane, 'ready', { route = route_for(lane) })
  end
end
ctx.reply.has_more = #refs == Context.BATCH
return Context.finish(ctx, left)
