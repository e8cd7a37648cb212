-- Sets the fields that are the payloads to an owner. The result is those that have another owner.
local Context = require('context')

local ctx, request = Context.begin()
local key, taken = ctx.prefix .. 'run:' .. request.run, nil
for index = Context.PAYLOADS, redis.call('EXISTS', key) * #ARGV do
  local field = ARGV[index]
  if redis.call('HSETNX', key, field, request.owner) == 0 and redis.call('HGET', key, field) ~= request.owner then
    taken = Context.append(taken, field)
  end
end
return Context.finish(ctx, taken)
