-- What is said of a step from outside, where no commit records it. The result is whether its lane was still at `turn`,
-- if one is given. Payloads, each of which may be empty: its output so far, lines for its log, an update that ends it,
-- which its lane gets as an event, and its late outcome.
local Context, Events, Lanes = require('context'), require('events'), require('lanes')
local Throttling = require('throttling')

local ctx, request = Context.begin()
ctx.tells_of_parked = true
local run, entry, now = request.run, request.entry, ctx.now
local key, LOG_BYTES = ctx.prefix .. 'run:' .. run, 256 * 1024
local output, lines, ending, late = unpack(ARGV, Context.PAYLOADS)
if not request.turn then Context.require_unpacked(ctx, run) end
local lane = request.turn and Lanes.catch_up(ctx, run, request.lane)
local receipt = request.receipt and ctx.prefix .. 'receipt:' .. request.receipt
if receipt and redis.call('EXISTS', receipt) == 1 then -- its first answer was lost, with what that had to send
  if lane and lane.state == 'ready' and lane.events then Lanes.announce(ctx, lane) end
  return Context.finish(ctx, true)
end
local is_there = request.turn and lane and lane.turn == request.turn
if not (is_there or not request.turn and redis.call('EXISTS', key) == 1) then return Context.finish(ctx, false) end

if late ~= '' and Lanes.is_current(ctx, run, request.lane, request.stopped_at) then
  redis.call('HSETNX', key, 'z:' .. entry, late)
end
if output ~= '' then redis.call('HSET', key, 'o:' .. entry, output) end
local log = lines ~= '' and (redis.call('HGET', key, 'log:' .. entry) or '')
if log and string.sub(log, -#lines) ~= lines then -- or its first answer was lost
  if #log > LOG_BYTES then log = string.match(log, '\n(.*)', #log - LOG_BYTES / 2) end
  redis.call('HSET', key, 'log:' .. entry, log .. lines)
end

local offer = lane and lane.offer
if ending ~= '' then
  redis.call('HSET', key, 'a:' .. entry, ending)
  redis.call('SET', receipt, 1, 'PX', Context.RECEIPT_MS)
  Events.interrupt(ctx, lane, { kind = 'update', position = entry })
elseif request.extends and lane.state == 'polled' then
  offer.updated, offer.due = now, now + offer.silence
  lane.attempt_deadline = offer.due
  Lanes.set_timer(ctx, lane)
  Context.save(ctx, run, 'l:' .. lane.id, lane)
elseif request.callback and (lane.state == 'polled' or lane.state == 'offered') then -- it is handed back
  if lane.limiter then Throttling.stop(ctx, lane.limiter.name, run .. '~' .. lane.id) end
  local wake = request.callback > 0 and now + request.callback or nil
  offer.updated, offer.due, offer.since, offer.callback = now, nil, nil, request.callback
  Lanes.move(ctx, lane, wake and 'waiting' or 'ready', { wake = wake })
end
return Context.finish(ctx, true)
