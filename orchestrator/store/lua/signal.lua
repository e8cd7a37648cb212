-- Leaves a signal in a field, and wakes the lane if it is waiting. The result is whether it has. Payloads: the
-- signal, and then each field that the caller's decision rests on, with its expected value.
local Context, Lanes = require('context'), require('lanes')

local ctx, request = Context.begin()
local run, receipt = request.run, 'q:' .. request.field
local known = Context.read(ctx, run, 'status', receipt, 'pack')
Context.require_unpacked(ctx, run)
if known[receipt] == request.id then return Context.finish(ctx, true) end -- its first answer was lost
local lane = request.lane and Lanes.catch_up(ctx, run, request.lane)
local is_live = known.status == 'RUNNING' or known.status == 'PAUSED'
if not is_live or lane and Lanes.OVER[lane.state] then return Context.finish(ctx, false) end
for index = Context.PAYLOADS + 1, #ARGV, 2 do
  local field = ARGV[index]
  if (Context.read(ctx, run, field)[field] or '') ~= ARGV[index + 1] then return Context.finish(ctx, false) end
end

redis.call('HSET', ctx.prefix .. 'run:' .. run, request.field, ARGV[Context.PAYLOADS])
Context.save(ctx, run, receipt, request.id)
if lane and lane.state == 'waiting' and lane.signal then Lanes.move(ctx, lane, 'ready') end
return Context.finish(ctx, true)
