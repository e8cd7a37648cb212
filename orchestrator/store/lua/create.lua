-- Records a new run. If its id is taken, the result is the fingerprint of the run that has it, or empty if that has
-- been packed or deleted.
local Context, Runs = require('context'), require('runs')

local ctx, request = Context.begin()
if Runs.create(ctx, request, Context.PAYLOADS) then return Context.finish(ctx) end
return Context.finish(ctx, Context.read(ctx, request.run, 'fingerprint').fingerprint or '')
