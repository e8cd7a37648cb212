-- A pause is a run's status and nothing more, so it takes one write however wide the run is. Each lane is held as it
-- comes to be ready (`Lanes.move`), is claimed, or reaches the front of a limiter's line. This lets them go again.
local Context = require('context')
local Lanes = require('lanes')
local Limiters = require('limiters')

local Pauses = {}

local room = Context.BATCH -- in this call, for all its runs

-- Lets a batch of a resumed run's lanes go on, and leaves the rest to the sweep. Returns true if any are left.
function Pauses.release(ctx, run)
  if Context.read(ctx, run, 'status').status ~= 'RUNNING' then return false end
  local paused = ctx.prefix .. 'paused:' .. run
  local ids = redis.call('ZRANGEBYSCORE', paused, '-inf', '+inf', 'LIMIT', 0, room)
  if #ids == room then Context.set_timer(ctx, 'timers', ctx.now, run .. '~') end
  room = room - #ids
  for _, id in ipairs(ids) do
    redis.call('ZREM', paused, id)
    local lane = Context.isolate(ctx, Lanes.catch_up, run, id)
    if lane and lane.state == 'paused' and lane.limiter then
      Limiters.review_at(ctx, lane.limiter.name, ctx.now)
      Lanes.move(ctx, lane, 'throttled', { limiter = lane.limiter })
    elseif lane and lane.state == 'paused' then
      Lanes.move(ctx, lane, 'ready')
    end
  end
  return room == 0
end

return Pauses
