-- A run's birth, its end and its deletion.

-- The sweep deletes an expired run without blocking Redis. Its keys expire by themselves this much later.
local BACKSTOP_MS = 60000

local function own_keys(run)
  return { run_key(run), prefix .. 'live:' .. run, prefix .. 'stopped:' .. run }
end

local function set_status(run, status)
  local known = redis.call('HMGET', run_key(run), 'status', 'born')
  if known[1] then redis.call('ZREM', prefix .. 'runs:status:' .. known[1], run) end
  redis.call('HSET', run_key(run), 'status', status)
  redis.call('ZADD', prefix .. 'runs:status:' .. status, known[2], run)
end

-- Records a run, unless its id is taken, and returns whether it has. Its fields are the pairs from ARGV[first].
function Runs.create(birth, first)
  local key = run_key(birth.run)
  if redis.call('EXISTS', key) == 1 then return end
  -- A full Redis refuses only a script's first write, so that write must be one that needs memory.
  redis.call('HSET', key, 'born', now, 'fingerprint', birth.fingerprint, 'result', birth.result_key, 'format', FORMAT)
  raise_format()
  write_pairs(key, first, birth.writes)
  redis.call('DEL', birth.result_key)
  redis.call('ZREM', prefix .. 'expiring', birth.run)
  set_status(birth.run, 'RUNNING')
  redis.call('ZADD', prefix .. 'runs', now, birth.run)
  redis.call('HSET', prefix .. 'run-names', birth.run, cjson.encode(birth.names))
  for _, name in ipairs(birth.names) do redis.call('ZADD', prefix .. 'runs:name:' .. name, now, birth.run) end
  local lane = Lanes.new(birth.run, '0')
  lane.route, lane.label = birth.route, birth.label
  lane.deadline, lane.expires = clamped(birth.deadline), clamped(birth.expires)
  Lanes.set_alerts(lane, birth.alerts)
  if birth.wake then
    lane.state, lane.wake = 'waiting', clamped(birth.wake)
    Lanes.set_alarm(lane)
    Lanes.save(lane)
  else
    Lanes.make_ready(lane)
  end
  return true
end

-- `result` is what Celery's own backend would store for a task, so that any AsyncResult can wait for a run.
function Runs.finish(run, ending, result)
  set_status(run, ending.status)
  local result_key = redis.call('HGET', run_key(run), 'result')
  redis.call('SET', result_key, result, 'PX', ending.retention + BACKSTOP_MS)
  redis.call('PUBLISH', result_key, result)
  for _, key in ipairs(own_keys(run)) do redis.call('PEXPIRE', key, ending.retention + BACKSTOP_MS) end
  redis.call('ZADD', prefix .. 'expiring', now + ending.retention, run)
end

function Runs.reopen(run)
  set_status(run, 'RUNNING')
  redis.call('UNLINK', redis.call('HGET', run_key(run), 'result'))
  for _, key in ipairs(own_keys(run)) do redis.call('PERSIST', key) end
  redis.call('ZREM', prefix .. 'expiring', run)
end

function Runs.delete(run)
  local result_key = redis.call('HGET', run_key(run), 'result')
  redis.call('UNLINK', result_key or run_key(run), unpack(own_keys(run)))
  for _, name in ipairs(cjson.decode(redis.call('HGET', prefix .. 'run-names', run) or '[]')) do
    redis.call('ZREM', prefix .. 'runs:name:' .. name, run)
  end
  redis.call('HDEL', prefix .. 'run-names', run)
  local lists = { 'runs', 'expiring' }
  for status in string.gmatch('COMPLETED FAILED TIMED_OUT TERMINATED', '%S+') do append(lists, 'runs:status:' .. status) end
  for _, list in ipairs(lists) do redis.call('ZREM', prefix .. list, run) end
end
