-- A fork admits branches while its policy allows, and counts those that end. `Branches.ended` applies the policy.
--
-- A narrow fork admits every branch that it may. A wide one stops while a window's worth of its branches are held up:
-- in a backlog, by a limiter or by a pause. Those keep its place in line, and as each moves on it admits another.
local Backlog = require('backlog')
local Context = require('context')
local Events = require('events')
local Forks = require('forks')
local Lanes = require('lanes')
local Slots = require('slots')

local Branches = {}

local FAILURES_KEPT = 5
local room = Context.BATCH -- in this call

local function next_branch(ctx, run, fork)
  if fork.retried_up_to then
    local stopped, last = ctx.prefix .. 'stopped:' .. run, '(' .. fork.position .. '"'
    local member = redis.call('ZRANGEBYLEX', stopped, '(' .. fork.retried_up_to, last, 'LIMIT', 0, 1)[1]
    fork.retried_up_to = member
    if member then
      redis.call('ZREM', stopped, member)
      return Events.retry(ctx, run, fork.position .. '.' .. tonumber(string.match(member, '%d+$')))
    end
  end
  if fork.next < fork.width then
    fork.next = fork.next + 1
    return Lanes.create(ctx, run, fork.position .. '.' .. (fork.next - 1))
  end
end

local function admit_one(ctx, run, fork)
  if fork.state == 'closed' or fork.state == 'broken' or fork.limit and fork.active >= fork.limit then return nil end
  local lane = next_branch(ctx, run, fork)
  if lane then fork.active = fork.active + 1 end
  return lane
end

local function is_full(ctx, run, fork)
  if fork.held_up == 0 or not (fork.next < fork.width or fork.retried_up_to) then return false end
  return fork.held_up >= Backlog.window(ctx, Context.record(ctx, run, 'h:' .. fork.position)[1][1])
end

-- Admits what the fork has room for. A claim takes just one branch in place of its last, and that is returned.
function Branches.admit(ctx, run, fork, claim)
  Context.save(ctx, run, 'f:' .. fork.position, fork)
  local lane = claim and admit_one(ctx, run, fork)
  if lane then return Lanes.move(ctx, lane, 'running', { claim = claim }) end
  repeat -- the wide forks of one call share a batch, and past that admit one branch each
    lane = not is_full(ctx, run, fork) and admit_one(ctx, run, fork)
    if not lane then return nil end
    Lanes.move(ctx, lane, 'ready')
    room = room - 1
  until room <= 0 and fork.is_wide
  if not lane.is_held_up then Branches.hold_up(ctx, lane, true) end -- so that its claim goes on from here
end

-- A branch has come to be held up, or is so no longer.
function Branches.hold_up(ctx, lane, is_held_up)
  local field = 'f:' .. Lanes.parent_of(lane.id)
  local fork = Context.record(ctx, lane.run, field)
  if not (fork and fork.is_wide) then return end
  lane.is_held_up, fork.held_up = is_held_up, fork.held_up + (is_held_up and 1 or -1)
  Context.save(ctx, lane.run, field, fork)
  if not is_held_up then ctx.moved_on, ctx.settle = Context.append(ctx.moved_on, lane), Slots.settle end
end

-- Such a branch has moved on. If it has been cancelled, so has its fork, though that may not say so.
function Branches.admit_after(ctx, lane)
  if Lanes.OVER[Lanes.catch_up(ctx, lane.run, lane.id).state] then return end
  Branches.admit(ctx, lane.run, Context.record(ctx, lane.run, 'f:' .. Lanes.parent_of(lane.id)))
end

local function opening_state(fork)
  return fork.width == 0 and 'closed' or fork.awaited and not next(fork.awaited) and 'released' or 'open'
end

-- Stores a fork that a commit opens, and admits its first branches.
function Branches.open(ctx, run, fork)
  fork.next, fork.active, fork.held_up, fork.done, fork.failed, fork.opened = 0, 0, 0, 0, 0, ctx.now
  Forks.move(ctx, run, fork, opening_state(fork))
  Branches.admit(ctx, run, fork)
end

-- For a retry: the branches that failed or were cancelled are admitted again, before any that never started.
function Branches.reopen(ctx, run, position)
  local fork = Context.record(ctx, run, 'f:' .. position)
  local winner = fork.compete and fork.deciding_branch and Lanes.read(ctx, run, position .. '.' .. fork.deciding_branch)
  if fork.done == fork.width or winner and winner.state == 'done' then return end
  fork.active, fork.held_up, fork.failed, fork.retried_up_to = 0, 0, 0, position .. '!'
  -- A deferred failure's step runs again at the end of its branch, so a join that names one now waits for the branches.
  if fork.awaited_step_failed then fork.awaited = nil end
  if winner and winner.state == 'deferred' then -- the race is decided, so the losers stay cancelled
    redis.call('ZREM', ctx.prefix .. 'stopped:' .. run, string.format('%s!%09d', position, fork.deciding_branch))
    fork.active, fork.next, fork.retried_up_to = 1, fork.width, nil
    Lanes.move(ctx, Events.retry(ctx, run, winner.id), 'ready')
  end
  fork.failures, fork.deferred, fork.deciding_branch, fork.retried = nil, nil, nil, fork.retried or 0
  Forks.move(ctx, run, fork, opening_state(fork))
  Branches.admit(ctx, run, fork)
end

-- Counts and lists a branch that is done although something in it had failed.
local function note(ctx, run, fork, outcome, index)
  fork[outcome] = (fork[outcome] or 0) + 1
  Context.save(ctx, run, 'y:' .. fork.position .. ':' .. outcome .. fork[outcome], index)
end

-- Applies the fork's policy to a branch that has ended. Returns the branch that the claim takes next, if any.
function Branches.ended(ctx, lane, fork, move, claim)
  local index, outcome = tonumber(string.match(lane.id, '%d+$')), move.outcome
  fork.active, fork.had_optional_failure = fork.active - 1, fork.had_optional_failure or move.had_optional_failure
  if outcome == 'done' then
    fork.done = fork.done + 1
    if move.had_optional_failure then note(ctx, lane.run, fork, 'tolerated', index) end
    local had_failed = fork.retried and redis.call('HEXISTS', ctx.prefix .. 'run:' .. lane.run, 'e:' .. lane.id) == 1
    if had_failed then note(ctx, lane.run, fork, 'retried', index) end
  else
    fork.failed = fork.failed + 1
    if outcome == 'deferred' then fork.deferred = (fork.deferred or 0) + 1 end
    if fork.failed <= FAILURES_KEPT then fork.failures = Context.append(fork.failures, index) end
  end
  local breaks = outcome == 'failed' and (move.is_fatal or fork.fail_fast or fork.compete)
  if not breaks and fork.max_failures and fork.failed > fork.max_failures then
    breaks = true -- and no one branch is to blame
  elseif breaks or fork.compete then
    fork.deciding_branch = index
  elseif fork.done + fork.failed < fork.width then
    return Branches.admit(ctx, lane.run, fork, claim)
  end
  Forks.close(ctx, lane.run, fork, breaks and 'broken' or 'closed')
  Forks.wake_parent(ctx, lane.run, fork)
end

return Branches
