-- Hands a live lane an event from outside, unless a field has changed. Payloads: that field, and its expected value.
local Context, Events, Lanes = require('context'), require('events'), require('lanes')

local ctx, request = Context.begin()
local field, expected = ARGV[Context.PAYLOADS], ARGV[Context.PAYLOADS + 1]
local is_unchanged = not field or redis.call('HGET', ctx.prefix .. 'run:' .. request.run, field) == expected
local lane = Lanes.catch_up(ctx, request.run, request.lane)
if lane and not Lanes.OVER[lane.state] and is_unchanged then Events.interrupt(ctx, lane, request.event) end
return Context.finish(ctx)
