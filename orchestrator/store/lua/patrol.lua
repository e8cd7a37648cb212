-- Takes back the lanes of dead workers, and names the routes where a message may have been lost.
local pulse = redis.call('HMGET', prefix .. 'pulse', 'last', 'calm')
local is_steady = pulse[1] and now - pulse[1] <= call.lease / 2 and now >= (tonumber(pulse[2]) or 0)
local dead = is_steady and redis.call('ZRANGEBYSCORE', prefix .. 'workers', '-inf', now - call.lease, 'LIMIT', 0, 1)[1]
if dead then
  local holders = redis.call('HKEYS', prefix .. 'claims:' .. dead)
  local profile = cjson.decode(redis.call('HGET', prefix .. 'profiles', dead) or '{}')
  local among = not profile.is_stopping and #holders or nil
  local batch = #holders <= BATCH and #holders or BATCH - 1 -- which never leaves one, who would seem to have been alone
  for index = 1, batch do Deaths.recover(holders[index], among) end
  if batch == #holders then
    redis.call('DEL', prefix .. 'suspects:' .. dead)
    redis.call('ZREM', prefix .. 'workers', dead)
    redis.call('HDEL', prefix .. 'profiles', dead)
  end
  reply.more = true
end

-- A probe is sent behind the messages that have waited a while. Those still unclaimed when it arrives are lost.
-- Probes that get no answer, as in a long backlog, are sent less and less often.
for _, route in ipairs(call.routes or {}) do
  local stored = redis.call('HGET', prefix .. 'routes', route)
  local oldest = redis.call('ZRANGE', prefix .. 'ready:' .. route, 0, 0, 'WITHSCORES')[2]
  if stored and not oldest then
    redis.call('HDEL', prefix .. 'routes', route)
  elseif stored and oldest + call.patience <= now then
    local probe = cjson.decode(stored)
    if now >= (probe.next or 0) then
      local unanswered = probe.unanswered or 0
      probe = { unanswered = unanswered + 1, next = now + call.patience * 2 ^ math.min(unanswered, 4) }
      redis.call('HSET', prefix .. 'routes', route, cjson.encode(probe))
      reply.probes = append(reply.probes, route)
    end
  end
end
return answer()
