-- A fork admits branches while its policy allows, and counts those that end. `Branches.ended` applies the policy.
--
-- A narrow fork sends a message for every branch that it admits. A wide one admits only as many as its queue has
-- worker slots. A branch passes its slot on when it ends or starts to wait, usually to the next branch in the same
-- call, so the queue holds a bounded number of the fork's messages.
local Context = require('context')
local Events = require('events')
local Forks = require('forks')
local Lanes = require('lanes')

local Branches = {}

local FAILURES_KEPT = 5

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

-- Admits what the fork has room for. With a claim, a wide fork's first branch goes to that claim, and is returned.
function Branches.admit(ctx, run, fork, claim)
  Context.save(ctx, run, 'f:' .. fork.position, fork)
  if fork.state == 'closed' or fork.state == 'broken' then return nil end
  local slots, taken = 0, nil
  for _, count in pairs(fork.slots or { math.huge }) do slots = slots + count end
  for _ = 1, Context.BATCH do
    local has_room = fork.slots_taken < slots and not (fork.limit and fork.active >= fork.limit)
    local lane = has_room and next_branch(ctx, run, fork)
    if not lane then break end
    fork.active = fork.active + 1
    if fork.slots then lane.has_slot, fork.slots_taken = true, fork.slots_taken + 1 end
    if claim and fork.slots and not taken then
      taken = Lanes.move(ctx, lane, 'running', { claim = claim })
    else
      Lanes.move(ctx, lane, 'ready')
    end
  end
  return taken
end

local function opening_state(fork)
  return fork.width == 0 and 'closed' or fork.awaited and not next(fork.awaited) and 'released' or 'open'
end

-- Stores a fork that a commit opens, and admits its first branches.
function Branches.open(ctx, run, fork)
  fork.next, fork.active, fork.slots_taken, fork.done, fork.failed, fork.opened = 0, 0, 0, 0, 0, ctx.now
  Forks.move(ctx, run, fork, opening_state(fork))
  Branches.admit(ctx, run, fork)
end

-- For a retry: the branches that failed or were cancelled are admitted again, before any that never started.
function Branches.reopen(ctx, run, position)
  local fork = Context.record(ctx, run, 'f:' .. position)
  local winner = fork.compete and fork.deciding_branch and Lanes.read(ctx, run, position .. '.' .. fork.deciding_branch)
  if fork.done == fork.width or winner and winner.state == 'done' then return end
  fork.active, fork.slots_taken, fork.failed, fork.retried_up_to = 0, 0, 0, position .. '!'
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

-- Takes back a branch's slot, if it has one, and admits the next.
function Branches.pass_slot(ctx, lane, fork, claim)
  if lane.has_slot then lane.has_slot, fork.slots_taken = nil, fork.slots_taken - 1 end
  return Branches.admit(ctx, lane.run, fork, claim)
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
    return Branches.pass_slot(ctx, lane, fork, claim)
  end
  Forks.close(ctx, lane.run, fork, breaks and 'broken' or 'closed')
  Forks.wake_parent(ctx, lane.run, fork)
end

return Branches
