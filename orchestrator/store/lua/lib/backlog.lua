-- Where a ready lane waits. A route has no more unclaimed messages than its window, which is about its workers' slots.
-- Any further lane is parked in the route's backlog, until slots.lua takes it out.
--
-- The backlog goes in rounds. The branches of one run get one turn in each. Main lanes share their turns with those
-- that are at the same step of the same workflow, and get a window of them, so a flood of starts delays only its own
-- kind. Whoever has had no turn lately goes first.
local Context = require('context')
local Slots = require('slots')

local Backlog = {}

local ROUND = 1048576

-- What this call knows of a route. Lanes that it parks are written as it ends, since its claim may take one first.
local function line_of(ctx, route)
  local line = ctx.lines and ctx.lines[route]
  if line then return line end
  line = { route = route, ready = ctx.prefix .. 'ready:' .. route, key = ctx.prefix .. 'backlog:' .. route }
  ctx.lines, ctx.settle = ctx.lines or {}, Slots.settle
  ctx.lines[route], ctx.lines[#ctx.lines + 1] = line, line
  return line
end

-- Lua cannot tell which workers a route reaches. Until a caller has said, its window is 1 and its sends ask.
function Backlog.window(ctx, route)
  local line = line_of(ctx, route)
  if not line.window then
    local stored = redis.call('HGET', ctx.prefix .. 'routes', route)
    if not stored then redis.call('HSET', ctx.prefix .. 'routes', route, '{}') end
    local window = stored and tonumber(string.match(stored, '"window":(%d+)'))
    line.window, line.is_unsized = window or 1, not window or nil
  end
  return line.window, line.is_unsized
end

function Backlog.has_room(ctx, route)
  local line = line_of(ctx, route)
  line.sent = line.sent or redis.call('ZCARD', line.ready)
  return line.sent < Backlog.window(ctx, route)
end

-- Has the end of this call fill the route's window.
function Backlog.review(ctx, route)
  line_of(ctx, route).refill = 'now'
end

-- Parks what this call makes ready from here on, for its claim to take. The rest is sent as the call ends.
function Backlog.hold_back(ctx, route)
  line_of(ctx, route).holds_back = true
  Backlog.review(ctx, route)
end

-- Whose turn a lane takes, and how much later their next one is.
local function turn_of(ctx, lane)
  if lane.id ~= '0' then return lane.run, ROUND end
  return '~' .. lane.label, math.ceil(ROUND / Backlog.window(ctx, lane.route))
end

-- Counts a lane that has become ready as sent, and returns true, or else parks it.
function Backlog.enter(ctx, lane, ref, is_exempt)
  local line = line_of(ctx, lane.route)
  if Backlog.has_room(ctx, lane.route) and not line.holds_back or is_exempt then
    line.sent = line.sent + redis.call('ZADD', line.ready, ctx.now, ref)
    return true
  end
  local unwritten = line.unwritten or {}
  lane.is_parked, line.unwritten, unwritten[ref], unwritten[#unwritten + 1] = true, unwritten, lane, ref
  return false
end

-- Not every caller that ends lanes publishes, so the room that those leave is filled by the sweep.
function Backlog.leave(ctx, lane, ref, is_ending)
  local line = line_of(ctx, lane.route)
  if not lane.is_parked then
    local removed = redis.call('ZREM', line.ready, ref)
    line.sent, line.refill = line.sent and line.sent - removed, is_ending and (line.refill or 'later') or 'now'
  elseif line.unwritten and line.unwritten[ref] then
    line.unwritten[ref] = nil
  elseif line.popped ~= ref then
    local owner, step = turn_of(ctx, lane)
    redis.call('ZREM', line.key, ref)
    redis.call('ZADD', ctx.prefix .. 'turns:' .. lane.route, 'XX', 'INCR', -step, owner) -- it has not used its turn
    line.has_shrunk = true
  end
  lane.is_parked, line.popped = nil, nil
end

local function first_turn(line)
  return tonumber(redis.call('ZRANGE', line.key, '0', '0', 'WITHSCORES')[2])
end

local function write(ctx, line)
  local unwritten, turns, lasts, words, first = line.unwritten, ctx.prefix .. 'turns:' .. line.route, {}, {}, nil
  line.unwritten = nil
  for _, ref in ipairs(unwritten) do
    local lane = unwritten[ref]
    if lane then
      first = first or first_turn(line)
      if not first then
        first = 0
        if line.has_shrunk then redis.call('DEL', turns) end
      end
      local owner, step = turn_of(ctx, lane)
      local last = lasts[owner] or tonumber(redis.call('ZSCORE', turns, owner))
      lasts[owner] = last and last + step >= first and last + step or first - 1
      unwritten[ref], line.has_shrunk = nil, nil
      words[#words + 1], words[#words + 2] = string.format('%d', lasts[owner]), ref
    end
  end
  for from = 1, #words, 2000 do redis.call('ZADD', line.key, unpack(words, from, math.min(from + 1999, #words))) end
  for owner, last in pairs(lasts) do redis.call('ZADD', turns, string.format('%d', last), owner) end
end

-- The ref of the lane whose turn it is. The caller must move that lane.
function Backlog.pop(ctx, route)
  local line = line_of(ctx, route)
  if line.unwritten then write(ctx, line) end
  line.popped = redis.call('ZPOPMIN', line.key)[1]
  line.has_shrunk = line.has_shrunk or line.popped ~= nil
  return line.popped
end

-- The ref of the first lane that this call has parked, or else `other` if that is parked.
function Backlog.nearest(ctx, route, other)
  local line = line_of(ctx, route)
  for _, ref in ipairs(line.unwritten or {}) do
    if line.unwritten[ref] then return ref end
  end
  return other and redis.call('ZSCORE', line.key, other) and other
end

-- Whether this call has found the route without a window, and so may have parked lanes that have room.
function Backlog.is_unsized(ctx, route)
  return line_of(ctx, route).is_unsized
end

function Backlog.is_empty(line)
  return not line.unwritten and redis.call('EXISTS', line.key) == 0
end

-- As a call ends.
function Backlog.close(ctx, line)
  if line.unwritten then write(ctx, line) end
  if not (line.refill or line.has_shrunk) then return end
  if not Backlog.is_empty(line) then
    if line.refill then Context.set_timer(ctx, 'timers', ctx.now, '~' .. line.route) end
  elseif line.has_shrunk then
    redis.call('DEL', ctx.prefix .. 'turns:' .. line.route)
  end
end

-- Forgets the turns that no longer count, of which a backlog that never empties would keep one for every run.
function Backlog.trim(ctx, route)
  local first = first_turn(line_of(ctx, route))
  redis.call('ZREMRANGEBYSCORE', ctx.prefix .. 'turns:' .. route, '-inf', first and first - ROUND - 1 or '+inf')
end

return Backlog
