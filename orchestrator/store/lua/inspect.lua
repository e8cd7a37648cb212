-- The result is a lane as it stands, a cancellation that is under way included. This writes nothing.
local Context, Lanes = require('context'), require('lanes')

local ctx, request = Context.begin()
local lane, is_cancelled = Lanes.read(ctx, request.run, request.lane)
if is_cancelled then lane.state, lane.claim = 'cancelled', nil end
return Context.finish(ctx, lane)
