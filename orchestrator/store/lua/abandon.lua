-- Ends a claim without a commit. One that lost its lane leaves the outcome of its task, for the record and for a
-- retry. If it still has the lane, that is sent again.
local Context, Deaths = require('context'), require('deaths')

local ctx, request = Context.begin()
local key = request.run and ctx.prefix .. 'run:' .. request.run
if key and redis.call('EXISTS', key) == 1 then Context.write_payloads(ctx, key, Context.PAYLOADS, 1) end
Deaths.recover(ctx, request.claim, request.has_died and 1 or nil)
return Context.finish(ctx)
