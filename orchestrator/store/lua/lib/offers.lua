-- A step that no Celery worker has is offered to pollers. Its lane carries an `offer`, and whenever it would be ready
-- it is in a queue of offers instead, or with the poller that took it from there. `Lanes.move` calls these two.
local Limiters = require('limiters')

local Offers = {}

local PRIORITY_MS = 1e13 -- more than any time, so a higher priority goes first however late it came

function Offers.key(ctx, queue)
  return ctx.prefix .. 'offers:' .. queue
end

function Offers.enter(ctx, lane, ref)
  local offer = lane.offer
  lane.queue, offer.since = offer.queue, offer.since or ctx.now
  if not lane.queue then return end -- of a test run, which no poller may see
  if lane.state == 'polled' then
    lane.attempt_deadline = offer.due
    return redis.call('ZADD', ctx.prefix .. 'polled', 0, ref .. '\n' .. lane.queue)
  end
  redis.call('ZADD', Offers.key(ctx, lane.queue), offer.since - (offer.priority or 0) * PRIORITY_MS, ref)
  -- A server asks again only of a queue that it last saw empty, so that is the only one to tell it of.
  if redis.call('SADD', ctx.prefix .. 'offer-queues', lane.queue) == 1 then
    redis.call('PUBLISH', ctx.prefix .. 'offers', lane.queue)
  end
end

function Offers.remove(ctx, queue, ref)
  local key = Offers.key(ctx, queue)
  redis.call('ZREM', key, ref)
  if redis.call('EXISTS', key) == 0 then redis.call('SREM', ctx.prefix .. 'offer-queues', queue) end
end

function Offers.leave(ctx, lane, ref)
  if lane.state == 'offered' then
    Offers.remove(ctx, lane.queue, ref)
  else
    redis.call('ZREM', ctx.prefix .. 'polled', ref .. '\n' .. lane.queue)
    -- The sweep passes its room on, so that cancelling never recurses.
    local name = lane.limiter and lane.limiter.name
    if name and redis.call('SREM', Limiters.key(ctx, 'running', name), ref) == 1 then
      Limiters.review_at(ctx, name, ctx.now)
    end
  end
  lane.queue = nil
end

return Offers
