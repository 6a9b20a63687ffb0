-- Child processes that must succeed, on top of files.lua.
local assert = require "luassert"
local files = require "spec.support.files"

local process = { tycho = files.tycho_path, quote = files.quote, folder = files.folder }

---@param command string
---@return string output of both streams, boolean succeeded
function process.try(command)
  local output, status = files.run(command)
  return output, status == 0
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

return process
