-- Erases a run that has ended, once no cancelled lane of it is left to mark. Its id stays used until it would have
-- expired. The result says what was there.
local Context, Forks, Lanes, Runs = require('context'), require('forks'), require('lanes'), require('runs')

local ctx, request = Context.begin()
local run = request.run
local main, tombstone = Lanes.read(ctx, run, Lanes.MAIN), ctx.prefix .. 'deleted:' .. run
if not (main or Context.read(ctx, run, 'pack').pack) then
  local deleter = redis.call('GET', tombstone)
  return Context.finish(ctx, deleter == request.id and 'ended' or deleter and 'deleted' or 'nothing')
end
if main and not Lanes.OVER[main.state] then return Context.finish(ctx, 'live') end
ctx.reply.has_more = Forks.cancel_batch(ctx, run)
if ctx.reply.has_more then return Context.finish(ctx) end

Runs.delete(ctx, run) -- first, since a full Redis refuses only a script's first write, and this is how to empty one
redis.call('SET', tombstone, request.id)
redis.call('ZADD', ctx.prefix .. 'ended', 'NX', main and main.ended or ctx.now, run) -- one of format 1 is not there
ctx.has_written = true
return Context.finish(ctx, 'ended')
