-- Events tell a lane's next driver what happened while nobody had it.
local Context = require('context')
local Counts = require('counts')
local Lanes = require('lanes')

local Events = {}

function Events.interrupt(ctx, lane, event)
  lane.events = Context.append(lane.events, event)
  Lanes.move(ctx, lane, 'ready')
end

-- The event that cancels a run whose start has expired, if it has.
function Events.expiry(ctx, lane)
  if lane.expires > ctx.now then return nil end
  lane.expires = nil
  return { kind = 'cancel', reason = 'its start expired before a worker took it' }
end

-- Takes up a lane that has ended, for a retry. The caller moves it.
function Events.retry(ctx, run, id)
  local lane = Lanes.read(ctx, run, id)
  redis.call('ZADD', ctx.prefix .. 'live:' .. run, '0', id)
  if not lane.count and id ~= Lanes.MAIN then Counts.take_up_branch(ctx, lane) end
  lane.target, lane.events = id, { { kind = 'retry' } }
  return lane
end

-- Of some alerts, earliest first, those that apply in a state and have not been raised.
function Events.alerts_for(lane, alerts, state)
  local kept
  for _, alert in ipairs(alerts) do
    local applies = not alert.during or (alert.during == 'running') == (state == 'running')
    if applies and alert.at > (lane.alerted or 0) and alert.at < 1e14 then kept = Context.append(kept, alert) end
  end
  return kept
end

return Events
