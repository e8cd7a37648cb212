-- A limiter bounds, across the fleet, how many steps of one name run at once and how many start in a sliding window,
-- or how many runs of one workflow are under way. This keeps its counts; throttling.lua decides who goes next.
local Context = require('context')

local Limiters = {}

function Limiters.key(ctx, part, name)
  return ctx.prefix .. 'gate:' .. part .. ':' .. name
end

-- Has the sweep look at the limiter's waiting lanes then, or with no time never.
function Limiters.review_at(ctx, name, time)
  if time then return Context.set_timer(ctx, 'gate-timers', time, name) end
  redis.call('ZREM', ctx.prefix .. 'gate-timers', name)
end

function Limiters.has_room(ctx, limiter)
  local name, most = limiter.name, limiter.concurrency
  local granted = redis.call('SCARD', Limiters.key(ctx, 'granted', name))
  if most and granted + redis.call('SCARD', Limiters.key(ctx, 'running', name)) >= most then return false end
  if not limiter.rate then return true end
  local starts = Limiters.key(ctx, 'starts', name)
  redis.call('ZREMRANGEBYSCORE', starts, '-inf', ctx.now - limiter.period)
  if granted + redis.call('ZCARD', starts) < limiter.rate then return true end
  Limiters.review_at(ctx, name, (redis.call('ZRANGE', starts, 0, 0, 'WITHSCORES')[2] or ctx.now) + limiter.period)
  return false
end

-- Gives back a grant that was not used. The sweep passes it on, so that cancelling never recurses.
function Limiters.return_grant(ctx, lane)
  redis.call('SREM', Limiters.key(ctx, 'granted', lane.granted), lane.run .. '~' .. lane.id)
  Limiters.review_at(ctx, lane.granted, ctx.now)
  lane.granted = nil
end

-- Gives back the lane's permits for whole runs, but for those of the limiters in `kept`.
function Limiters.return_permits(ctx, lane, kept)
  local is_kept = {}
  for _, limiter in ipairs(kept or {}) do is_kept[limiter.name] = true end
  for name in pairs(lane.permits) do
    if not is_kept[name] then
      lane.permits[name] = nil
      redis.call('SREM', Limiters.key(ctx, 'running', name), lane.run .. '~' .. lane.id)
      Limiters.review_at(ctx, name, ctx.now)
    end
  end
  lane.permits = next(lane.permits) and lane.permits
end

return Limiters
