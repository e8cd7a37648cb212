-- Lanes line up at a limiter, and take no worker meanwhile. When there is room the first is granted it, and sent again.
local Context = require('context')
local Lanes = require('lanes')
local Limiters = require('limiters')

local Throttling = {}

local function is_free(ctx, limiter)
  return redis.call('EXISTS', Limiters.key(ctx, 'waiting', limiter.name)) == 0 and Limiters.has_room(ctx, limiter)
end

local function give_permit(ctx, lane, name)
  lane.permits = lane.permits or {}
  lane.permits[name] = true
  redis.call('SADD', Limiters.key(ctx, 'running', name), lane.run .. '~' .. lane.id)
end

-- Returns true if it has stopped only to keep the call short.
function Throttling.admit_waiting(ctx, name)
  local waiting = Limiters.key(ctx, 'waiting', name)
  for _ = 1, Context.BATCH do
    local ref = redis.call('ZRANGE', waiting, 0, 0)[1]
    if not ref then return Limiters.review_at(ctx, name, nil) end
    local lane = Lanes.catch_up(ctx, string.match(ref, '^(.*)~(.*)$'))
    if lane and lane.state == 'throttled' and Lanes.is_held(ctx, lane) then -- it makes way for other runs
      Lanes.move(ctx, lane, 'paused', { limiter = lane.limiter })
    elseif lane and lane.state == 'throttled' then
      if not Limiters.has_room(ctx, lane.limiter) then return end
      if lane.limiter.on_runs then
        give_permit(ctx, lane, name)
      else
        redis.call('SADD', Limiters.key(ctx, 'granted', name), ref)
        lane.granted = name
      end
      Lanes.move(ctx, lane, 'ready')
    else
      redis.call('ZREM', waiting, ref)
    end
  end
  Limiters.review_at(ctx, name, ctx.now)
  return true
end

-- Counts the start of a lane's step under a claim, or returns false if it must wait.
function Throttling.start(ctx, lane, limiter, claim)
  local name, ref = limiter.name, lane.run .. '~' .. lane.id
  if lane.granted == name then
    redis.call('SREM', Limiters.key(ctx, 'granted', name), ref)
    lane.granted = nil
  elseif not is_free(ctx, limiter) then
    return false
  end
  redis.call('SADD', Limiters.key(ctx, 'running', name), claim)
  if limiter.rate then
    redis.call('ZADD', Limiters.key(ctx, 'starts', name), ctx.now, claim .. ref .. lane.turn)
    redis.call('PEXPIRE', Limiters.key(ctx, 'starts', name), limiter.period)
  end
  return true
end

function Throttling.stop(ctx, name, claim)
  if redis.call('SREM', Limiters.key(ctx, 'running', name), claim) == 1 then Throttling.admit_waiting(ctx, name) end
end

-- Gets the lane a permit from each limiter on its runs. Returns the first that has none for it.
function Throttling.take_permits(ctx, lane, limiters)
  for _, limiter in ipairs(limiters) do
    if not (lane.permits and lane.permits[limiter.name]) then
      if not is_free(ctx, limiter) then return limiter end
      give_permit(ctx, lane, limiter.name)
    end
  end
end

return Throttling
