-- A fork's state, and what its parent lane is told of it. Only `Forks.move` changes that state.
local Context = require('context')
local Counts = require('counts')
local Events = require('events')
local Lanes = require('lanes')

local Forks = {}

-- From each state, the states that a fork may move to. A retry opens it again from any.
local MOVES = {
  open = 'open released closed broken', -- its join waits
  released = 'open released closed broken', -- its join may go on, while branches still run
  closed = 'open released', -- every branch has ended, or a race is won, or it was cancelled; it may have failures
  broken = 'open released', -- a branch has failed it
}

function Forks.move(ctx, run, fork, state)
  if not string.find(MOVES[fork.state], state, 1, true) then error(fork.state .. ' fork cannot be ' .. state) end
  fork.state = state
  if Forks.is_over(fork) then
    Counts.cut_short(ctx, run, fork)
  elseif fork.unreached then
    Counts.take_up_fork(ctx, run, fork)
  end
  Context.save(ctx, run, 'f:' .. fork.position, fork)
end

function Forks.is_over(fork)
  return fork.state == 'closed' or fork.state == 'broken'
end

-- Marks a batch of the lanes under the run's cancelled forks. Returns true if any are left.
function Forks.cancel_batch(ctx, run)
  local key, budget = ctx.prefix .. 'run:' .. run, Context.BATCH
  local fields = Context.read(ctx, run, 'cuts')
  local left = fields.cuts or ''
  while left ~= '' and budget > 0 do
    local position, rest = string.match(left, '^(%S+) (.*)$')
    local live = ctx.prefix .. 'live:' .. run
    local ids = redis.call('ZRANGEBYLEX', live, '[' .. position .. '.', '(' .. position .. '/', 'LIMIT', 0, budget)
    for _, id in ipairs(ids) do Lanes.catch_up(ctx, run, id) end
    budget = budget - #ids
    left = budget > 0 and rest or left
  end
  fields.cuts = left ~= '' and left
  if fields.cuts then redis.call('HSET', key, 'cuts', left) else redis.call('HDEL', key, 'cuts') end
  redis.call(fields.cuts and 'SADD' or 'SREM', ctx.prefix .. 'reaping', run)
  return fields.cuts and true or nil
end

-- From this moment no lane under a position, at any depth, can start or record.
function Forks.cancel_under(ctx, run, position)
  local fields = Context.read(ctx, run, 'cuts')
  fields.cuts = (fields.cuts or '') .. position .. ' '
  ctx.reply.has_more = Forks.cancel_batch(ctx, run)
end

-- Ends a fork as closed or broken, and cancels the branches that are still under way.
function Forks.close(ctx, run, fork, state)
  Forks.move(ctx, run, fork, state)
  if fork.active > 0 then Forks.cancel_under(ctx, run, fork.position) end
end

-- This is what makes a JOIN ready: the lane that waits for the fork is sent its next message.
function Forks.wake_parent(ctx, run, fork)
  local parent = Lanes.catch_up(ctx, run, (Lanes.parent_of(fork.position)))
  local is_waiting = parent.state == 'waiting' and parent.awaits == fork.position
  if is_waiting and (Forks.is_over(fork) or not parent.until_closed) then
    Lanes.move(ctx, parent, 'ready', nil, fork.state == 'broken')
  elseif fork.state == 'broken' and not Lanes.OVER[parent.state] then -- it was released early and has gone on
    Events.interrupt(ctx, parent, { kind = 'fork', position = fork.position })
  end
end

-- A step that the fork's join names has ended.
function Forks.arrive(ctx, run, position, name, has_failed)
  local fork = Context.record(ctx, run, 'f:' .. position)
  if fork.state ~= 'open' or not (fork.awaited or fork.arrived) then return end
  if fork.arrived then -- the join decides for itself, so it is woken to look
    fork.arrived = fork.arrived + 1
  else
    fork.awaited[name], fork.awaited_step_failed = nil, fork.awaited_step_failed or has_failed or nil
  end
  Forks.move(ctx, run, fork, fork.awaited and not next(fork.awaited) and 'released' or 'open')
  if fork.arrived or fork.state == 'released' then Forks.wake_parent(ctx, run, fork) end
end

return Forks
