-- Puts a draft in the place of a run that has ended, and retries it. Payloads: each field that the draft's writer saw
-- and that may change after the end, with its value.
local Context, Events, Lanes, Runs = require('context'), require('events'), require('lanes'), require('runs')

local ctx, request = Context.begin()
local run, prefix = request.run, ctx.prefix
local key, stopped, draft = prefix .. 'run:' .. run, prefix .. 'stopped:' .. run, prefix .. 'draft:' .. request.id
Context.require_unpacked(ctx, run)
local old = Context.read(ctx, run, 'request', 'status', 'born', 'result', 'fingerprint', 'format')
if old.request == request.id then return Context.finish(ctx, 'done') end -- its first answer was lost
local main = Lanes.read(ctx, run, Lanes.MAIN)
if not main or main.turn ~= request.turn or main.ended ~= request.ended then return Context.finish(ctx, 'overtaken') end
for index = Context.PAYLOADS, #ARGV, 2 do
  if redis.call('HGET', key, ARGV[index]) ~= ARGV[index + 1] then return Context.finish(ctx, 'stale') end
end
if redis.call('HLEN', draft) ~= request.fields or redis.call('ZCARD', draft .. ':stopped') ~= request.stopped then
  return Context.finish(ctx, 'stale')
end

local born, format = request.is_new and ctx.now or old.born, request.is_new and Context.FORMAT or old.format
redis.call('HSET', draft, 'request', request.id, 'status', old.status, 'born', born, 'result', old.result,
  'fingerprint', old.fingerprint)
if format then redis.call('HSET', draft, 'format', format) end
redis.call('UNLINK', key, stopped) -- since a rename would free them while everybody waits
for from, to in pairs({ [draft] = key, [draft .. ':stopped'] = request.stopped > 0 and stopped or nil }) do
  redis.call('RENAME', from, to)
  redis.call('PERSIST', to)
end
ctx.hashes[run] = nil

for _, name in ipairs(cjson.decode(redis.call('HGET', prefix .. 'run-names', run) or '[]')) do
  redis.call('ZREM', prefix .. 'runs:name:' .. name, run)
end
redis.call('HSET', prefix .. 'run-names', run, cjson.encode(request.names))
for _, name in ipairs(request.names) do redis.call('ZADD', prefix .. 'runs:name:' .. name, born, run) end
redis.call('ZADD', prefix .. 'runs', born, run)
Runs.reopen(ctx, run)
Lanes.move(ctx, Events.retry(ctx, run, Lanes.MAIN), 'ready', { route = request.route, label = request.label })
return Context.finish(ctx, 'done')
