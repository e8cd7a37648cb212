-- Puts a run that did not complete under way again, once no cancelled lane of it is left to mark. The result is
-- whether it has, or else the name of a failure workflow that has started for it, which takes `force`.
-- One that has stored repairs gives the main lane's `turn` at the end that they were meant for.
local Context, Events, Forks = require('context'), require('events'), require('forks')
local Lanes, Runs = require('lanes'), require('runs')

local ctx, request = Context.begin()
local run = request.run
Context.require_unpacked(ctx, run)
local known, main = Context.read(ctx, run, 'request', 'handled', 'repairs'), Lanes.read(ctx, run, Lanes.MAIN)
if known.request == request.id then return Context.finish(ctx, true) end -- its first answer was lost
if not main or main.state ~= 'failed' then return Context.finish(ctx, false) end
if request.turn and request.turn ~= main.turn then return Context.finish(ctx, false) end
if known.handled and not request.force then return Context.finish(ctx, known.handled) end
ctx.reply.has_more = Forks.cancel_batch(ctx, run)
if ctx.reply.has_more then return Context.finish(ctx, false) end

Context.save(ctx, run, 'request', request.id)
if request.turn then Context.save(ctx, run, 'repairs', request.id .. ' ' .. (known.repairs or '')) end
Runs.reopen(ctx, run)
Lanes.move(ctx, Events.retry(ctx, run, Lanes.MAIN), 'ready', { route = request.route, label = request.label })
return Context.finish(ctx, true)
