-- Stores one part of a commit that is too large for one call. Nothing reads these fields before that commit.
-- The lane counts the parts that have arrived in order, so that the commit can tell if Redis has lost one since.
local Context, Lanes = require('context'), require('lanes')

local ctx, request = Context.begin()
local lane = Lanes.catch_up(ctx, request.run, request.lane)
if lane and lane.turn == request.turn then
  Context.write_payloads(ctx, ctx.prefix .. 'run:' .. request.run, Context.PAYLOADS, request.writes)
  if request.part == 1 or lane.staged == request.part - 1 then lane.staged = request.part end
  Context.save(ctx, request.run, 'l:' .. lane.id, lane)
end
return Context.finish(ctx)
