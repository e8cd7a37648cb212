-- Stores one part of a draft: fields, or with `are_stopped` scores and members. reset.lua makes it its run. It expires
-- if its writer dies first.
local Context = require('context')

local ctx, request = Context.begin()
local key = ctx.prefix .. 'draft:' .. request.id .. (request.are_stopped and ':stopped' or '')
redis.call(request.are_stopped and 'ZADD' or 'HSET', key, unpack(ARGV, Context.PAYLOADS))
redis.call('PEXPIRE', key, request.lifetime)
return Context.finish(ctx)
