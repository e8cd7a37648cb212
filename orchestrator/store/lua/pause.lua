-- Pauses a run that is running, or resumes one that is paused. The result is whether it has.
local Context, Pauses, Runs = require('context'), require('pauses'), require('runs')

local ctx, request = Context.begin()
local run = request.run
local known = Context.read(ctx, run, 'status', 'switched')
if known.switched == request.id then return Context.finish(ctx, true) end -- its first answer was lost
if known.status ~= (request.status == 'PAUSED' and 'RUNNING' or 'PAUSED') then return Context.finish(ctx, false) end

Context.save(ctx, run, 'switched', request.id)
Runs.set_status(ctx, run, request.status)
Pauses.release(ctx, run)
return Context.finish(ctx, true)
