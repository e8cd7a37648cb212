-- The one transition. It records what a lane has done, moves the lane, applies its fork's policy, and notes
-- what must be sent next. Arguments: `call.writes` pairs, each birth's pairs, and an ended run's result.
local run, move = call.run, call.move
local key = run_key(run)
local lane = Lanes.load(run, call.lane)
if not lane or lane.turn ~= call.turn or lane.holder ~= call.holder or OVER[lane.state] then
  return Lanes.refuse()
end

local NONE, LATEST = {}, 99999999999999 -- cjson writes a longer number as a float
move.wake = move.wake and math.min(move.wake, LATEST)
move.deadline = move.deadline and math.min(move.deadline, LATEST)
move.queue_deadline = move.queue_deadline and math.min(move.queue_deadline, LATEST)

reply.steps = redis.call('HINCRBY', key, 'steps', call.steps or 0)
raise_format()
for _, variable in ipairs(call.variables or NONE) do
  local list, field, name = unpack(variable)
  if redis.call('HEXISTS', key, field) == 0 then
    redis.call('HSET', key, list, (redis.call('HGET', key, list) or '') .. name .. '\n')
  end
end
local argument = write_pairs(key, 2, call.writes or 0)
if call.drops then redis.call('HDEL', key, unpack(call.drops)) end
for _, birth in ipairs(call.births or NONE) do
  Runs.create(birth, argument)
  argument = argument + 2 * birth.writes
end

if lane.holder then
  redis.call('HDEL', claims_key(lane.holder), lane.holder)
  if lane.gate then Gates.leave(lane.gate.name, lane.holder) end
  lane.holder = nil
end
Lanes.detach(lane)
lane.events, lane.interrupted, lane.ended, lane.gate = nil, nil, nil, nil
lane.count, lane.deaths, lane.deadline, lane.fetch = move.count, move.deaths, move.deadline, move.fetch
lane.awaits, lane.drains, lane.signal = move.awaits, move.drains, move.signal
lane.at, lane.route, lane.label = move.at or lane.at, move.route or lane.route, move.label or lane.label
if not move.gate then Gates.forfeit(lane) end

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
  local is_released = fork and (fork.closed or fork.released and not move.drains)
  if is_released or (move.signal and redis.call('HEXISTS', key, move.signal) == 1) then state = 'ready' end
end

if state == 'running' and move.gate and not Gates.pass(lane, move.gate) then state = 'held' end
if state ~= 'running' and move.queue_deadline then
  lane.deadline = math.min(lane.deadline or math.huge, move.queue_deadline)
end

if state == 'running' then
  lane.cutoff = move.timeout and now + move.timeout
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
