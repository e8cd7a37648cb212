-- Adds to the steps that a live run is to pass over. The result is whether it has. Payloads: the skip's fields, and
-- then each field that must not be there, since it would mean that the step has been reached.
local Context = require('context')

local ctx, request = Context.begin()
local run, receipt = request.run, 'q:skip#' .. request.number
local key, known = ctx.prefix .. 'run:' .. run, Context.read(ctx, run, 'status', 'skips', receipt)
if known[receipt] == request.id then return Context.finish(ctx, true) end -- its first answer was lost
local is_live = known.status == 'RUNNING' or known.status == 'PAUSED'
if not is_live or tonumber(known.skips or 0) ~= request.number then return Context.finish(ctx, false) end
for index = Context.PAYLOADS + 2 * request.writes, #ARGV do
  if redis.call('HEXISTS', key, ARGV[index]) == 1 then return Context.finish(ctx, false) end
end

Context.write_payloads(ctx, key, Context.PAYLOADS, request.writes)
Context.save(ctx, run, 'skips', request.number + 1)
Context.save(ctx, run, receipt, request.id)
return Context.finish(ctx, true)
