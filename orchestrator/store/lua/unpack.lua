-- Stores one page of a packed run as plain fields, and with the last call drops the pack. Payloads: the pack that the
-- page is from, or nothing for a run that is plain, and then the fields. The result is whether the run has that pack.
local Context, Runs = require('context'), require('runs')

local ctx, request = Context.begin()
local run = request.run
local key, known = ctx.prefix .. 'run:' .. run, Context.read(ctx, run, 'pack', 'status')
if (known.pack or '') ~= ARGV[Context.PAYLOADS] then return Context.finish(ctx, false) end

if known.pack then
  for index = Context.PAYLOADS + 1, #ARGV, 2 do redis.call('HSETNX', key, ARGV[index], ARGV[index + 1]) end
  if request.is_last then Runs.drop_pack(ctx, run) end
  redis.call('ZADD', ctx.prefix .. 'packing', ctx.now + request.hold, run)
elseif known.status then
  redis.call('HSET', key, 'status', known.status) -- a write, which stops whoever is packing it now
  redis.call('ZADD', ctx.prefix .. 'packing', 'XX', ctx.now + request.hold, run)
end
return Context.finish(ctx, true)
