-- Answers with a live lane as a claim would, and leaves it where it is. This writes nothing.
local Claims, Context, Lanes = require('claims'), require('context'), require('lanes')

local ctx, request = Context.begin()
local lane, is_cancelled = Lanes.read(ctx, request.run, request.lane)
if not lane or is_cancelled or Lanes.OVER[lane.state] then return Context.finish(ctx, { type = 'finished' }) end
return Claims.hand_over(ctx, lane)
