-- The lists of runs by name, which a run may join after it has started.
local Context = require('context')

local Lists = {}

-- Lists a run under one more name, unless it has been deleted or has it already. Returns whether it did.
function Lists.add(ctx, run, name)
  local list, all_names = ctx.prefix .. 'runs:name:' .. name, ctx.prefix .. 'run-names'
  if redis.call('ZSCORE', list, run) then return false end
  local names, born = redis.call('HGET', all_names, run), redis.call('ZSCORE', ctx.prefix .. 'runs', run)
  if not (names and born) then return false end
  redis.call('ZADD', list, born, run)
  redis.call('HSET', all_names, run, cjson.encode(Context.append(cjson.decode(names), name)))
  return true
end

-- A child run is in no list, so its root is listed as a parent: of that workflow, and of any. See store/listing.py.
function Lists.add_parent(ctx, run, child)
  if Lists.add(ctx, run, '~~' .. child) then Lists.add(ctx, run, '~~') end
end

return Lists
