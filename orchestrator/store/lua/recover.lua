-- Takes back the lanes of one dead worker. The result is the routes where a message may have been lost.
local Context, Deaths = require('context'), require('deaths')

local ctx, request = Context.begin()
local prefix, now, lease, patience, BATCH = ctx.prefix, ctx.now, request.lease, request.patience, Context.BATCH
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

-- A probe is sent behind the messages that have waited a while. Those still unclaimed when it arrives are lost.
-- Probes that get no answer, as in a long backlog, are sent less and less often.
local probed
for _, route in ipairs(request.routes) do
  local stored = redis.call('HGET', prefix .. 'routes', route)
  local oldest = redis.call('ZRANGE', prefix .. 'ready:' .. route, 0, 0, 'WITHSCORES')[2]
  local probe = stored and cjson.decode(stored)
  if probe and not oldest then
    redis.call('HDEL', prefix .. 'routes', route)
  elseif probe and oldest + patience <= now and now >= (probe.next or 0) then
    local unanswered = probe.unanswered or 0
    probe = { unanswered = unanswered + 1, next = now + patience * 2 ^ math.min(unanswered, 4) }
    redis.call('HSET', prefix .. 'routes', route, cjson.encode(probe))
    probed = Context.append(probed, route)
  end
end
return Context.finish(ctx, probed)
