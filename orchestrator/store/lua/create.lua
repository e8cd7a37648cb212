-- Records a new run. If its id is taken, the result is the fingerprint of the run that has it, or empty if that has
-- been packed or deleted. If its start key is, the result lists the run that has it.
local Context, Runs = require('context'), require('runs')

local ctx, request = Context.begin()

-- The runs that have a start key are listed under it, so it lasts exactly as long as they do.
local function holder_of(listed)
  if not request.shares_ended_key then return redis.call('ZRANGE', listed, 0, 0)[1] end
  local lists = ctx.prefix .. 'runs:status:'
  return redis.call('ZINTER', 2, listed, lists .. 'RUNNING')[1] or redis.call('ZINTER', 2, listed, lists .. 'PAUSED')[1]
end

local is_new = request.key and redis.call('EXISTS', ctx.prefix .. 'run:' .. request.run) == 0
local holder = is_new and holder_of(ctx.prefix .. 'runs:name:' .. request.key)
if holder then return Context.finish(ctx, { holder }) end
if Runs.create(ctx, request, Context.PAYLOADS) then return Context.finish(ctx) end
return Context.finish(ctx, Context.read(ctx, request.run, 'fingerprint').fingerprint or '')
