-- Sets the fields that are the payloads to an owner. The result is those that have another owner.
local Context, Lanes = require('context'), require('lanes')

local ctx, request = Context.begin()
local key, taken = ctx.prefix .. 'run:' .. request.run, nil
if not Lanes.is_current(ctx, request.run, request.lane, request.turn) then return Context.finish(ctx) end
for index = Context.PAYLOADS, #ARGV do
  local field = ARGV[index]
  if redis.call('HSETNX', key, field, request.owner) == 0 and redis.call('HGET', key, field) ~= request.owner then
    taken = Context.append(taken, field)
  end
end
return Context.finish(ctx, taken)
