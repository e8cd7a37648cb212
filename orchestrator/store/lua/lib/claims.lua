-- A claim is one message's hold on a lane. Its id begins with its worker's.
local Context = require('context')
local Events = require('events')
local Lanes = require('lanes')

local Claims = {}

function Claims.key(ctx, claim)
  return ctx.prefix .. 'claims:' .. string.match(claim, '^%S+')
end

-- The lane that a claim was last given, and the name of the limiter that let it run.
function Claims.lane_of(ctx, claim)
  local stored = redis.call('HGET', Claims.key(ctx, claim), claim)
  if not stored then return nil end
  local run, id, limiter = string.match(stored, '^([^~]+)~([^\n]+)\n?(.*)')
  return Lanes.catch_up(ctx, run, id) or { run = run, id = id }, limiter ~= '' and limiter or nil
end

-- Makes a ready lane a claim's.
function Claims.give(ctx, lane, claim)
  local expiry = lane.expires and Events.expiry(ctx, lane)
  lane.expires, lane.events = nil, expiry and Context.append(lane.events, expiry) or lane.events
  return Lanes.move(ctx, lane, 'running', { claim = claim })
end

-- The answer that gives the caller a lane, with its cursor, the value that it needs next and its fork's template.
function Claims.hand_over(ctx, lane, has_template)
  local cursor, fetched = 'c:' .. lane.id, lane.fetch or 'b:' .. lane.id
  local fields = Context.read(ctx, lane.run, cursor, fetched, 'steps', 'skips')
  local parent = not (has_template or fields[cursor]) and Lanes.parent_of(lane.id)
  local template = parent and Context.read(ctx, lane.run, 's:' .. parent)['s:' .. parent]
  local fork = lane.awaits and Context.record(ctx, lane.run, 'f:' .. lane.awaits)
  local result = { type = 'claimed', lane = lane, fork = fork, steps = tonumber(fields.steps) }
  result.skips = tonumber(fields.skips)
  return Context.finish(ctx, result, fields[cursor] or '', fields[fetched] or '', template or '')
end

-- The answer to a call that came too late. If it repeats one whose answer was lost, the caller has a lane.
function Claims.refuse(ctx, claim)
  local lane = claim and Claims.lane_of(ctx, claim)
  if lane and lane.claim == claim then return Claims.hand_over(ctx, lane) end
  return Context.finish(ctx, { type = (lane or not claim) and 'lost' or 'finished' })
end

return Claims
