-- A worker's sign of life, with its profile as the payload if that has changed. The result is whether its profile is
-- known. After a silence of the whole fleet, as when Redis was away, nobody is declared dead for one lease.
local Context = require('context')

local ctx, request = Context.begin()
local pulse, profiles, now = ctx.prefix .. 'pulse', ctx.prefix .. 'profiles', ctx.now
local last = tonumber(redis.call('HGET', pulse, 'last'))
redis.call('HDEL', pulse, 'last') -- a full Redis goes on with a script whose first write needs no memory
redis.call('ZADD', ctx.prefix .. 'workers', now, request.worker)
redis.call('HSET', pulse, 'last', now)
if last and now - last > request.lease / 2 then redis.call('HSET', pulse, 'calm', now + request.lease) end
if ARGV[Context.PAYLOADS] then redis.call('HSET', profiles, request.worker, ARGV[Context.PAYLOADS]) end
return Context.finish(ctx, redis.call('HEXISTS', profiles, request.worker) == 1)
