-- Stores some of a retry's repairs ahead of it, unless its run is gone. Nothing reads them before it is accepted.
local Context = require('context')

local ctx, request = Context.begin()
local key = ctx.prefix .. 'run:' .. request.run
if redis.call('EXISTS', key) == 1 then Context.write_payloads(ctx, key, Context.PAYLOADS, request.writes) end
return Context.finish(ctx)
