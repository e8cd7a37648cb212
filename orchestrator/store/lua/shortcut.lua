-- The commonest commit, at a third of commit.lua's cost: a wide fork's branch has done its one step on its claim alone,
-- nothing else is going on, and the claim takes the next branch. Otherwise this writes nothing and answers nil.
-- It loads no module, which would cost as much as all of this. engine/execution/shortcut.py is its one caller.
local prefix, call = KEYS[1], redis.call
local run, position, id, claim, in_run, task, bucket, duration = unpack(cjson.decode(ARGV[1]))
local key, metrics, series = prefix .. 'run:' .. run, prefix .. 'metrics', 'step COMPLETED ' .. bucket .. ' ' .. task

local lane, fork, progress, steps, status, cuts, skips =
  unpack(call('HMGET', key, 'l:' .. id, 'f:' .. position, 'p:' .. in_run, 'steps', 'status', 'cuts', 'skips'))
if not (lane and fork and progress) or status ~= 'RUNNING' or cuts or skips then return nil end
if call('GET', prefix .. 'format') ~= '2' or call('HEXISTS', metrics, series) == 0 then return nil end
lane, fork, progress = cjson.decode(lane), cjson.decode(fork), cjson.decode(progress)
if lane.turn ~= 1 or lane.claim ~= claim or lane.is_held_up then return nil end

if not fork.is_wide or fork.state ~= 'open' or fork.next == fork.width or fork.compete or fork.retried_up_to then
  return nil
end

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000) + ARGV[2]
local taken, time = string.format('%s.%d', position, fork.next), string.format('%d', now)
fork.next, fork.done, steps = fork.next + 1, fork.done + 1, steps + 1
progress.completed, progress.updated = (progress.completed or 0) + 1, in_run ~= '' and now or nil
call('HSET', key,
  'l:' .. id, string.format('{"state":"done","turn":2,"count":1,"born":%d,"ended":%s}', lane.born, time),
  'l:' .. taken, '{"target":"' .. taken .. '","state":"running","turn":1,"born":' .. time .. ',"since":' .. time
    .. ',"claim":' .. cjson.encode(claim) .. '}',
  'f:' .. position, cjson.encode(fork), 'p:' .. in_run, cjson.encode(progress),
  'steps', string.format('%d', steps), 'updated', time, unpack(ARGV, 3))
call('HDEL', key, 'b:' .. id)
call('ZADD', prefix .. 'live:' .. run, '0', taken)
call('ZREM', prefix .. 'live:' .. run, id)
call('HSET', prefix .. 'claims:' .. string.match(claim, '^%S+'), claim, run .. '~' .. taken)
call('HINCRBY', metrics, series, '1')
if duration > 0 then call('HINCRBY', metrics, 'step - sum ' .. task, duration) end
return { now, steps, taken, call('HGET', key, 'b:' .. taken) or '' }
