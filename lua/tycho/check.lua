-- Checks of arguments, for the parts of Tycho that are written in Lua. Each raises at the user's
-- line.
local core = require "tycho.core"
local dtypes = require "tycho.dtypes"

-- Names that public annotations use. types/tycho/values.lua has what editors know of them.
---@alias tycho.Dtype string
---@alias tycho.Operand tycho.Tensor|number
---@alias tycho.Tensors table<string, tycho.Tensor>
---@alias tycho.Tree any
---@alias tycho.Program userdata
---@alias tycho.Port table
---@alias tycho.Batches table
---@alias tycho.ModuleClass table

---@class tycho.Tensor
---@field shape integer[]
---@field dtype string
---@field ndim integer
---@field [string|integer|table] any
---@operator add(tycho.Tensor|number): tycho.Tensor
---@operator sub(tycho.Tensor|number): tycho.Tensor
---@operator mul(tycho.Tensor|number): tycho.Tensor
---@operator div(tycho.Tensor|number): tycho.Tensor

local check = {}

---@param format string
---@param ... any
function check.refuse(format, ...) core.fail("InvalidArgument", format:format(...)) end

---@param holds any
---@param what string
---@param wanted string
---@param value any
function check.that(holds, what, wanted, value)
  if not holds then check.refuse("%s must be %s, not %s", what, wanted, core.describe(value)) end
end

---@param what string
---@param value any
function check.tensor(what, value) check.that(core.role(value), what, "a tensor", value) end

---@param what string
---@param value any
---@param least integer
---@return integer
function check.count(what, value, least)
  local count = type(value) == "number" and math.tointeger(value)
  check.that(count and count >= least, what, ("a whole number from %d up"):format(least), value)
  return count --[[@as integer]]
end

---@param what string
---@param value any
---@param limit? number
---@return number
function check.rate(what, value, limit)
  local fits = type(value) == "number" and value >= 0 and value < (limit or math.huge)
  local wanted = limit and "a number from 0 to below " .. limit or "a number from 0 up"
  check.that(fits, what, wanted, value)
  return value
end

---@param what string
---@param value any
---@return number
function check.fraction(what, value)
  local fits = type(value) == "number" and value >= 0 and value <= 1
  check.that(fits, what, "a number from 0 to 1", value)
  return value
end

---@param what string
---@param value any
---@return any[]
function check.list(what, value)
  check.that(type(value) == "table", what, "a list", value)
  for key in pairs(value) do
    local listed = math.type(key) == "integer" and key >= 1 and key <= #value
    check.that(listed, what .. ": each key", "a position in a list", key)
  end
  return value
end

---@type table<string, true>
check.FLOATS = {}
for _, name in ipairs(dtypes.names "float") do
  check.FLOATS[name] = true
end

---Refuses the first argument of a method, which is nearly always one called with a dot.
---@param method string
---@param wanted string
---@param value any
---@param usage string
function check.refuse_self(method, wanted, value, usage)
  local message = "%s: the first argument must be %s, not %s"
  local hint = "call a method with a colon: " .. usage
  core.fail("InvalidArgument", message:format(method, wanted, core.describe(value)), hint)
end

---@param value any
---@return boolean
function check.is_callable(value)
  local meta = getmetatable(value)
  return type(value) == "function" or type(meta) == "table" and meta.__call ~= nil
end

---@param value any
---@return boolean
function check.is_variable(value) return (core.role(value) or "tensor") ~= "tensor" end

local function unless_memory(ran, ...)
  local err = not ran and ...
  local is_tychos = type(err) == "table" and rawget(err, "kind") == "ResourceExhausted"
  if is_tychos or err == "not enough memory" then error(err, 0) end
  return ran, ...
end

---`pcall`, for where an error means "no": a lack of memory is no answer, and passes through.
---@param f function
---@param ... any
---@return boolean ran, any ...
function check.try(f, ...) return unless_memory(pcall(f, ...)) end

---A hint that names the key of `known` that `name` was meant to be, if there is one.
---@param name any
---@param known table
---@return string?
function check.nearest(name, known)
  local nearest = core.nearest(tostring(name), known)
  return nearest and ("did you mean '%s'?"):format(nearest)
end

---Stands in `defaults` for an option that may be absent, and whose type the caller checks.
check.ANY = {}

---@param defaults table<string, any>
---@return string
local function list_options(defaults)
  local names = {}
  for name in pairs(defaults) do
    names[#names + 1] = name
  end
  table.sort(names)
  return #names == 0 and "it takes no options" or "the options are: " .. table.concat(names, ", ")
end

---Fills in the defaults. An option must have the Lua type of its default.
---@param call string
---@param given table?
---@param defaults table<string, any>
---@return table<string, any>
function check.options(call, given, defaults)
  if given ~= nil then
    check.that(type(given) == "table", call .. ": the options", "a table", given)
  end
  local options = {}
  for name, value in pairs(given or options) do
    local default = defaults[name]
    if default == nil then
      local message = ("%s: unknown option '%s'"):format(call, name)
      core.fail("InvalidArgument", message, check.nearest(name, defaults) or list_options(defaults))
    end
    local fits = default == check.ANY or type(value) == type(default)
    check.that(fits, call .. ": " .. name, "a " .. type(default), value)
    options[name] = value
  end
  for name, default in pairs(defaults) do
    if options[name] == nil and default ~= check.ANY then options[name] = default end
  end
  return options
end

return check
