-- Scripts in spec/c/lua_host.c, a program that embeds Tycho in its own Lua states.
local files = require "spec.support.files"
local process = require "spec.support.process"

local lua_host = { FILES = 1, NETWORK = 2, PLUGINS = 4, COMPILER = 8, TERMINAL = 16, ALL = 0x7FFF }

---A program of the build, as a word of the shell that works from any folder.
---@param name string
---@return string
function lua_host.program(name) return (files.tycho:gsub("tycho'$", name .. "'")) end

---Runs a script that must succeed, where no module can be found in a file.
---@param options { allowed: integer?, libraries: "all"|"few"?, prefix: string? }
---@param script string
---@return string output
function lua_host.run(options, script)
  local command = "%s LUA_PATH= LUA_CPATH= %s %d %s %s"
  return process.run(
    command:format(
      options.prefix or "",
      lua_host.program "lua_host",
      options.allowed or 0,
      options.libraries or "all",
      files.quote(script)
    )
  )
end

return lua_host
