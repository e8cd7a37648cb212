-- A lane is one thread of control: a run's main sequence, or one branch of a fork. Only `Lanes.move` changes its state.
-- Every move raises its turn, and a commit under an older turn changes nothing.
local Backlog = require('backlog')
local Branches = require('branches')
local Context = require('context')
local Counts = require('counts')
local Limiters = require('limiters')
local Offers = require('offers')

local Lanes = { MAIN = '0', OVER = { done = true, deferred = true, failed = true, cancelled = true } }

-- From each state, the states that a lane may move to.
local MOVES = {
  new = 'ready running waiting paused',
  ready = 'ready running offered polled waiting throttled paused done deferred failed cancelled', -- for a message
  running = 'ready running offered polled waiting throttled paused done deferred failed cancelled', -- on a worker
  offered = 'ready offered polled waiting throttled paused done deferred failed cancelled', -- to pollers
  polled = 'ready offered waiting throttled paused done deferred failed cancelled', -- a poller has its step
  waiting = 'ready offered paused failed cancelled', -- for a timer, a fork or a signal
  throttled = 'ready offered polled paused failed cancelled', -- by a limiter
  paused = 'ready offered polled throttled failed cancelled', -- it would go on, if its run were not paused
  done = '',
  deferred = 'ready running paused', -- done, but for a failure that will fail its run later; a retry takes it up
  failed = 'ready running paused',
  cancelled = 'ready running paused',
}
local LATEST = 99999999999999 -- cjson writes a longer number as a float

function Lanes.may_move(from, to)
  return string.find(MOVES[from], to, 1, true) ~= nil
end

-- A branch's lane is "<fork>.<index>", and a fork's position is "<lane>.<node>".
function Lanes.parent_of(id)
  return string.match(id, '^(.+)%.([^.]+)$')
end

function Lanes.create(ctx, run, id)
  redis.call('ZADD', ctx.prefix .. 'live:' .. run, '0', id)
  return { run = run, id = id, target = id, state = 'new', turn = 0, born = ctx.now }
end

