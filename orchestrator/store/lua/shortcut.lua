-- The commonest commit, at a third of commit.lua's cost: a wide fork's branch has done its one step on its claim alone,
-- nothing else is going on, and the claim takes the next branch. Otherwise this changes nothing and answers nil.
-- It loads no module, which would cost as much as all of this, and takes the time from its caller. It leaves a newer
-- stored format to be noticed by the commit that ends the caller's slice.
local prefix, call, format, match = KEYS[1], redis.call, string.format, string.match
local run, id, claim, in_run, task, name, now, bucket, duration, brief = unpack(ARGV)
local MORE_FIELDS, position = 11, match(id, '^(.+)%.')
local key, metrics, live = prefix .. 'run:' .. run, prefix .. 'metrics', prefix .. 'live:' .. run
local holder = '"claim":' .. cjson.encode(claim)

local lane, fork, progress, steps, status, cuts, skips =
  unpack(call('HMGET', key, 'l:' .. id, 'f:' .. position, 'p:' .. in_run, 'steps', 'status', 'cuts', 'skips'))
if status ~= 'RUNNING' or cuts or skips or not (progress and lane) then return nil end
-- One that has ended here is not JSON, and has its task's values in it; see format/brief.py.
if string.byte(lane) ~= 123 or not string.find(lane, holder, 1, true) then return nil end

-- Only this script writes a fork with a space and these three first. While it stays so, it need not be decoded.
local index, done, width, rest = match(fork, '^{ "next":(%d+),"done":(%d+),"width":(%d+),(.*)')
if not index then
  fork = cjson.decode(fork)
  if fork.state ~= 'open' or fork.compete or fork.retried_up_to then return nil end
  index, done, width = tostring(fork.next), fork.done, tostring(fork.width)
  fork.next, fork.done, fork.width = nil, nil, nil
  rest = string.sub(cjson.encode(fork), 2)
end
if index == width then return nil end

local series = 'step COMPLETED ' .. bucket .. ' ' .. task
if call('HINCRBY', metrics, series, '1') == 1 then -- lib/counts.lua decides whether there is room for a new one
  call('HDEL', metrics, series)
  return nil
end

local taken, entry = position .. '.' .. index, id .. '#0'
progress, steps = cjson.decode(progress), steps + 1
progress.completed, progress.updated = (progress.completed or 0) + 1, in_run ~= '' and tonumber(now) or nil
call('HDEL', key, 'b:' .. id, 'o:' .. entry) -- an output reported meanwhile would hide one in brief
call('HSET', key, 'l:' .. id, brief, 'n:' .. in_run .. ':' .. name, entry,
  'l:' .. taken,
  '{"target":"' .. taken .. '","state":"running","turn":1,"born":' .. now .. ',"since":' .. now .. ',' .. holder .. '}',
  'f:' .. position, format('{ "next":%d,"done":%d,"width":', index + 1, done + 1) .. width .. ',' .. rest,
  'p:' .. in_run, cjson.encode(progress), 'steps', format('%d', steps), 'updated', now, unpack(ARGV, MORE_FIELDS))
call('ZADD', live, '0', taken)
call('ZREM', live, id)
call('HSET', prefix .. 'claims:' .. match(claim, '^%S+'), claim, run .. '~' .. taken)
if duration ~= '0' then call('HINCRBY', metrics, 'step - sum ' .. task, duration) end
return { taken, call('HGET', key, 'b:' .. taken) or '', steps }
