-- Takes back the lanes of one dead worker. The result is what else the caller's sweep is to look into.
local Context, Deaths = require('context'), require('deaths')

local ctx, request = Context.begin()
local prefix, now, lease, BATCH = ctx.prefix, ctx.now, request.lease, Context.BATCH
local last, grace = unpack(redis.call('HMGET', prefix .. 'pulse', 'last', 'calm'))
local may_judge = last and now - last <= lease / 2 and now >= (tonumber(grace) or 0)
local dead = may_judge and redis.call('ZRANGEBYSCORE', prefix .. 'workers', '-inf', now - lease, 'LIMIT', 0, 1)[1]
if dead then
  local claims = redis.call('HKEYS', prefix .. 'claims:' .. dead)
  local profile = cjson.decode(redis.call('HGET', prefix .. 'profiles', dead) or '{}')
  local batch = #claims <= BATCH and #claims or BATCH - 1 -- which never leaves one, who would seem to have been alone
  local among = not profile.is_stopping and #claims or nil
  for index = 1, batch do Context.isolate(ctx, Deaths.recover, claims[index], among) end
  if batch == #claims then
    redis.call('DEL', Deaths.suspects_key(ctx, dead))
    redis.call('ZREM', prefix .. 'workers', dead)
    redis.call('HDEL', prefix .. 'profiles', dead)
  end
  ctx.reply.has_more = true
end

local routes, busy = redis.call('HGETALL', prefix .. 'routes'), nil
for index = 1, #routes, 2 do
  local route = routes[index]
  if redis.call('EXISTS', prefix .. 'ready:' .. route, prefix .. 'backlog:' .. route) > 0 then
    busy = Context.append(busy, route)
  elseif (cjson.decode(routes[index + 1]).used or 0) + lease < now then -- and its window is found anew if need be
    redis.call('HDEL', prefix .. 'routes', route)
  end
end
local own = redis.call('HKEYS', prefix .. 'claims:' .. request.worker)
for _, suspect in ipairs(redis.call('ZRANGE', prefix .. 'suspects:' .. request.worker, 0, -1)) do
  Context.append(own, suspect)
end
local has_offers = redis.call('EXISTS', prefix .. 'offer-queues') == 1
return Context.finish(ctx, { routes = busy, claims = own[1] and own, has_offers = has_offers })
