-- Redis has no `require`. store/scripts.py puts this before each script, and makes each module one shared variable.
-- That begins as a stand-in which loads the module on first use, since Redis defines functions anew on every call.
local STAND_IN = { __index = function(stand_in, key) return stand_in[1]()[key] end } -- luacheck: ignore 211
