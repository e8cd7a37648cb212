-- Counts of the steps that do work: for each run its progress, and for the fleet its metrics. They change in the call
-- that makes them true, so they are exact. A commit brings the counts of its own steps; here are those that it cannot
-- know. A branch stands for one step of its run until it records one of its own.
local Context = require('context')

local Counts = {}

local MOST_NAMES = 1000 -- of tasks and workflows in the metrics, where an item could choose either

-- The milliseconds that a duration's bucket goes up to. store/metrics.py has the same.
local function bucket_of(duration)
  if duration <= 10 then return '10' end -- which spares a quick step the table
  for _, bound in ipairs({ 10, 50, 250, 1000, 5000, 15000, 60000, 300000, 1800000, 3600000, 21600000, 86400000 }) do
    if duration <= bound then return bound end
  end
  return 'inf'
end

local function is_named(ctx, name)
  local names = ctx.prefix .. 'metrics:names'
  if redis.call('SCARD', names) < MOST_NAMES then redis.call('SADD', names, name) end
  return redis.call('SISMEMBER', names, name) == 1
end

-- Counts the end of a 'run' or of some of a 'step'. One that never started has no duration.
function Counts.observe(ctx, kind, name, status, duration, times)
  local key = ctx.prefix .. 'metrics'
  local series = kind .. ' ' .. status .. ' ' .. (duration and bucket_of(duration) or '-') .. ' '
  times = times or 1
  if redis.call('HINCRBY', key, series .. name, times) == times and not is_named(ctx, name) then
    redis.call('HDEL', key, series .. name)
    name = '(other)'
    redis.call('HINCRBY', key, series .. name, times)
  end
  if duration and duration > 0 then redis.call('HINCRBY', key, kind .. ' - sum ' .. name, duration) end
end

-- The steps that a commit has ended, each a task, a status and a duration or -1.
function Counts.observe_steps(ctx, steps)
  for _, step in ipairs(steps) do Counts.observe(ctx, 'step', step[1], step[2], step[3] >= 0 and step[3]) end
end

-- Adds to one count of the run at a position. A run of format 1 has none.
function Counts.add(ctx, run, position, name, number)
  local progress = Context.record(ctx, run, 'p:')
  if not progress then return end
  if position ~= '' then
    progress = Context.record(ctx, run, 'p:' .. position) or {}
    progress.updated = ctx.now
  end
  progress[name] = (progress[name] or 0) + number
  Context.save(ctx, run, 'p:' .. position, progress)
end

-- The same for the run that has the fork at a position.
function Counts.add_around(ctx, run, position, name, number)
  Counts.add(ctx, run, Context.record(ctx, run, 'f:' .. position).in_run or '', name, number)
end

local function first_task(ctx, run, position, index)
  local firsts = Context.record(ctx, run, 'h:' .. position)
  return (firsts[index + 1] or firsts[1])[3]
end

-- A fork is stopped, and will not admit the branches that it has left.
function Counts.cut_short(ctx, run, fork)
  if fork.unreached or fork.next == fork.width then return end
  fork.unreached = fork.width - fork.next
  Context.save(ctx, run, 'f:' .. fork.position, fork)
  Counts.add_around(ctx, run, fork.position, 'cancelled', fork.unreached)
  local task = not fork.limit and first_task(ctx, run, fork.position, 0) -- past a limit, the record has no step either
  if task then Counts.observe(ctx, 'step', task, 'CANCELED', nil, fork.unreached) end
end

-- A retry opens such a fork again.
function Counts.take_up_fork(ctx, run, fork)
  if fork.next < fork.width then Counts.add_around(ctx, run, fork.position, 'cancelled', -fork.unreached) end
  fork.unreached = nil
end

local function count_of(state)
  return state == 'done' and 'completed' or state == 'cancelled' and 'cancelled' or 'failed'
end

-- A lane has ended. Any step that it still has open is cancelled.
function Counts.end_lane(ctx, lane)
  for _, step in ipairs(lane.open_steps or {}) do
    Counts.observe(ctx, 'step', step[1], 'CANCELED')
    Counts.add(ctx, lane.run, step[2], 'cancelled', 1)
  end
  local position, index = string.match(lane.id, '^(.+)%.(%d+)$')
  if not position then return end
  if not lane.count then Counts.add_around(ctx, lane.run, position, count_of(lane.state), 1) end
  if lane.state ~= 'cancelled' then return end
  local task = not (lane.count or lane.ended) and first_task(ctx, lane.run, position, index)
  if task then Counts.observe(ctx, 'step', task, 'CANCELED') end
  Counts.cut_short(ctx, lane.run, Context.record(ctx, lane.run, 'f:' .. position))
end

-- A retry takes up a branch that has recorded no step.
function Counts.take_up_branch(ctx, lane)
  Counts.add_around(ctx, lane.run, string.match(lane.id, '^(.+)%.'), count_of(lane.state), -1)
end

return Counts
