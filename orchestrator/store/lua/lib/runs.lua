-- A run's start, its end and its deletion. store/retention.py has what happens between the last two.
local Context = require('context')
local Counts = require('counts')
local Events = require('events')
local Lanes = require('lanes')

local Runs = {}

local PACKED_AFTER_MS = 2000 -- by when whoever waits for it has read its output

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
  redis.call('ZADD', ctx.prefix .. 'runs', ctx.now, run)
  redis.call('HSET', ctx.prefix .. 'run-names', run, cjson.encode(new.names))
  for _, name in ipairs(new.names) do redis.call('ZADD', ctx.prefix .. 'runs:name:' .. name, ctx.now, run) end
  local lane = Lanes.create(ctx, run, Lanes.MAIN)
  lane.route, lane.label, lane.deadline, lane.expires = new.route, new.label, new.deadline, new.expires
  lane.alerts = new.alerts and Events.alerts_for(lane, new.alerts)
  Lanes.move(ctx, lane, new.wake and 'waiting' or 'ready', { wake = new.wake })
  return true
end

local function keep(ctx, run, ended)
  redis.call('ZADD', ctx.prefix .. 'ended', ended, run)
  redis.call('ZADD', ctx.prefix .. 'packing', ended + PACKED_AFTER_MS, run)
end

-- `result` is what Celery's own backend would store for a task, so that any AsyncResult can wait for a run.
function Runs.finish(ctx, run, ending, result)
  local result_key = Runs.set_status(ctx, run, ending.status)
  redis.call('SET', result_key, result)
  redis.call('PUBLISH', result_key, result)
  keep(ctx, run, ctx.now)
  Counts.observe(ctx, 'run', ending.workflow, ending.status, ctx.now - Context.read(ctx, run, 'born').born)
  ctx.reply.has_ended = true
end

-- The keys of a run that had ended in format 1 would expire by themselves.
local function persist(ctx, run)
  for _, key in ipairs(Context.append(keys_of(ctx, run), Context.read(ctx, run, 'result').result or nil)) do
    redis.call('PERSIST', key)
  end
  redis.call('ZREM', ctx.prefix .. 'expiring', run)
end

function Runs.adopt(ctx, run, ended)
  persist(ctx, run)
  keep(ctx, run, ended)
end

function Runs.reopen(ctx, run)
  Context.require_unpacked(ctx, run)
  redis.call('UNLINK', Runs.set_status(ctx, run, 'RUNNING'))
  persist(ctx, run)
  redis.call('ZREM', ctx.prefix .. 'ended', run)
  redis.call('ZREM', ctx.prefix .. 'packing', run)
end

-- The key of a run's result, the names that it is listed under, and the key of any pages; see format/pack.py.
local function belongings(ctx, run)
  local known = Context.read(ctx, run, 'result', 'pack')
  if not known.pack then
    return known.result, cjson.decode(redis.call('HGET', ctx.prefix .. 'run-names', run) or '[]')
  end
  local result_prefix, names, pages = unpack(cjson.decode(string.match(known.pack, '^[^\n]*')))
  return result_prefix .. run, names, ctx.prefix .. 'pages:' .. run .. '~' .. pages
end

-- For a run whose fields are all plain again.
function Runs.drop_pack(ctx, run)
  local key, result_key, names, pages = ctx.prefix .. 'run:' .. run, belongings(ctx, run)
  redis.call('HSET', key, 'result', result_key)
  redis.call('HSET', ctx.prefix .. 'run-names', run, cjson.encode(names))
  redis.call('HDEL', key, 'pack')
  redis.call('UNLINK', pages)
end

-- It stays in `ended`, for whatever keeps its id used.
function Runs.delete(ctx, run)
  local result_key, names, pages = belongings(ctx, run)
  local keys = Context.append(keys_of(ctx, run), ctx.prefix .. 'paused:' .. run)
  redis.call('UNLINK', unpack(Context.append(Context.append(keys, result_key or nil), pages)))
  ctx.hashes[run] = nil -- or what this call has saved would make the hash again
  for _, name in ipairs(names) do redis.call('ZREM', ctx.prefix .. 'runs:name:' .. name, run) end
  redis.call('HDEL', ctx.prefix .. 'run-names', run)
  for list in string.gmatch('runs expiring packing COMPLETED FAILED TIMED_OUT TERMINATED', '%S+') do
    redis.call('ZREM', ctx.prefix .. (string.find(list, '%u') and 'runs:status:' or '') .. list, run)
  end
end

-- The end of its retention. Its id has a live run only if Redis had lost the one that ended.
function Runs.expire(ctx, run)
  local status = Context.read(ctx, run, 'status', 'result', 'pack').status
  if status ~= 'RUNNING' and status ~= 'PAUSED' then Runs.delete(ctx, run) end
  redis.call('UNLINK', ctx.prefix .. 'deleted:' .. run)
end

return Runs
