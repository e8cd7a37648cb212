-- Adds editions to the catalog, all under one new generation, and answers with the current generation.
-- Nothing is overwritten: a run reads the catalog as of the generation that it started in.
local catalog = prefix .. 'catalog'
local current = tonumber(redis.call('HGET', catalog, 'generation')) or 0
local generation = math.max(now, current + 1)
write_pairs(catalog, PAYLOADS, call.writes or 0)
for _, entry in ipairs(call.editions or {}) do
  local field, version, digest = unpack(entry)
  local editions, standing = cjson.decode(redis.call('HGET', catalog, field) or '[]'), nil
  for _, edition in ipairs(editions) do
    if edition[2] == version then standing = edition[3] end
  end
  if standing ~= digest then
    current = generation
    append(editions, { generation, version, digest })
    redis.call('HSET', catalog, field, cjson.encode(editions), 'generation', generation)
    raise_format()
  end
end
return answer(current)
