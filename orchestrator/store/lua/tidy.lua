-- Deletes a batch of the runs whose retention is over, and takes a batch of those that are due to be packed, which are
-- the result. Every worker says what its retention is, and the longest holds, since a deletion cannot be undone.
local Context, Lanes, Runs = require('context'), require('lanes'), require('runs')

local ctx, request = Context.begin()
local prefix, now, lease, BATCH = ctx.prefix, ctx.now, request.lease, 64
local retentions, own = prefix .. 'retentions', string.format('%d', request.retention)
local said, retention, since = redis.call('HGETALL', retentions), request.retention, now
for index = 1, #said, 2 do
  local word = cjson.decode(said[index + 1])
  if said[index] == own and now - word.last <= lease / 2 then since = word.since end
  said[index + 1] = word
end
-- A full Redis refuses only a script's first write, and only one that needs memory. This is how to empty one.
redis.call('HDEL', retentions, own)
redis.call('HSET', retentions, own, cjson.encode({ since = since, last = now, worker = request.worker }))

-- One that is draining has no say, or it would keep a full Redis from making room for its last results.
local function is_at_work(worker)
  return now - (redis.call('ZSCORE', prefix .. 'workers', worker) or 0) <= lease
    and not cjson.decode(redis.call('HGET', prefix .. 'profiles', worker) or '{}').is_stopping
end

-- After a silence, as when Redis was away, the others have a lease in which to speak.
local has_listened = now - since >= lease
for index = 1, #said, 2 do
  local word = said[index + 1]
  local is_silent = said[index] ~= own and has_listened and now - word.last > lease
  if is_silent and not is_at_work(word.worker) then
    redis.call('HDEL', retentions, said[index])
  else
    retention = math.max(retention, tonumber(said[index]))
  end
end

-- Format 1 fixed when a run would go. Its runs are taken over once its workers can no longer be at work.
local function adopt(_, run)
  local main = Lanes.read(ctx, run, Lanes.MAIN)
  if main and not Lanes.OVER[main.state] or Context.read(ctx, run, 'pack').pack then -- it has been retried
    redis.call('ZREM', prefix .. 'expiring', run)
  elseif not main or main.ended + retention <= now then
    Runs.delete(ctx, run)
  elseif ctx.format == Context.FORMAT then
    Runs.adopt(ctx, run, main.ended)
  else
    return false
  end
  return true
end

for index, run in ipairs(has_listened and redis.call('ZRANGE', prefix .. 'expiring', 0, BATCH - 1) or {}) do
  local is_adopted = Context.isolate(ctx, adopt, run)
  if is_adopted == false then break end
  if not is_adopted then Runs.adopt(ctx, run, now) end -- it is damaged, and must not stand in the way of the others
  ctx.reply.has_more = index == BATCH
end

local expired = redis.call('ZRANGEBYSCORE', prefix .. 'ended', '-inf', now - retention, 'LIMIT', 0, BATCH)
if expired[1] then redis.call('ZREM', prefix .. 'ended', unpack(expired)) end
for _, run in ipairs(expired) do Context.isolate(ctx, Runs.expire, run) end

local due, taken = redis.call('ZRANGEBYSCORE', prefix .. 'packing', '-inf', now, 'LIMIT', 0, BATCH), {}
for index, run in ipairs(due) do taken[2 * index - 1], taken[2 * index] = request.until_time, run end
if due[1] then redis.call('ZADD', prefix .. 'packing', unpack(taken)) end
ctx.reply.has_more = ctx.reply.has_more or #expired == BATCH or #due == BATCH
return Context.finish(ctx, due[1] and due)
