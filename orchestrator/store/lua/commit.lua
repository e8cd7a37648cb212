-- The one transition. It records what a lane has done, moves the lane, applies its fork's policy, and notes what
-- must be sent next. Payloads: the lane's writes, those of each run that it starts, and an ended run's result.
local Branches, Claims, Context = require('branches'), require('claims'), require('context')
local Deaths, Events, Forks, Lanes = require('deaths'), require('events'), require('forks'), require('lanes')
local Counts, Limiters, Pauses = require('counts'), require('limiters'), require('pauses')
local Runs, Slots, Throttling = require('runs'), require('slots'), require('throttling')
local Backlog, Lists = require('backlog'), require('lists')

local ctx, request = Context.begin()
local run, claim, move, NONE = request.run, request.claim, request.move, {}
ctx.tells_of_parked = not claim
local key, parent = ctx.prefix .. 'run:' .. run, Lanes.parent_of(request.lane)
local fields =
  Context.read(ctx, run, 'l:' .. request.lane, 'cuts', 'steps', 'skips', 'status', 'p:', parent and 'f:' .. parent)
local lane = Lanes.catch_up(ctx, run, request.lane)
if not lane or lane.turn ~= request.turn or lane.claim ~= claim or Lanes.OVER[lane.state] then
  -- If it ended the run and its answer was lost, the caller has yet to be told.
  if move.ending and not lane then Context.require_unpacked(ctx, run) end
  ctx.reply.has_ended = move.ending and lane and Lanes.OVER[lane.state] and lane.turn == request.turn + 1 or nil
  return Claims.refuse(ctx, claim)
end
-- The caller has gone on to new steps without knowing of a pause or a skip, so it begins again and records only
-- its task.
local is_paused = fields.status == 'PAUSED'
if (is_paused or tonumber(fields.skips) ~= request.skips) and request.steps and not request.stops_short then
  ctx.reply.is_paused = true
  return Claims.hand_over(ctx, lane)
end
if request.staged and request.staged ~= lane.staged then return Context.finish(ctx, { type = 'unstaged' }) end
-- A branch has begun something undoable since this lane looked, so it must look again before it ends the run.
local undos_seen = move.ending and move.ending.undos_seen
if undos_seen and undos_seen ~= tonumber(Context.read(ctx, run, 'undos').undos or 0) then
  return Claims.hand_over(ctx, lane)
end

