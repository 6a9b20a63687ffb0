-- Makes luassert's own assertions look inside tensors. To Lua every tensor is true, and differs
-- from every number, so they would pass whatever it holds.
local core = require "tycho.core"
local luassert = require "luassert"
local namespaces = require "luassert.namespaces"

local SEVERAL = "a truth value must have one element, not %s; hint: reduce it with :all() or :any(), "
  .. "or use assert.is_not_nil to see that it exists"

---A tensor of booleans stands for its element. Other tensors are true, as numbers are in Lua.
---@param value any
---@param level integer of the line to blame, as the caller would give it to `error`
---@return any
local function truth_of(value, level)
  if not core.role(value) or value.kind ~= "dense" or value.dtype ~= "bool" then return value end
  if value:numel() ~= 1 then error(SEVERAL:format(core.describe(value)), level + 1) end
  return value:item()
end

---Beside a number, a boolean or a list, a tensor stands for its elements, in tables too.
---@param value any
---@param other any what it is compared with
---@param seen table? the tables that have been entered; without it, none is
---@return any
local function comparable(value, other, seen)
  if core.role(value) and value.kind == "dense" then
    if type(other) == "table" then return seen and value:totable() or value end
    local is_element = type(other) == "number" or type(other) == "boolean"
    if is_element and value:numel() == 1 then return value:item() end
    return value
  end
  if not seen or type(value) ~= "table" or type(other) ~= "table" or seen[value] then
    return value
  end
  seen[value] = true
  local copy, differs = {}, false
  for key, part in next, value do
    copy[key] = comparable(part, rawget(other, key), seen)
    differs = differs or not (rawequal(copy[key], part) or part ~= part)
  end
  return differs and copy or value
end

---@param name string of one of luassert's assertions
---@param convert fun(arguments: table, level: integer) changes its arguments in place
local function prepare(name, convert)
  local assertion = namespaces.assertion[name]
  local callback = assertion.callback
  function assertion.callback(state, arguments, level)
    convert(arguments, (level or 1) + 1)
    return callback(state, arguments, level)
  end
end

for _, name in ipairs { "truthy", "falsy", "true", "false" } do
  prepare(name, function(arguments, level) arguments[1] = truth_of(arguments[1], level + 1) end)
  local matcher = namespaces.matcher[name]
  local callback = matcher.callback
  function matcher.callback(...)
    local matches = callback(...)
    return function(value) return matches(truth_of(value, 2)) end
  end
end

for name, is_deep in pairs { equal = false, equals = false, same = true } do
  prepare(name, function(arguments)
    local a, b = arguments[1], arguments[2]
    arguments[1] = comparable(a, b, is_deep and {} or nil)
    arguments[2] = comparable(b, a, is_deep and {} or nil)
  end)
end

local meta = getmetatable(luassert)
local call = meta.__call
function meta.__call(self, value, ...) return call(self, truth_of(value, 2) and value, ...) end
