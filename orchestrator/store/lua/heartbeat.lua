-- A worker's sign of life, with its profile as the payload. After a silence of the whole fleet, as when Redis was
-- away, nobody is declared dead for one lease, so that everyone has time to reconnect.
local pulse = prefix .. 'pulse'
local last = tonumber(redis.call('HGET', pulse, 'last'))
redis.call('ZADD', prefix .. 'workers', now, call.worker)
redis.call('HSET', pulse, 'last', now)
if last and now - last > call.lease / 2 then redis.call('HSET', pulse, 'calm', now + call.lease) end
if ARGV[PAYLOADS] then
  redis.call('HSET', prefix .. 'profiles', call.worker, ARGV[PAYLOADS])
elseif redis.call('HEXISTS', prefix .. 'profiles', call.worker) == 0 then
  reply.more = true
end
return answer()
