-- Gives the caller the lane that is ready at `target`. A doubled or stale message finds nothing.
-- A caller with no claim runs no task and may vanish, so the lane stays ready, under a new turn, for the sweep.
local Claims, Context, Deaths, Lanes = require('claims'), require('context'), require('deaths'), require('lanes')

local ctx, request = Context.begin()
local run, claim = request.run, request.claim
local lane = Lanes.catch_up(ctx, run, request.lane)
if not lane or lane.state ~= 'ready' or lane.target ~= request.target then return Claims.refuse(ctx, claim) end

if not claim then
  lane.turn = lane.turn + 1
  Context.save(ctx, run, 'l:' .. lane.id, lane)
  return Claims.hand_over(ctx, lane)
end

if Lanes.is_held(ctx, lane) then
  Lanes.move(ctx, lane, 'paused')
  return Claims.refuse(ctx, claim)
end

-- Comes first, for a full Redis to refuse. It also keeps a worker that was declared dead under watch.
local worker = string.match(claim, '^%S+')
redis.call('ZADD', ctx.prefix .. 'workers', 'NX', ctx.now, worker)
local has_suspects = lane.room or redis.call('EXISTS', ctx.prefix .. 'suspects:' .. worker) == 1
if has_suspects and not Deaths.make_room(ctx, lane, claim) then return Context.finish(ctx, { type = 'crowded' }) end

return Claims.hand_over(ctx, Claims.give(ctx, lane, claim))
