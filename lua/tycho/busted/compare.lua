-- Says how two tensors, or tables of them, differ. The arithmetic is Lua's own, so that a wrong
-- kernel cannot vouch for itself.
local check = require "tycho.check"
local core = require "tycho.core"
local dtypes = require "tycho.dtypes"
local tree = require "tycho.tree"

local compare = {}

local DEEPEST = 64
local RTOL, ATOL = { f16 = 1e-3, bf16 = 1.6e-2, f32 = 1e-5, f64 = 1e-5 }, 1e-8
for _, name in ipairs(dtypes.names "float") do
  RTOL[name] = RTOL[name] or (2 ^ (2 - dtypes.named[name].precision))
end

---@class tycho.Closeness
---@field rtol number?
---@field atol number?
---@field equal_nan boolean?
---@field same_dtype boolean?
---@field rounding table<string, number>? both tolerances, by dtype

---@alias tycho.Elements { shape: integer[], dtype: string?, [integer]: number|boolean }

---@param value any
---@return boolean
local function is_element(value) return type(value) == "number" or type(value) == "boolean" end

---@param value any
---@return boolean
function compare.takes(value)
  return is_element(value) or type(value) == "table" or core.role(value) ~= nil
end

---A sparse value as a dense one, and an array or a tuple as a list.
---@param value any
---@return any
function compare.plain(value)
  if tree.is_module(value) then return value:parameters() end
  if not core.role(value) or value.kind == "dense" then return value end
  if value.kind == "tuple" then return value:split() end
  if value.kind ~= "array" then return value:to_dense() end
  local list = {}
  for i = 1, value:length():item() do
    list[i] = value:get(i)
  end
  return list
end

