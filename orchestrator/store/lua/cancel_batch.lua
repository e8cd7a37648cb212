-- Marks one more batch of a wide cancellation.
local Context, Forks = require('context'), require('forks')

local ctx, request = Context.begin()
ctx.reply.has_more = Forks.cancel_batch(ctx, request.run)
return Context.finish(ctx)
