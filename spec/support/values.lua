-- Making tensors from plain Lua numbers, and comparing them with plain Lua numbers.
local assert = require "tycho.busted"
local ty = require "tycho"

local values = {}

---@param shape integer[]
---@return integer
function values.count(shape)
  local count = 1
  for _, size in ipairs(shape) do
    count = count * size
  end
  return count
end

---The elements in row-major order.
---@param x any a tensor
---@return any[]
function values.flat(x)
  local list = {}
  local function add(entry)
    if type(entry) ~= "table" then
      list[#list + 1] = entry
      return
    end
    for i = 1, #entry do
      add(entry[i])
    end
  end
  add(x:totable())
  return list
end

---@param shape integer[]
---@param dtype string
---@param element fun(i: integer): any gives element `i` in row-major order
---@return any
function values.generate(shape, dtype, element)
  local list = {}
  for i = 1, values.count(shape) do
    list[i] = element(i)
  end
  return ty.tensor(list, dtype):reshape(shape)
end

---1, 2, 3 and so on, in row-major order.
function values.counting(shape, dtype)
  return values.generate(shape, dtype or "i64", function(i) return i end)
end

---Uniform numbers from Lua's generator, by default `f64` from -1 to 1.
function values.noise(shape, dtype, low, high)
  low, high = low or -1, high or 1
  local function element() return low + (high - low) * math.random() end
  return values.generate(shape, dtype or "f64", element)
end

---The same elements, lying backwards along the first axis, with gaps, and in column-major order.
function values.strided(x)
  if x.ndim == 0 then return x end
  local reversed = {}
  for axis = 1, x.ndim do
    reversed[axis] = x.ndim + 1 - axis
  end
  local twin = x:flip(1):permute(reversed)
  local first = { [x.ndim + 1] = 1 }
  for axis = 1, x.ndim do
    first[axis] = {}
  end
  return ty.stack({ twin, twin:zeros_like() }, -1)[first]:permute(reversed):flip(1)
end

---@return string # such as "f32[2, 3]"
function values.type_of(x) return ("%s[%s]"):format(x.dtype, table.concat(x.shape, ", ")) end

---`assert.all_close` within `tolerance * (1 + |wanted|)`, where NaN matches NaN.
---@param wanted any a flat list, or a tensor, whose shape and dtype must then match too
---@param got any a tensor
---@param tolerance? number 0 by default
---@param label? string
function values.expect(wanted, got, tolerance, label)
  local options =
    { rtol = tolerance or 0, atol = tolerance or 0, equal_nan = true, same_dtype = true }
  if type(wanted) == "table" then got = values.flat(got) end
  return assert.all_close(wanted, got, options, label) -- a tail call, so a failure names the spec
end

return values
