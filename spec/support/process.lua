-- Running Lua in other processes, and the scratch folders that they need.
local assert = require "luassert"

local process = { tycho = os.getenv "TYCHO_BIN" or "build/tycho" }

---@param word string
---@return string
function process.quote(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end

---@param command string
---@return string output of both streams, boolean succeeded
function process.try(command)
  local pipe = io.popen("{ " .. command .. "\n} 2>&1") --[[@as file*]]
  local output = pipe:read "a"
  return output, pipe:close() == true
end

---@param command string which must succeed
---@return string
function process.run(command)
  local output, succeeded = process.try(command)
  assert.is_true(succeeded, output)
  return output
end

---Runs code, with the library in `ty`, and gives what it printed.
---@param code string
---@param interpreter? string a command; stock Lua by default
---@return string
function process.lua(code, interpreter)
  code = process.quote('local ty = require "tycho"\n' .. code)
  return process.run(("%s -e %s"):format(interpreter or "lua5.4", code))
end

local Folder = {}
Folder.__index = Folder

function Folder:__close() process.run("rm -rf " .. process.quote(self.path)) end

---@param name string
---@param text string
---@return string path
function Folder:write(name, text)
  local path = self.path .. "/" .. name
  local file <close> = io.open(path, "wb") --[[@as file*]]
  file:write(text)
  return path
end

---A new folder, to be held in a `<close>` variable.
---@return table
function process.folder()
  return setmetatable({ path = process.run("mktemp -d"):match "[^\n]+" }, Folder)
end

return process
