std = "lua51"
read_globals = { "ARGV", "KEYS", "cjson", "redis" }
max_line_length = 120
files["orchestrator/store/lua/lib/prelude.lua"] = { ignore = { "241" } } -- the loaders are added after it
