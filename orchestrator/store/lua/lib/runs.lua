-- A run's start, its end and its deletion.
local Context = require('context')
local Counts = require('counts')
local Events = require('events')
local Lanes = require('lanes')

local Runs = {}

-- The sweep deletes an expired run without blocking Redis. Its keys expire by themselves this much later.
local BACKSTOP_MS = 60000

local function keys_of(ctx, run)
  return { ctx.prefix .. 'run:' .. run, ctx.prefix .. 'live:' .. run, ctx.prefix .. 'stopped:' .. run }
end

-- Returns the key of the run's result.
function Runs.set_status(ctx, run, status)
  local known = Context.read(ctx, run, 'status', 'born', 'result')
  if known.status then redis.call('ZREM', ctx.prefix .. 'runs:status:' .. known.status, run) end
  redis.call('ZADD', ctx.prefix .. 'runs:status:' .. status, known.born, run)
  Context.save(ctx, run, 'status', status)
  Context.save(ctx, run, 'updated', ctx.now)
  return known.result
end

-- Records a run, unless its id is taken, and returns whether it has. Its fields are the pairs from ARGV[first].
function Runs.create(ctx, new, first)
  local run, key = new.run, ctx.prefix .. 'run:' .. new.run
  if redis.call('EXISTS', key, ctx.prefix .. 'deleted:' .. run) > 0 then return false end
  -- A full Redis refuses only a script's first write, so that write must be one that needs memory.
  redis.call('HSET', key, 'born', ctx.now, 'fingerprint', new.fingerprint, 'result', new.result_key)
  Context.save(ctx, run, 'format', Context.FORMAT)
  Context.save(ctx, run, 'p:', '{}')
  Context.write_payloads(ctx, key, first, new.writes)
  redis.call('DEL', Runs.set_status(ctx, run, 'RUNNING'))
  redis.call('ZREM', ctx.prefix .. 'expiring', run)
  redis.call('ZADD', ctx.prefix .. 'runs', ctx.now, run)
  redis.call('HSET', ctx.prefix .. 'run-names', run, cjson.encode(new.names))
  for _, name in ipairs(new.names) do redis.call('ZADD', ctx.prefix .. 'runs:name:' .. name, ctx.now, run) end
  local lane = Lanes.create(ctx, run, Lanes.MAIN)
  lane.route, lane.label, lane.deadline, lane.expires = new.route, new.label, new.deadline, new.expires
  lane.alerts = new.alerts and Events.alerts_for(lane, new.alerts)
  Lanes.move(ctx, lane, new.wake and 'waiting' or 'ready', { wake = new.wake })
  return true
end

-- `result` is what Celery's own backend would store for a task, so that any AsyncResult can wait for a run.
function Runs.finish(ctx, run, ending, result)
  local result_key, lifetime = Runs.set_status(ctx, run, ending.status), ending.retention + BACKSTOP_MS
  redis.call('SET', result_key, result, 'PX', lifetime)
  redis.call('PUBLISH', result_key, result)
  for _, key in ipairs(keys_of(ctx, run)) do redis.call('PEXPIRE', key, lifetime) end
  redis.call('ZADD', ctx.prefix .. 'expiring', ctx.now + ending.retention, run)
  Counts.observe(ctx, 'run', ending.workflow, ending.status, ctx.now - Context.read(ctx, run, 'born').born)
  ctx.reply.has_ended = true
end

function Runs.reopen(ctx, run)
  redis.call('UNLINK', Runs.set_status(ctx, run, 'RUNNING'))
  for _, key in ipairs(keys_of(ctx, run)) do redis.call('PERSIST', key) end
  redis.call('ZREM', ctx.prefix .. 'expiring', run)
end

function Runs.delete(ctx, run)
  redis.call('UNLINK', unpack(Context.append(keys_of(ctx, run), Context.read(ctx, run, 'result').result or nil)))
  redis.call('UNLINK', ctx.prefix .. 'paused:' .. run)
  ctx.hashes[run] = nil -- or what this call has saved would make the hash again
  for _, name in ipairs(cjson.decode(redis.call('HGET', ctx.prefix .. 'run-names', run) or '[]')) do
    redis.call('ZREM', ctx.prefix .. 'runs:name:' .. name, run)
  end
  redis.call('HDEL', ctx.prefix .. 'run-names', run)
  for list in string.gmatch('runs expiring COMPLETED FAILED TIMED_OUT TERMINATED', '%S+') do
    redis.call('ZREM', ctx.prefix .. (string.find(list, '%u') and 'runs:status:' or '') .. list, run)
  end
end

return Runs
