-- Ends a run that the engine cannot go on with, on behalf of one of its lanes. Every cursor stays, for a retry.
-- Payloads: the run's header and its result.
local Context, Forks, Lanes, Runs = require('context'), require('forks'), require('lanes'), require('runs')

local ctx, request = Context.begin()
local run = request.run
local lane = Lanes.catch_up(ctx, run, request.lane)
local main = lane and lane.turn == request.turn and not Lanes.OVER[lane.state] and Lanes.read(ctx, run, Lanes.MAIN)
if not main or Lanes.OVER[main.state] then return Context.finish(ctx, false) end

redis.call('HSET', ctx.prefix .. 'run:' .. run, 'w:', ARGV[Context.PAYLOADS])
Lanes.move(ctx, main, 'failed')
Runs.finish(ctx, run, request.ending, ARGV[Context.PAYLOADS + 1])
Forks.cancel_under(ctx, run, Lanes.MAIN)
return Context.finish(ctx, true)
