-- Ends a claim without a commit. One that lost its lane leaves the outcome of its task, for the record and for a
-- retry. If it still has the lane, that is sent again.
local Context, Deaths, Lanes = require('context'), require('deaths'), require('lanes')

local ctx, request = Context.begin()

local function is_outcome_wanted(run, lane)
  local orphans = Context.read(ctx, run, 'x:' .. lane)['x:' .. lane] -- which stay plain in a packed run
  if orphans and string.find(orphans, request.claim, 1, true) then return true end
  Context.require_unpacked(ctx, run)
  return Lanes.is_current(ctx, run, lane, request.turn)
end

if request.run and is_outcome_wanted(request.run, request.lane) then
  Context.write_payloads(ctx, ctx.prefix .. 'run:' .. request.run, Context.PAYLOADS, 1)
end
Deaths.recover(ctx, request.claim, request.has_died and 1 or nil)
return Context.finish(ctx)
