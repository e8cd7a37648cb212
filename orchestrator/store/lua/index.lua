-- Lists some runs of format 1 under one more name each, unless they have been deleted or have it already.
local Context = require('context')

local ctx, request = Context.begin()
local all_names = ctx.prefix .. 'run-names'
for run, name in pairs(request.names) do
  local names, born = redis.call('HGET', all_names, run), redis.call('ZSCORE', ctx.prefix .. 'runs', run)
  if names and born and redis.call('ZADD', ctx.prefix .. 'runs:name:' .. name, born, run) == 1 then
    redis.call('HSET', all_names, run, cjson.encode(Context.append(cjson.decode(names), name)))
  end
end
return Context.finish(ctx)
