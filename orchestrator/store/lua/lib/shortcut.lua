-- The commonest commit, written out flat, which saves a third of its time: a branch of a wide fork is done, nothing
-- else is going on, and its claim takes the next. tests/store/test_shortcut.py holds it to what commit.lua does.
local Context = require('context')
local Counts = require('counts')

local Shortcut = {}

local DONE = '{"state":"done","turn":%d,"count":%d,"born":%d,"ended":%d}'
local RUNNING = '"target":"%s","state":"running","turn":1,"born":%d,"since":%d,"has_slot":true,"claim":%s}'
local ANSWER = '{"now":%d,"result":{"type":"claimed","steps":%d,"lane":{"run":%s,"id":"%s",%s}}'

local function is_plain(request)
  return request.move.outcome == 'done' and not request.move.had_optional_failure
    and request.writes and #ARGV == Context.PAYLOADS - 1 + 2 * request.writes and request.writes < 100
    and request.count and request.ended_steps and request.drops
    and not (request.variables or request.undos or request.starts or request.opens or request.reopens)
    and not (request.cancels or request.arrivals or request.staged or request.slots)
end

local function is_undisturbed(lane, request)
  return lane.turn == request.turn and lane.claim == request.claim and lane.has_slot
    and not (lane.limiter or lane.room or lane.granted or lane.permits or lane.has_timer)
end

local function has_room_for_one(fork)
  local slots = 0
  for _, count in pairs(fork.slots) do slots = slots + count end
  local is_full = fork.slots_taken == slots or fork.slots_taken < slots and fork.active == fork.limit
  return is_full and fork.state == 'open' and fork.next < fork.width
    and not (fork.compete or fork.retried or fork.in_run)
end

-- Whether no other run is waiting on a route.
function Shortcut.is_alone(ctx, run, route)
  for _, ref in ipairs(redis.call('ZRANGE', ctx.prefix .. 'ready:' .. route, '0', '15')) do
    if string.match(ref, '^[^~]+') ~= run then return false end
  end
  return true
end

-- Returns the script's answer, or nil having written nothing.
function Shortcut.commit(ctx, request)
  local counts = request.progress and request.progress['']
  if not (counts and is_plain(request)) then return nil end
  if ctx.format ~= Context.FORMAT or next(request.progress, next(request.progress)) then return nil end
  local run, id, now = request.run, request.lane, ctx.now
  local key, position = ctx.prefix .. 'run:' .. run, string.match(id, '^(.+)%.')
  local lane, fork, progress, steps, status, cuts =
    unpack(redis.call('HMGET', key, 'l:' .. id, 'f:' .. position, 'p:', 'steps', 'status', 'cuts'))
  if not (lane and fork and progress) or status ~= 'RUNNING' or cuts then return nil end
  lane, fork, progress = cjson.decode(lane), cjson.decode(fork), cjson.decode(progress)
  if not (is_undisturbed(lane, request) and has_room_for_one(fork)) then return nil end
  if not (request.take or Shortcut.is_alone(ctx, run, request.take_if_alone)) then return nil end

  local taken = string.format('%s.%d', position, fork.next)
  local running = string.format(RUNNING, taken, now, now, cjson.encode(request.claim))
  fork.next, fork.done, steps = fork.next + 1, fork.done + 1, (steps or 0) + (request.steps or 0)
  for name, number in pairs(counts) do progress[name] = (progress[name] or 0) + number end
  if not lane.count then progress.total = progress.total - 1 end
  redis.call('HSET', key,
    'l:' .. id, string.format(DONE, lane.turn + 1, request.count, lane.born, now), 'l:' .. taken, '{' .. running,
    'f:' .. position, cjson.encode(fork), 'p:', cjson.encode(progress),
    'steps', string.format('%d', steps), 'updated', string.format('%d', now), unpack(ARGV, Context.PAYLOADS))
  redis.call('HDEL', key, unpack(request.drops))
  redis.call('ZADD', ctx.prefix .. 'live:' .. run, '0', taken)
  redis.call('ZREM', ctx.prefix .. 'live:' .. run, id)
  redis.call('HSET', ctx.prefix .. 'claims:' .. string.match(request.claim, '^%S+'), request.claim, run .. '~' .. taken)
  Counts.observe_steps(ctx, request.ended_steps)
  local answer = string.format(ANSWER, now, steps, cjson.encode(run), taken, running)
  return { answer, '', redis.call('HGET', key, 'b:' .. taken) or '', '' }
end

return Shortcut
