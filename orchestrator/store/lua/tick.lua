-- One bounded round of whatever is due. The result is the alerts to log, each with its run.
local Backlog, Context, Events, Forks = require('backlog'), require('context'), require('events'), require('forks')
local Lanes, Pauses, Throttling = require('lanes'), require('pauses'), require('throttling')

local ctx = Context.begin()
local now, alerts = ctx.now, nil
ctx.is_sweep_awake = true

local function take_due(name, most)
  local found = redis.call('ZRANGEBYSCORE', ctx.prefix .. name, '-inf', now, 'LIMIT', 0, most)
  if found[1] then redis.call('ZREM', ctx.prefix .. name, unpack(found)) end
  ctx.reply.has_more = ctx.reply.has_more or #found == most
  return found
end

local function fire(_, ref)
  if string.sub(ref, 1, 1) == '~' then return Backlog.review(ctx, string.sub(ref, 2)) end
  local run, id = string.match(ref, '^(.*)~(.*)$')
  if id == '' then return Pauses.release(ctx, run) end
  local lane = Lanes.catch_up(ctx, run, id)
  if not lane or Lanes.OVER[lane.state] then return end
  while lane.alerts and lane.alerts[1].at <= now do
    local alert = table.remove(lane.alerts, 1)
    alerts = Context.append(alerts, { lane.run, alert.text })
    lane.alerted, lane.alerts = alert.at, lane.alerts[1] and lane.alerts
  end
  local event = lane.expires and Events.expiry(ctx, lane)
  if not event and lane.attempt_deadline and lane.attempt_deadline <= now then
    event = { kind = 'attempt_deadline' }
  elseif not event and lane.deadline and lane.deadline <= now then
    event, lane.deadline = { kind = 'deadline' }, nil
  end
  if event then
    -- A task that has run out of time may never report, so it stops counting against its limiter now.
    if lane.claim and lane.limiter then Throttling.stop(ctx, lane.limiter.name, lane.claim) end
    Events.interrupt(ctx, lane, event)
  elseif lane.wake and lane.wake <= now then
    Lanes.move(ctx, lane, 'ready')
  else
    Lanes.set_timer(ctx, lane)
    Context.save(ctx, lane.run, 'l:' .. lane.id, lane)
  end
end

-- Each action returns true if it has left some of its work for the next round.
local function work(action, subject)
  if Context.isolate(ctx, action, subject) then ctx.reply.has_more = true end
end

for _, ref in ipairs(take_due('timers', Context.BATCH)) do work(fire, ref) end
for _, limiter in ipairs(take_due('gate-timers', 4)) do work(Throttling.admit_waiting, limiter) end
local cancelled = redis.call('SRANDMEMBER', ctx.prefix .. 'reaping')
if cancelled then work(Forks.cancel_batch, cancelled) end
local function is_near(name) return redis.call('ZCOUNT', ctx.prefix .. name, '-inf', now + Context.SOON) > 0 end
-- A call that has moved a lane may set one more timer as it ends.
ctx.reply.is_idle = not (ctx.settle or is_near('timers') or is_near('gate-timers')) or nil
return Context.finish(ctx, alerts)
