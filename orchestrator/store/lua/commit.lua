-- The one transition. It records what a lane has done, moves the lane, applies its fork's policy, and notes
-- what must be sent next. Arguments: `call.writes` pairs, each birth's pairs, and an ended run's result.
local run, move = call.run, call.move
local key = run_key(run)
local lane = Lanes.load(run, call.lane)
if not lane or lane.turn ~= call.turn or lane.holder ~= call.holder or OVER[lane.state] then
  return Lanes.refuse()
end

if call.staged and call.staged ~= lane.staged then
  reply.must_stage = true
  return answer()
end

local NONE = {}

-- Redis undoes nothing, so whatever could stop this script halfway is looked for before its first write.
local function find_flaw()
  local pair_count, forks = call.writes or 0, { unpack(call.reopens or NONE) }
  for _, birth in ipairs(call.births or NONE) do pair_count = pair_count + birth.writes end
  if #ARGV ~= PAYLOADS - 1 + 2 * pair_count + (call.ending and 1 or 0) then return 'it has the wrong payloads' end
  if not OVER[move.state] and move.state ~= 'ready' and move.state ~= 'running' and move.state ~= 'waiting' then
    return 'it has no state to move to'
  end
  if (call.ending ~= nil) ~= (lane.id == '0' and OVER[move.state] ~= nil) then
    return 'a run and its main lane must end together'
  end
  for _, arrival in ipairs(call.arrivals or NONE) do append(forks, arrival[1]) end
  for _, place in ipairs(forks) do
    if redis.call('HEXISTS', key, 'f:' .. place) == 0 then return 'there is no fork at ' .. place end
  end
end

local flaw = find_flaw()
if flaw then return redis.error_reply('ERR the commit is not valid: ' .. flaw) end
move.wake, move.deadline, move.queue_deadline = clamped(move.wake), clamped(move.deadline), clamped(move.queue_deadline)

reply.steps = redis.call('HINCRBY', key, 'steps', call.steps or 0)
raise_format()
for _, variable in ipairs(call.variables or NONE) do
  local list, field, name = unpack(variable)
  if redis.call('HEXISTS', key, field) == 0 then
    redis.call('HSET', key, list, (redis.call('HGET', key, list) or '') .. name .. '\n')
  end
end
local argument = write_pairs(key, PAYLOADS, call.writes or 0)
if call.drops then redis.call('HDEL', key, unpack(call.drops)) end
for _, birth in ipairs(call.births or NONE) do
  Runs.create(birth, argument)
  argument = argument + 2 * birth.writes
  if birth.handles_failure then redis.call('HSET', key, 'handled', birth.label) end
end

if lane.holder then
  redis.call('HDEL', claims_key(lane.holder), lane.holder)
  if lane.gate then Gates.leave(lane.gate.name, lane.holder) end
  if lane.room and not (move.deaths and move.state == 'running') then Deaths.clear(lane.holder) end
  lane.holder = nil
end
Lanes.detach(lane)
if not move.keeps_events then lane.events, lane.interrupted, lane.ended = nil, nil, nil end
if not move.deaths then lane.alone, lane.room = nil, nil end
lane.gate = nil
lane.count, lane.deaths, lane.deadline, lane.fetch = move.count, move.deaths, move.deadline, move.fetch
lane.awaits, lane.drains, lane.signal = move.awaits, move.drains, move.signals and move.signals[1]
lane.at, lane.route, lane.label = move.at or lane.at, move.route or lane.route, move.label or lane.label
if not move.gate then Gates.forfeit(lane) end
Gates.keep_permits(lane, move.permits)

for _, place in ipairs(call.reopens or NONE) do Forks.reopen(run, place) end
for _, place in ipairs(call.cuts or NONE) do
  local fork = Forks.load(run, place)
  if fork and not fork.closed then Forks.cut(run, fork) end
end
for _, arrival in ipairs(call.arrivals or NONE) do Forks.arrive(run, unpack(arrival)) end
if call.opens then Forks.open(run, call.opens) end

local state, taken = move.state, nil
if state == 'waiting' then
  local fork = move.awaits and Forks.load(run, move.awaits)
  local has_news = fork and (fork.released or (fork.arrived or 0) > (move.seen or 0))
  if fork and (fork.closed or has_news and not move.drains) then state = 'ready' end
  for _, signal in ipairs(move.signals or NONE) do
    if redis.call('HEXISTS', key, signal) == 1 then state = 'ready' end
  end
end

if move.permits and not Gates.take_permits(lane, move.permits) then state = 'held' end
if state == 'running' and move.gate and not Gates.pass(lane, move.gate) then state = 'held' end
if state ~= 'running' and move.queue_deadline then
  lane.deadline = math.min(lane.deadline or math.huge, move.queue_deadline)
end
if move.alerts or lane.alerts then Lanes.set_alerts(lane, move.alerts, state) end

if state == 'running' then
  lane.cutoff = move.timeout and clamped(now + move.timeout)
  Lanes.set_alarm(lane)
  Lanes.hold(lane, move.gate and move.gate.name)
  reply.turn = lane.turn
elseif state == 'held' then
  Lanes.set_alarm(lane)
  Lanes.save(lane)
elseif state == 'ready' then
  Lanes.make_ready(lane)
  if lane.ticket then Forks.pass_ticket(lane, Forks.load(run, parent_of(lane.id)), true) end
elseif state == 'waiting' then
  if lane.ticket then taken = Forks.pass_ticket(lane, Forks.load(run, parent_of(lane.id))) end
  lane.state, lane.since, lane.wake = 'waiting', now, move.wake
  Lanes.set_alarm(lane)
  Lanes.save(lane)
else
  Lanes.finish(lane, state)
  if call.ending then Runs.finish(run, call.ending, ARGV[argument]) else taken = Forks.branch_ended(lane, move) end
end

return taken and Lanes.hand_over(taken) or answer()
