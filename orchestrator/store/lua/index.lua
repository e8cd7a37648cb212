-- Lists some runs of format 1 under one more name each, unless they have been deleted or have it already.
local Context, Lists = require('context'), require('lists')

local ctx, request = Context.begin()
for run, name in pairs(request.names) do Lists.add(ctx, run, name) end
return Context.finish(ctx)
