-- Child processes that must succeed, on top of files.lua.
local assert = require "luassert"
local files = require "spec.support.files"

local process = {}

---@param command string which must succeed
---@return string
function process.run(command)
  local output, status = files.run(command)
  assert.equal(0, status, output)
  return output
end

---Runs code, with the library in `ty`, and gives what it printed.
---@param code string
---@param interpreter? string a command; stock Lua by default
---@return string
function process.lua(code, interpreter)
  code = files.quote('local ty = require "tycho"\n' .. code)
  return process.run(("%s -e %s"):format(interpreter or "lua5.4", code))
end

return process