-- The lane as it is stored, and whether it is under a fork whose cancellation has yet to reach it. This writes nothing.
function Lanes.read(ctx, run, id)
  local lane = Context.record(ctx, run, 'l:' .. id, 'cuts', 'status')
  if not lane then return nil end
  lane.run, lane.id = run, id
  local cancelled = ctx.hashes[run].fields.cuts
  if cancelled and not Lanes.OVER[lane.state] then
    for fork in string.gmatch(cancelled, '%S+') do
      if string.sub(id, 1, #fork + 1) == fork .. '.' then return lane, true end
    end
  end
  return lane, false
end

-- The lane for a script that is going to change things, which begins with any cancellation that is due to it.
function Lanes.catch_up(ctx, run, id)
  local lane, is_cancelled = Lanes.read(ctx, run, id)
  return is_cancelled and Lanes.move(ctx, lane, 'cancelled') or lane
end

-- Whether whoever had a lane at a turn may still leave something in its run, which a restart or a rerun ends.
function Lanes.is_current(ctx, run, id, turn)
  local fields = Context.read(ctx, run, 'l:' .. id, 'reset:' .. id)
  return fields['l:' .. id] and turn > tonumber(fields['reset:' .. id] or -1)
end

function Lanes.set_timer(ctx, lane)
  if not (lane.has_timer or lane.wake or lane.deadline or lane.attempt_deadline or lane.expires or lane.alerts) then
    return
  end
  local due = lane.alerts and lane.alerts[1].at
  for _, name in ipairs({ 'wake', 'deadline', 'attempt_deadline', 'expires' }) do
    lane[name] = lane[name] and math.min(lane[name], LATEST)
    due = lane[name] and math.min(lane[name], due or LATEST) or due
  end
  lane.has_timer = due and true
  local ref = lane.run .. '~' .. lane.id
  if due then Context.set_timer(ctx, 'timers', due, ref) else redis.call('ZREM', ctx.prefix .. 'timers', ref) end
end

-- Whether something has happened to the lane that is dealt with at once, with no queue and in spite of a pause.
local function has_news(lane)
  return lane.events and lane.events[#lane.events].kind ~= 'retry'
end

function Lanes.is_held(ctx, lane)
  return Context.read(ctx, lane.run, 'status').status == 'PAUSED' and not has_news(lane)
end

-- Has the caller publish a message for the lane, or if that is urgent drive the lane itself.
function Lanes.announce(ctx, lane, is_urgent)
  local send = { run = lane.run, target = lane.target, route = lane.route, label = lane.label }
  send.is_parked = lane.is_parked
  send.is_urgent, send.is_unsized = is_urgent or has_news(lane) or nil, select(2, Backlog.window(ctx, lane.route))
  ctx.reply.sends = Context.append(ctx.reply.sends, send)
end

local function leave_state(ctx, lane, ref, next_state)
  if lane.state == 'ready' then
    Backlog.leave(ctx, lane, ref, Lanes.OVER[next_state])
  elseif lane.state == 'throttled' then
    redis.call('ZREM', Limiters.key(ctx, 'waiting', lane.limiter.name), ref)
  elseif lane.state == 'paused' then
    redis.call('ZREM', ctx.prefix .. 'paused:' .. lane.run, lane.id)
  elseif lane.queue then
    Offers.leave(ctx, lane, ref)
  elseif lane.claim then -- its task may still be running, and its claim stays until that reports or dies
    local others = Context.read(ctx, lane.run, 'x:' .. lane.id)['x:' .. lane.id]
    Context.save(ctx, lane.run, 'x:' .. lane.id, others and others .. '\n' .. lane.claim or lane.claim)
    lane.interrupted = not lane.has_queue_deadline and lane.since or nil
  end
  lane.claim, lane.limiter, lane.wake, lane.attempt_deadline, lane.resends, lane.staged = nil, nil, nil, nil, nil, nil
end

local function make_ready(ctx, lane, ref, is_urgent)
  if not lane.route then -- a branch's first message; a wide fork has one route and label for all
    local fork, index = Lanes.parent_of(lane.id)
    local firsts = Context.record(ctx, lane.run, 'h:' .. fork)
    lane.route, lane.label = unpack(firsts[index + 1] or firsts[1], 1, 2)
  end
  -- A suspect must come by a message, whose claim waits for room on its worker.
  local is_exempt = is_urgent or has_news(lane) or lane.room
  if Backlog.enter(ctx, lane, ref, is_exempt) or ctx.tells_of_parked then Lanes.announce(ctx, lane, is_urgent) end
end

local function finish(ctx, lane)
  if lane.open_steps or not lane.count or lane.state == 'cancelled' then Counts.end_lane(ctx, lane) end
  if lane.granted then Limiters.return_grant(ctx, lane) end
  if lane.permits then Limiters.return_permits(ctx, lane) end
  redis.call('ZREM', ctx.prefix .. 'live:' .. lane.run, lane.id)
  if lane.state ~= 'done' and lane.id ~= Lanes.MAIN then
    redis.call('ZADD', ctx.prefix .. 'stopped:' .. lane.run, 0, string.format('%s!%09d', Lanes.parent_of(lane.id)))
  end
  return {
    run = lane.run, id = lane.id, state = lane.state, turn = lane.turn, count = lane.count,
    born = lane.born, ended = ctx.now, interrupted = lane.interrupted, has_timer = lane.has_timer, offer = lane.offer,
  }
end

-- Moves a lane to a state, with `details` as its fields there, and returns it. One that ends is a new, small table.
-- In a paused run, one that would be ready is paused instead, unless that is urgent. One that has an offer
-- and no event is ready for a poller, and not for a message.
function Lanes.move(ctx, lane, state, details, is_urgent)
  if state == 'ready' and not is_urgent and Lanes.is_held(ctx, lane) then state = 'paused' end
  if state == 'ready' and lane.offer and not lane.events then state = lane.offer.due and 'polled' or 'offered' end
  if not Lanes.may_move(lane.state, state) then error('a lane cannot go from ' .. lane.state .. ' to ' .. state) end
  local ref = lane.run .. '~' .. lane.id
  local was_held_up = lane.is_held_up
  leave_state(ctx, lane, ref, state)
  lane.state, lane.since, lane.turn = state, ctx.now, lane.turn + 1
  if details then
    for name, value in pairs(details) do lane[name] = value end
  end
  if state == 'running' then
    local claims = ctx.prefix .. 'claims:' .. string.match(lane.claim, '^%S+')
    redis.call('HSET', claims, lane.claim, lane.limiter and ref .. '\n' .. lane.limiter.name or ref)
  elseif state == 'ready' then
    make_ready(ctx, lane, ref, is_urgent)
  elseif state == 'throttled' then
    if lane.granted then Limiters.return_grant(ctx, lane) end
    redis.call('ZADD', Limiters.key(ctx, 'waiting', lane.limiter.name), ctx.now, ref)
  elseif state == 'paused' then
    if lane.granted then Limiters.return_grant(ctx, lane) end
    redis.call('ZADD', ctx.prefix .. 'paused:' .. lane.run, ctx.now, lane.id)
  elseif state == 'offered' or state == 'polled' then
    Offers.enter(ctx, lane, ref)
  elseif state ~= 'waiting' then
    lane = finish(ctx, lane)
  end
  local is_held_up = lane.is_parked or state == 'throttled' or state == 'paused' or nil
  if is_held_up ~= was_held_up and lane.id ~= Lanes.MAIN then Branches.hold_up(ctx, lane, is_held_up) end
  Lanes.set_timer(ctx, lane)
  Context.save(ctx, lane.run, 'l:' .. lane.id, lane)
  Context.save(ctx, lane.run, 'updated', ctx.now)
  return lane
end

return Lanes
