-- The commonest commit, at a third of commit.lua's cost: a wide fork's branch has done its one step on its claim alone,
-- nothing else is going on, and the claim takes the next branch. Otherwise this changes nothing and answers nil.
-- It loads no module, which would cost as much as all of this, and takes the time from its caller. It leaves a newer
-- stored format to be noticed by the commit that ends the caller's slice.
local prefix, call, format = KEYS[1], redis.call, string.format
local run, position, id, claim, in_run, series, now, task, duration = unpack(cjson.decode(ARGV[1]))
local key, metrics, live = prefix .. 'run:' .. run, prefix .. 'metrics', prefix .. 'live:' .. run
local holder = '"claim":' .. cjson.encode(claim)

local lane, fork, progress, steps, status, cuts, skips =
  unpack(call('HMGET', key, 'l:' .. id, 'f:' .. position, 'p:' .. in_run, 'steps', 'status', 'cuts', 'skips'))
if status ~= 'RUNNING' or cuts or skips or not (progress and lane) then return nil end
-- One that has ended here is not JSON, and has its task's values in it; see format/brief.py.
if string.byte(lane) ~= 123 or not string.find(lane, holder, 1, true) then return nil end
fork, progress = cjson.decode(fork), cjson.decode(progress)
if fork.state ~= 'open' or fork.next == fork.width or fork.compete or fork.retried_up_to then return nil end
if call('HINCRBY', metrics, series, '1') == 1 then -- lib/counts.lua decides whether there is room for a new one
  call('HDEL', metrics, series)
  return nil
end

local taken = format('%s.%d', position, fork.next)
fork.next, fork.done, steps = fork.next + 1, fork.done + 1, steps + 1
progress.completed, progress.updated = (progress.completed or 0) + 1, in_run ~= '' and tonumber(now) or nil
call('HDEL', key, 'b:' .. id, 'o:' .. id .. '#0') -- an output reported meanwhile would hide one in brief
call('HSET', key,
  'l:' .. taken,
  '{"target":"' .. taken .. '","state":"running","turn":1,"born":' .. now .. ',"since":' .. now .. ',' .. holder .. '}',
  'f:' .. position, cjson.encode(fork), 'p:' .. in_run, cjson.encode(progress),
  'steps', format('%d', steps), 'updated', now, unpack(ARGV, 3))
call('ZADD', live, '0', taken)
call('ZREM', live, id)
call('HSET', prefix .. 'claims:' .. string.match(claim, '^%S+'), claim, run .. '~' .. taken)
if duration then call('HINCRBY', metrics, 'step - sum ' .. task, duration) end
return { steps, taken, call('HGET', key, 'b:' .. taken) or '' }
