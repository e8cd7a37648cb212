-- Adds editions to the catalog, all under one new generation. The result is the current generation.
-- Nothing is overwritten: a run reads the catalog as of the generation that it started in.
local Context = require('context')

local ctx, request = Context.begin()
local catalog = ctx.prefix .. 'catalog'
local current = tonumber(redis.call('HGET', catalog, 'generation')) or 0
local generation = math.max(ctx.now, current + 1)

-- The editions of a name, and the digest that one of its versions has now.
local function read(field, version)
  local editions, standing = cjson.decode(redis.call('HGET', catalog, field) or '[]'), nil
  for _, edition in ipairs(editions) do
    if edition[2] == version then standing = edition[3] end
  end
  return editions, standing
end

for _, entry in ipairs(request.only_new and request.editions or {}) do
  local _, standing = read(unpack(entry))
  if standing and standing ~= '' then return Context.finish(ctx, 0) end
end
Context.write_payloads(ctx, catalog, Context.PAYLOADS, request.writes)
for _, entry in ipairs(request.editions) do
  local field, version, digest = unpack(entry)
  local editions, standing = read(field, version)
  if standing ~= digest then
    current, ctx.has_written = generation, true
    Context.append(editions, { generation, version, digest })
    redis.call('HSET', catalog, field, cjson.encode(editions), 'generation', generation)
  end
end
return Context.finish(ctx, current)
