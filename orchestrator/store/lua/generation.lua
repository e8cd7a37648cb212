-- The result is the catalog's current generation.
local Context = require('context')

local ctx = Context.begin()
return Context.finish(ctx, tonumber(redis.call('HGET', ctx.prefix .. 'catalog', 'generation')) or 0)
