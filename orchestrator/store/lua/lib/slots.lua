-- The two ways out of a backlog. A claim that has let go of its lane takes another in the same call, which costs no
-- message. And whatever takes a message out of a window sends the next, so that a free slot always finds one.
local Backlog = require('backlog')
local Branches = require('branches')
local Claims = require('claims')
local Context = require('context')
local Lanes = require('lanes')

local Slots = {}

-- The lane of a ref, if it can still start. One that cannot be read must not fail the run that happens to find it,
-- so it gets a message, whose claim reports the damage.
local function parked_lane(ctx, route, ref)
  local run, id = string.match(ref, '^(.*)~(.*)$')
  local is_read, lane = pcall(Lanes.catch_up, ctx, run, id)
  if not is_read then
    ctx.reply.sends = Context.append(ctx.reply.sends, { run = run, target = id, route = route, label = run })
  elseif lane and lane.is_parked and Lanes.is_held(ctx, lane) then
    Lanes.move(ctx, lane, 'paused')
  elseif lane and lane.is_parked then
    return lane
  end
end

-- Gives a claim a parked lane, and returns it. Unless the claim yields, that is one near its last: what this call has
-- made ready, or else the lane with the ref `neighbour`.
function Slots.take(ctx, route, claim, yields, neighbour)
  if Backlog.is_unsized(ctx, route) then return nil end
  local near = not yields and Backlog.nearest(ctx, route, neighbour)
  local lane = near and parked_lane(ctx, route, near)
  for _ = 1, Context.BATCH do
    local ref = not lane and Backlog.pop(ctx, route)
    if not ref then break end
    lane = parked_lane(ctx, route, ref)
  end
  return lane and Claims.give(ctx, lane, claim)
end

-- Sends parked lanes while there is room, and returns what is left of the budget.
local function refill(ctx, line, budget)
  local has_more = not Backlog.is_empty(line)
  line.holds_back = nil
  while has_more and Backlog.has_room(ctx, line.route) do
    if budget == 0 then return 0 end
    local ref = Backlog.pop(ctx, line.route)
    local lane = ref and parked_lane(ctx, line.route, ref)
    if lane then
      local since = lane.since
      Lanes.move(ctx, lane, 'ready').since = since
    end
    has_more, budget = ref, budget - 1
  end
  line.refill = nil
  return budget
end

-- As a call ends. Those that have waited come first, and then the branches that they have made way for.
function Slots.settle(ctx)
  local budget = Context.BATCH
  for _, line in ipairs(ctx.lines or {}) do
    if line.refill == 'now' then budget = refill(ctx, line, budget) end
  end
  for _, lane in ipairs(ctx.moved_on or {}) do Branches.admit_after(ctx, lane) end
  for _, line in ipairs(ctx.lines or {}) do Backlog.close(ctx, line) end
end

return Slots