-- Redis undoes nothing, so whatever could stop this script halfway is looked for before its first write.
local state, pair_count, forks = move.outcome or move.type, request.writes or 0, {}
for _, new in ipairs(request.starts or NONE) do pair_count = pair_count + new.writes end
for _, position in ipairs(request.reopens or NONE) do forks[position] = true end
for _, arrival in ipairs(request.arrivals or NONE) do forks[arrival[1]] = true end
assert(#ARGV == Context.PAYLOADS - 1 + 2 * pair_count + (move.ending and 1 or 0), 'not valid: it has other payloads')
assert(Lanes.may_move(lane.state, state), 'not valid: the lane cannot move there')
assert((move.ending ~= nil) == (move.outcome ~= nil and not parent), 'not valid: a run ends with its main lane')
for position in pairs(forks) do assert(Context.record(ctx, run, 'f:' .. position), 'not valid: a fork is missing') end

-- Record what the lane has done.
local lists = {}
for _, variable in ipairs(request.variables or NONE) do
  local list, field, name = unpack(variable)
  if redis.call('HEXISTS', key, field) == 0 then
    lists[list] = Context.append(lists[list] or { redis.call('HGET', key, list) or '' }, name .. '\n')
  end
end
for list, names in pairs(lists) do Context.save(ctx, run, list, table.concat(names)) end
local payload = Context.write_payloads(ctx, key, Context.PAYLOADS, request.writes or 0)
if request.drops then redis.call('HDEL', key, unpack(request.drops)) end
if request.steps then Context.save(ctx, run, 'steps', (fields.steps or 0) + request.steps) end
for _, position in ipairs(request.undos or NONE) do
  Context.save(ctx, run, 'undos', (Context.read(ctx, run, 'undos').undos or 0) + 1)
  Context.save(ctx, run, 'undo#' .. fields.undos, position)
end
for _, name in ipairs(request.children or NONE) do Lists.add_parent(ctx, run, name) end
for _, new in ipairs(request.starts or NONE) do
  Runs.create(ctx, new, payload)
  payload = payload + 2 * new.writes
  if new.handles_failure then Context.save(ctx, run, 'handled', new.label) end
end

-- Count it.
if request.ended_steps then Counts.observe_steps(ctx, request.ended_steps) end
for position, counts in pairs(request.progress or NONE) do
  for name, number in pairs(counts) do Counts.add(ctx, run, position, name, number) end
end
if parent and request.count and not lane.count then Counts.add_around(ctx, run, parent, 'total', -1) end
if request.opens then Counts.add(ctx, run, request.opens.in_run or '', 'total', request.opens.width) end
lane.open_steps = request.open_steps

-- Give up what it had for its last step.
if lane.limiter then Throttling.stop(ctx, lane.limiter.name, claim or run .. '~' .. lane.id) end
if claim and lane.room and not (request.deaths and state == 'running') then
  redis.call('ZREM', Deaths.suspects_key(ctx, claim), claim)
end
if lane.granted and not move.limiter then Limiters.return_grant(ctx, lane) end
if lane.permits then Limiters.return_permits(ctx, lane, request.permits) end
if not move.keeps_events then lane.events, lane.interrupted, lane.ended = nil, nil, nil end
if not request.deaths then lane.alone, lane.room = nil, nil end
lane.claim, lane.count, lane.deaths, lane.deadline = nil, request.count, request.deaths, request.deadline
lane.fetch, lane.awaits, lane.until_closed, lane.offer = move.fetch, move.awaits, move.until_closed, move.offer
lane.signal, lane.awaits_orphan = move.signals and move.signals[1], move.awaits_orphan

-- Change the forks that it opens, cancels or reports to.
for _, position in ipairs(request.reopens or NONE) do Branches.reopen(ctx, run, position) end
for _, position in ipairs(request.cancels or NONE) do
  local fork = Context.record(ctx, run, 'f:' .. position)
  if fork and not Forks.is_over(fork) then Forks.close(ctx, run, fork, 'closed') end
end
for _, arrival in ipairs(request.arrivals or NONE) do Forks.arrive(ctx, run, unpack(arrival)) end
if request.opens then Branches.open(ctx, run, request.opens) end

if is_paused and request.resumes then -- only now, so that no branch that it has cancelled can go on
  is_paused = false
  Runs.set_status(ctx, run, 'RUNNING')
  Pauses.release(ctx, run)
end

-- What it would wait for may have happened already, and a limiter may stand in its way.
local awaited = move.awaits and Context.record(ctx, run, 'f:' .. move.awaits)
if awaited then
  local has_news = awaited.state == 'released' or (awaited.arrived or 0) > (move.seen or 0)
  if Forks.is_over(awaited) or has_news and not move.until_closed then state = 'ready' end
end
if move.awaits_orphan and redis.call('HEXISTS', key, 'x:' .. lane.id) == 0 then state = 'ready' end
for _, signal in ipairs(move.signals or NONE) do
  if redis.call('HEXISTS', key, signal) == 1 then state = 'ready' end
end
if is_paused and state == 'running' then state, move.limiter = 'ready', nil end
local obstacle = request.permits and Throttling.take_permits(ctx, lane, request.permits)
obstacle = obstacle or move.limiter and not Throttling.start(ctx, lane, move.limiter, claim) and move.limiter or nil
state = obstacle and 'throttled' or state

-- Move it.
local queue_deadline = state ~= 'running' and move.queue_deadline
if queue_deadline then lane.deadline = math.min(queue_deadline, lane.deadline or math.huge) end
lane.has_queue_deadline = queue_deadline and true or nil
lane.alerts = request.alerts and Events.alerts_for(lane, request.alerts, state)
Lanes.move(ctx, lane, state, move.target and {
  target = move.target, route = move.route, label = move.label, limiter = obstacle or move.limiter,
  wake = state == 'waiting' and move.wake or nil,
  claim = state == 'running' and claim or nil,
  attempt_deadline = state == 'running' and move.timeout and ctx.now + move.timeout or nil,
})
if state == 'running' then
  return Context.finish(ctx, { type = 'running', turn = lane.turn, steps = tonumber(fields.steps) })
end

if state == 'waiting' and lane.signal and not lane.wake then -- a caller of the API may be waiting for this
  redis.call('PUBLISH', Context.read(ctx, run, 'result').result .. '~waits', '')
end

-- Tell its run or its fork. The claim may go on, to a wide fork's next branch or to a lane from the backlog.
local fork, taken, neighbour = parent and Context.record(ctx, run, 'f:' .. parent), nil, nil
local stays = request.take and not (request.yields or is_paused)
if move.ending then
  Runs.finish(ctx, run, move.ending, ARGV[payload])
elseif move.outcome then
  -- A fork that has had to share messages may do so for its JOIN too.
  local is_last = stays and not fork.is_wide and fork.done + 1 == fork.width
  if is_last and fork.width > Backlog.window(ctx, request.take) then Backlog.hold_back(ctx, request.take) end
  taken = Branches.ended(ctx, lane, fork, move, stays and fork.is_wide and claim)
  local index = stays and not taken and string.match(lane.id, '%d+$') + 1
  neighbour = index and index < fork.next and string.format('%s~%s.%d', run, parent, index)
elseif stays and fork and fork.is_wide and (state == 'waiting' and not request.opens or lane.queue) then
  taken = Branches.admit(ctx, run, fork, claim)
end
taken = taken or request.take and Slots.take(ctx, request.take, claim, request.yields, neighbour)
if taken then return Claims.hand_over(ctx, taken, taken.run == run and Lanes.parent_of(taken.id) == parent) end
if claim then redis.call('HDEL', Claims.key(ctx, claim), claim) end
return Context.finish(ctx, { type = 'finished' })
