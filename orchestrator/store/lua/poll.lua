-- Gives a poller the first lanes of a queue of offers. Limits and pauses are applied here. The result is those lanes,
-- and the payloads are the cursor, the input and the output so far of each.
local Context, Lanes = require('context'), require('lanes')
local Offers, Throttling = require('offers'), require('throttling')

local ctx, request = Context.begin()
local key, receipt, now = Offers.key(ctx, request.queue), ctx.prefix .. 'receipt:' .. request.caller, ctx.now
local MOST_BYTES = 4e6
local taken, refs, payloads, bytes = nil, {}, {}, 0

local function hand_over(lane)
  local cursor, output = 'c:' .. lane.id, 'o:' .. string.sub(lane.fetch, 3)
  local fields = Context.read(ctx, lane.run, cursor, lane.fetch, output, 'steps')
  taken = Context.append(taken, { type = 'claimed', lane = lane, steps = tonumber(fields.steps) })
  refs[#refs + 1] = lane.run .. '~' .. lane.id
  for _, field in ipairs({ cursor, lane.fetch, output }) do
    payloads[#payloads + 1] = fields[field] or ''
    bytes = bytes + #payloads[#payloads]
  end
end

-- Its time in the queue is over, and that of its attempt begins, which goes on counting while it is handed back.
local function start(lane, offer)
  local ends, alerts = offer.timeout and now + offer.timeout, nil
  for _, alert in ipairs(lane.alerts or {}) do
    if alert.during ~= 'queued' then alerts = Context.append(alerts, alert) end
  end
  offer.started, lane.deadline, lane.has_queue_deadline = now, offer.deadline, nil
  if ends and offer.alert then
    alerts = Context.append(alerts, { at = ends, text = offer.alert })
    table.sort(alerts, function(one, other) return one.at < other.at end)
  elseif ends then
    lane.deadline = math.min(ends, lane.deadline or ends)
  end
  lane.alerts = alerts
end

local function take(_, ref)
  local lane = Lanes.catch_up(ctx, string.match(ref, '^(.*)~(.*)$'))
  if not lane or lane.queue ~= request.queue or lane.state ~= 'offered' then return end
  local offer = lane.offer
  if Lanes.is_held(ctx, lane) then
    Lanes.move(ctx, lane, 'paused')
  elseif offer.limiter and not Throttling.start(ctx, lane, offer.limiter, ref) then
    Lanes.move(ctx, lane, 'throttled', { limiter = offer.limiter })
  else
    if not offer.started then start(lane, offer) end
    offer.polls, offer.worker, offer.callback = (offer.polls or 0) + 1, request.worker, nil
    offer.updated, offer.due = now, now + offer.silence
    hand_over(Lanes.move(ctx, lane, 'polled', { limiter = offer.limiter }))
  end
  return true
end

local last = redis.call('GET', receipt)
if last and string.match(last, '^%S+') == request.id then -- its first answer was lost
  for run, id in string.gmatch(last, '\n([^~]+)~([^\n]+)') do
    local lane = Lanes.catch_up(ctx, run, id)
    if lane and lane.state == 'polled' then hand_over(lane) end
  end
else
  for _, ref in ipairs(redis.call('ZRANGE', key, 0, math.min(request.count, Context.BATCH) - 1)) do
    if bytes > MOST_BYTES then break end
    if not Context.isolate(ctx, take, ref) then Offers.remove(ctx, request.queue, ref) end
  end
  if taken then
    redis.call('SET', receipt, request.id .. '\n' .. table.concat(refs, '\n'), 'PX', Context.RECEIPT_MS)
    ctx.error = nil -- one damaged lane must not cost the poller those that it has claimed
  end
end

if request.kept then
  local pollers = ctx.prefix .. 'pollers:' .. request.task
  redis.call('HSET', pollers, request.domain, cjson.encode({ worker = request.worker, time = now }))
  redis.call('PEXPIRE', pollers, request.kept)
  redis.call('ZADD', ctx.prefix .. 'polled-tasks', now, request.task)
  redis.call('PEXPIRE', ctx.prefix .. 'polled-tasks', request.kept)
end
ctx.reply.has_more = redis.call('EXISTS', key) == 1
return Context.finish(ctx, taken, unpack(payloads))
