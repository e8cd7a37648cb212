-- Records a new run. If its id is taken, the result is the fingerprint of the run that has it.
local Context, Runs = require('context'), require('runs')

local ctx, request = Context.begin()
local is_new = Runs.create(ctx, request, Context.PAYLOADS)
return Context.finish(ctx, not is_new and Context.read(ctx, request.run, 'fingerprint').fingerprint or nil)
