-- Raising errors about a model, and adding to them where in it they lie.
local check = require "tycho.check"
local core = require "tycho.core"

local faults = {}

---For a model that breaks ONNX's rules.
---@type fun(format: string, ...: any): any
faults.invalid = check.refuse

---For a model that is right, but that Tycho cannot express.
---@param format string
---@param ... any
---@return any never
function faults.unimplemented(format, ...) return core.fail("Unimplemented", format:format(...)) end

---@param op any of a program
---@return string
function faults.location_of(op)
  return op.line and ("%s:%d"):format(op.file, op.line) or "op #" .. op.id
end

---Raises a caught error again, with a place before its message. One of Lua's own comes from a
---model so malformed that no check foresaw it.
---@param place string
---@param err any
---@return any never
function faults.raise_at(place, err)
  if type(err) == "table" and err.kind then
    core.fail(err.kind, place .. ": " .. err.message, err.hint)
  elseif type(err) == "string" and not err:find "interrupted!$" then
    local kind = err == "not enough memory" and "ResourceExhausted" or "InvalidArgument"
    core.fail(kind, ("%s: it cannot be converted (%s)"):format(place, err))
  end
  error(err, 0)
end

---@param place string
---@param f function
---@param ... any
---@return any result the first of `f(...)`
function faults.within(place, f, ...)
  local ok, result = pcall(f, ...)
  if not ok then faults.raise_at(place, result) end
  return result
end

return faults
