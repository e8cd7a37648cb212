-- Who is to blame when a process dies. Only a lane that died alone can be. One that has died twice among others is a
-- suspect: the worker that takes it runs at most half as many steps as died with it, which soon leaves a culprit alone.
local Claims = require('claims')
local Context = require('context')
local Lanes = require('lanes')
local Throttling = require('throttling')

local Deaths = {}

function Deaths.suspects_key(ctx, claim)
  return ctx.prefix .. 'suspects:' .. string.match(claim, '^%S+')
end

local function forget_orphan(ctx, lane, claim)
  local field, others = 'x:' .. lane.id, nil
  local fields = Context.read(ctx, lane.run, field)
  if not fields[field] then return end
  for one in string.gmatch(fields[field], '[^\n]+') do
    if one ~= claim then others = Context.append(others, one) end
  end
  if others then return Context.save(ctx, lane.run, field, table.concat(others, '\n')) end
  fields[field], ctx.hashes[lane.run].changed[field] = false, nil
  redis.call('HDEL', ctx.hashes[lane.run].key, field)
  if lane.state == 'waiting' and lane.awaits_orphan then Lanes.move(ctx, lane, 'ready') end
end

-- Ends a claim that will not commit, and sends its lane again if it still has it. `among` is how many claims died
-- together, or nil if the lane is not to be blamed at all.
function Deaths.recover(ctx, claim, among)
  redis.call('ZREM', Deaths.suspects_key(ctx, claim), claim)
  local lane, limiter = Claims.lane_of(ctx, claim)
  if not lane then return end
  redis.call('HDEL', Claims.key(ctx, claim), claim)
  if limiter then Throttling.stop(ctx, limiter, claim) end
  if lane.claim ~= claim then return forget_orphan(ctx, lane, claim) end
  if among then
    lane.deaths = (lane.deaths or 0) + 1
    lane.alone = among == 1 and (lane.alone or 0) + 1 or nil
    lane.room = among > 1 and lane.deaths > 1 and math.ceil(math.min(among, lane.room or among) / 2) or nil
  end
  lane.claim = nil
  Lanes.move(ctx, lane, 'ready')
end

-- Whether a claim's worker may take the lane now. A suspect that must wait keeps other lanes from passing it.
function Deaths.make_room(ctx, lane, claim)
  local suspects, claims = Deaths.suspects_key(ctx, claim), Claims.key(ctx, claim)
  if lane.room then
    redis.call('ZADD', suspects, lane.room, claim)
    -- As if it had just been sent, so that it is not sent again and no second worker empties for it.
    redis.call('ZADD', ctx.prefix .. 'ready:' .. lane.route, ctx.now, lane.run .. '~' .. lane.id)
  end
  local taken = redis.call('HLEN', claims)
  for _, suspect in ipairs(lane.room and {} or redis.call('ZRANGE', suspects, 0, Context.BATCH)) do
    taken = taken + 1 - redis.call('HEXISTS', claims, suspect)
  end
  return taken < tonumber(redis.call('ZRANGE', suspects, 0, 0, 'WITHSCORES')[2])
end

return Deaths
