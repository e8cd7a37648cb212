-- Redis has no `require`. store/scripts.py puts this before each script, with a loader for every module that it needs.
-- A module is loaded when it is first used, because Redis defines a script's functions anew on every call.
local loaders, modules = {}, {}

local function require(name) -- luacheck: ignore 211
  modules[name] = modules[name] or setmetatable({}, {
    __index = function(proxy, key)
      return setmetatable(proxy, { __index = loaders[name]() })[key]
    end,
  })
  return modules[name]
end
