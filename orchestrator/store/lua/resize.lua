-- Sets the windows of some routes, and fills them. A window of 0 is for a route that reaches no worker.
-- With `patience` it also probes, and the result is the routes where a message may have been lost.
local Backlog, Context = require('backlog'), require('context')

local ctx, request = Context.begin()
local routes, now, patience, probed = ctx.prefix .. 'routes', ctx.now, request.patience, nil
for route, window in pairs(request.windows) do
  local state = cjson.decode(redis.call('HGET', routes, route) or '{}')
  -- One that only answers a send may have looked at the fleet before a worker that has since joined it.
  state.window = not patience and state.window or math.max(window, 1)
  -- A probe is sent behind the messages that have waited a while. Those still unclaimed when it arrives are lost.
  -- Probes that get no answer, as behind long tasks, are sent less and less often.
  local ready = ctx.prefix .. 'ready:' .. route
  local oldest = patience and window > 0 and redis.call('ZRANGE', ready, 0, 0, 'WITHSCORES')[2]
  if oldest and oldest + patience <= now and now >= (state.next or 0) then
    local unanswered = state.unanswered or 0
    state.unanswered, state.next = unanswered + 1, now + patience * 2 ^ math.min(unanswered, 4)
    probed = Context.append(probed, route)
  end
  Backlog.trim(ctx, route) -- first, since a full Redis refuses only a script's first write
  state.used = now
  redis.call('HSET', routes, route, cjson.encode(state))
  Backlog.review(ctx, route)
end
return Context.finish(ctx, probed)
