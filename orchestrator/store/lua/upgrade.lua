-- Answers with a lane or a fork of format 1, the payload, in today's format. This writes nothing.
local Context, Migration = require('context'), require('migration')

return Context.finish(Context.begin(), nil, cjson.encode(Migration.upgrade(cjson.decode(ARGV[Context.PAYLOADS]))))