---@return boolean # whether `value` is nested lists of that shape
local function gather(value, shape, axis, into)
  if axis > #shape then
    into[#into + 1] = value
    return is_element(value) or into.dtype ~= nil
  end
  if type(value) ~= "table" or #value ~= shape[axis] then return false end
  local count = 0
  for _ in next, value do
    count = count + 1
  end
  for i = 1, #value do
    if not gather(value[i], shape, axis + 1, into) then return false end
  end
  return count == #value
end

---Nested lists of the elements. One that no Lua integer holds is the string of its digits.
---@param x tycho.Tensor
---@return any
local function listed(x)
  if x.dtype ~= "u64" then return x:totable() end
  local function unsigned(bits)
    if type(bits) == "table" then
      for i, part in ipairs(bits) do
        bits[i] = unsigned(part)
      end
    elseif bits < 0 then
      local tens = (bits >> 1) // 5
      return ("%d%d"):format(tens, bits - tens * 10)
    end
    return bits
  end
  return unsigned(x:to("i64"):totable())
end

---The elements of a tensor or of nested lists, in row-major order. Nil for anything else.
---@param value any
---@return tycho.Elements?
function compare.elements(value)
  local elements = { shape = {} }
  if core.role(value) then
    elements.shape, elements.dtype = value.shape, value.dtype
    gather(listed(value), elements.shape, 1, elements)
    return elements
  end
  local first = value
  while type(first) == "table" and #elements.shape < DEEPEST do
    elements.shape[#elements.shape + 1], first = #first, first[1]
  end
  return gather(value, elements.shape, 1, elements) and elements or nil
end

---@param value any
---@param digits integer
---@return string
local function show(value, digits)
  if math.type(value) ~= "float" then return tostring(value) end
  if value ~= value then return "nan" end
  return (("%." .. digits .. "g"):format(value):gsub("[^%w+-]+", "."))
end

---@param elements tycho.Elements
---@return string
local function type_of(elements)
  return ("%s[%s]"):format(elements.dtype or "", table.concat(elements.shape, ", "))
end

---@param shape integer[]
---@param offset integer from 0
---@return string
local function position(shape, offset)
  local index = {}
  for axis = #shape, 1, -1 do
    index[axis], offset = offset % shape[axis] + 1, offset // shape[axis]
  end
  return "[" .. table.concat(index, ", ") .. "]"
end

---The coarser dtype sets the default, and integers are exact.
---@param a tycho.Elements
---@param b tycho.Elements
---@param options tycho.Closeness
---@return number rtol, number atol
local function tolerances(a, b, options)
  if options.rounding then return options.rounding[a.dtype] or 0, options.rounding[a.dtype] or 0 end
  local rtol = math.max(RTOL[a.dtype] or 0, RTOL[b.dtype] or 0)
  if not (a.dtype or b.dtype) then rtol = RTOL.f64 end
  return options.rtol or rtol, options.atol or (rtol > 0 and ATOL or 0)
end

---@param a number|boolean
---@param b number|boolean
---@return number # infinite where no tolerance could help
local function distance(a, b)
  if type(a) ~= "number" or type(b) ~= "number" then return math.huge end
  local gap = math.abs(a + 0.0 - b)
  if gap < 2 ^ 62 then gap = math.abs(a - b) end -- exact for large integers, and cannot wrap
  return gap == gap and gap or math.huge
end

---The worst element is the one that is furthest beyond its tolerance.
---@param expected tycho.Elements
---@param actual tycho.Elements
---@param options tycho.Closeness
---@return string?
function compare.element_difference(expected, actual, options)
  local rtol, atol = tolerances(expected, actual, options)
  local count, worst, worst_excess = 0, 0, 0
  for i = 1, #expected do
    local a, b = expected[i], actual[i]
    if a ~= b and not (options.equal_nan and a ~= a and b ~= b) then
      local excess = distance(a, b)
      if excess < math.huge then excess = excess - (atol + rtol * math.abs(a + 0.0)) end
      if excess > 0 then count = count + 1 end
      if excess > worst_excess then
        worst, worst_excess = i, excess
      end
    end
  end
  if count == 0 then return nil end
  local a, b, digits = expected[worst], actual[worst], 7
  while digits < 17 and show(a, digits) == show(b, digits) do
    digits = digits + 1
  end
  local values = ("expected %s, got %s"):format(show(a, digits), show(b, digits))
  local limits = ("rtol %s, atol %s"):format(show(rtol, 3), show(atol, 3))
  if a ~= a and b ~= b then limits = "to let NaN match NaN, pass { equal_nan = true }" end
  if #expected.shape == 0 then
    return ("1 of 1 elements differs: %s (%s)"):format(values, limits)
  end
  return ("%d of %d elements %s; the worst is at %s: %s (%s)"):format(
    count,
    #expected,
    count == 1 and "differs" or "differ",
    position(expected.shape, worst - 1),
    values,
    limits
  )
end

---@return boolean
local function same_bytes(a, b)
  return core.role(a)
    and core.role(b)
    and a.dtype == b.dtype
    and table.concat(a.shape, ",") == table.concat(b.shape, ",")
    and a:tobytes() == b:tobytes()
end

---@return string? difference, string? path
local function walk(expected, actual, options, path, depth)
  if depth > DEEPEST then check.refuse("the tables are cyclic, or nested over %d deep", DEEPEST) end
  expected, actual = compare.plain(expected), compare.plain(actual)
  if options.equal_nan and same_bytes(expected, actual) then return nil end
  local a, b = compare.elements(expected), compare.elements(actual)
  if a and b then
    local dtypes_differ = options.same_dtype and a.dtype and b.dtype and a.dtype ~= b.dtype
    if dtypes_differ or table.concat(a.shape, ",") ~= table.concat(b.shape, ",") then
      local what = dtypes_differ and "dtypes" or "shapes"
      return ("the %s differ: expected %s, got %s"):format(what, type_of(a), type_of(b)), path
    end
    return compare.element_difference(a, b, options), path
  end
  if type(expected) ~= "table" or type(actual) ~= "table" then
    if rawequal(expected, actual) then return nil end
    return ("expected %s, got %s"):format(core.describe(expected), core.describe(actual)), path
  end
  for _, side in ipairs { expected, actual } do
    for _, key in ipairs(tree.keys(side)) do
      if side == expected or expected[key] == nil then
        local found, at = walk(expected[key], actual[key], options, tree.join(path, key), depth + 1)
        if found then return found, at end
      end
    end
  end
end

---@param expected any
---@param actual any
---@param options tycho.Closeness
---@return string? # nil if they are close
function compare.difference(expected, actual, options)
  local found, path = walk(expected, actual, options, "", 1)
  return found and (path == "" and found or ("in '%s', %s"):format(path, found))
end

return compare
