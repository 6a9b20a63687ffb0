-- Arithmetic on sizes, each of which is a Lua number or a scalar that is known only at run time.
-- What is known folds away, so one rule serves both and leaves no needless op.
local core = require "tycho.core"
local faults = require "tycho.onnx.faults"
local ty = require "tycho"

local sizes = {}

---@alias tycho.onnx.Size any

-- The scalars that cannot be negative. One that is the size of an axis has its symbol.
local natural = setmetatable({}, { __mode = "k" })

---@param a any
---@return boolean
local function is_known(a) return type(a) ~= "userdata" end
sizes.is_known = is_known

---@param list any[]
---@return boolean
function sizes.are_known(list)
  for _, a in ipairs(list) do
    if not is_known(a) then return false end
  end
  return true
end

local function is_natural(a) return natural[a] ~= nil or type(a) == "number" and a >= 0 end
sizes.is_natural = is_natural

local function mark(result, holds)
  if holds and not is_known(result) then natural[result] = true end
  return result
end

---Whether two sizes are sure to be equal.
function sizes.same(a, b)
  return rawequal(a, b) or type(natural[a]) == "number" and natural[a] == natural[b]
end

---@param x tycho.Tensor
---@param axis integer
---@return tycho.onnx.Size
function sizes.of(x, axis)
  local size = x:size(axis)
  if not is_known(size) then natural[size] = core.onnx_symbol(x, axis) or true end
  return size
end

---@param x tycho.Tensor
---@param from? integer
---@param to? integer
---@return tycho.onnx.Size[]
function sizes.shape(x, from, to)
  local list = {}
  for axis = from or 1, to or x.ndim do
    list[#list + 1] = sizes.of(x, axis)
  end
  return list
end

function sizes.add(a, b)
  return a == 0 and b or b == 0 and a or mark(a + b, is_natural(a) and is_natural(b))
end

function sizes.sub(a, b) return b == 0 and a or a - b end

function sizes.mul(a, b)
  if a == 0 or b == 0 then return 0 end
  return a == 1 and b or b == 1 and a or mark(a * b, is_natural(a) and is_natural(b))
end

---Rounds down.
function sizes.div(a, b)
  if b == 0 then faults.invalid "a size is divided by zero" end
  return b == 1 and a or mark(a // b, is_natural(a) and is_natural(b))
end

function sizes.ceil_div(a, b) return sizes.div(sizes.add(a, b - 1), b) end

-- Exporters write the largest integer for "to the end".
local function is_endless(a) return is_known(a) and a >= 1 << 62 end

function sizes.min(a, b)
  if is_known(a) and is_known(b) then return math.min(a, b) end
  if is_endless(a) or b == 0 and is_natural(a) then return b end
  if is_endless(b) or a == 0 and is_natural(b) or sizes.same(a, b) then return a end
  return mark(ty.minimum(a, b), is_natural(a) and is_natural(b))
end

function sizes.max(a, b)
  if is_known(a) and is_known(b) then return math.max(a, b) end
  if a == 0 and is_natural(b) then return b end
  if b == 0 and is_natural(a) or sizes.same(a, b) then return a end
  return mark(ty.maximum(a, b), is_natural(a) or is_natural(b))
end

function sizes.eq(a, b)
  if sizes.same(a, b) then return true end
  if is_known(a) and is_known(b) then return false end
  if is_known(a) then
    a, b = b, a
  end
  if is_known(b) and b < 0 and is_natural(a) then return false end
  return ty.eq(a, b)
end

function sizes.lt(a, b)
  if is_known(a) and is_known(b) then return a < b end
  if b == 0 and is_natural(a) then return false end
  return ty.lt(a, b)
end

function sizes.where(test, a, b)
  if is_known(test) then return test and a or b end
  return sizes.same(a, b) and a or mark(ty.where(test, a, b), is_natural(a) and is_natural(b))
end

---Counts a negative position from the end.
function sizes.wrap(position, size)
  if is_natural(position) then return position end
  return sizes.where(sizes.lt(position, 0), position + size, position)
end

---@param list tycho.onnx.Size[]
---@param from? integer
---@param to? integer
function sizes.product(list, from, to)
  local known, unknown = 1, 1
  for i = from or 1, to or #list do
    if is_known(list[i]) then
      known = known * list[i]
    else
      unknown = sizes.mul(unknown, list[i])
    end
  end
  return sizes.mul(unknown, known)
end

---As a number or an f64 scalar.
function sizes.real(a) return is_known(a) and a + 0.0 or a:to "f64" end

---From a real, rounding down.
function sizes.floor(a)
  if not is_known(a) then return a:floor():to "i64" end
  return math.tointeger(a // 1) or faults.invalid("%s is not a size", a)
end

---Refuses the model, or the run, unless `test` holds.
---@param test any
---@param message string
function sizes.demand(test, message)
  if not test then faults.invalid("%s", message) end
  if test ~= true then ty.check(test, message) end
end

---The integers from 0, without `count`.
sizes.iota = core.onnx_iota

---Joins lists and single sizes into one list.
---@param ... any
---@return any[]
function sizes.join(...)
  local all = {}
  for _, part in ipairs { ... } do
    local list = type(part) == "table" and part or { part }
    table.move(list, 1, #list, #all + 1, all)
  end
  return all
end

---@param count integer
---@param value any or a function of the position
---@return any[]
function sizes.times(count, value)
  local list = {}
  for i = 1, count do
    list[i] = value
    if type(value) == "function" then list[i] = value(i) end
  end
  return list
end

---@param rank integer
function sizes.check_rank(rank)
  if rank > 8 then faults.unimplemented("it needs %d axes, and a tensor has at most 8", rank) end
end

---An axis of ONNX's, as one of Tycho's.
---@param axis tycho.onnx.Size
---@param rank integer
---@return tycho.onnx.Size
function sizes.axis(axis, rank)
  if not is_known(axis) then
    ty.check(axis:ge(-rank) & axis:lt(rank), ("an axis is outside %d..%d"):format(-rank, rank - 1))
  elseif axis < -rank or axis >= rank then
    faults.invalid("the axis %d is outside %d..%d", axis, -rank, rank - 1)
  end
  return sizes.wrap(axis, rank) + 1
end

---A list with an entry for each axis: that of `values` if it is among ONNX's `axes`, or else that
---of `others`. No axes means the first ones.
---@param axes tycho.onnx.Size[]?
---@param values tycho.onnx.Size[]
---@param others tycho.onnx.Size[]
---@return tycho.onnx.Size[]
function sizes.spread(axes, values, others)
  if axes and #axes ~= #values then
    faults.invalid("there are %d values for %d axes", #values, #axes)
  end
  sizes.check_rank(#others)
  local list = sizes.join(others)
  for i, value in ipairs(values) do
    local chosen = sizes.axis(axes and axes[i] or i - 1, #others)
    for axis = 1, #others do
      list[axis] = sizes.where(sizes.eq(chosen, axis), value, list[axis])
    end
  end
  return list
end

---For each of `rank` axes, 1 if it is among ONNX's `axes`, and else 0.
function sizes.marks(axes, rank)
  return sizes.spread(axes, sizes.times(#axes, 1), sizes.times(rank, 0))
end

---The `count` entries of a list that are not marked.
---@return tycho.onnx.Size[]
function sizes.unmarked(list, marks, count)
  local kept = {}
  if not sizes.are_known(marks) then
    local ordered = ty.stack(list):take(1, ty.stack(marks):argsort())
    return sizes.times(count, function(i) return ordered[i] end)
  end
  for i, mark_of in ipairs(marks) do
    if mark_of == 0 then kept[#kept + 1] = list[i] end
  end
  return kept
end

---The elements of an axis from `start`, counted from 0, and before `stop`. Both are in range.
---@param x tycho.Tensor
---@param axis integer
---@param step? integer above 0
---@return tycho.Tensor
function sizes.cut(x, axis, start, stop, step)
  local index = sizes.times(axis - 1, {})
  index[axis] = { sizes.add(start, 1), stop, step = step }
  return x[index]
end

---Pads one axis with a value; a negative margin cuts.
---@param x tycho.Tensor
---@param axis integer
---@return tycho.Tensor
function sizes.pad(x, axis, before, after, value)
  if not (is_natural(before) and is_natural(after)) then
    local stop = sizes.add(sizes.of(x, axis), sizes.min(after, 0))
    x = sizes.cut(x, axis, sizes.max(-before, 0), stop)
    before, after = sizes.max(before, 0), sizes.max(after, 0)
  end
  if before == 0 and after == 0 then return x end
  local margins = sizes.times(x.ndim, { 0, 0 })
  margins[axis] = { before, after }
  return x:pad(margins, { value = value })
end

---Gives a vector, or a matrix, the axes that line its first up with `axis` of `rank` axes.
---@param vector tycho.Tensor
---@return tycho.Tensor
function sizes.along(vector, axis, rank)
  if axis >= rank then return vector end
  return vector:reshape(sizes.join(sizes.shape(vector), sizes.times(rank - axis, 1)))
end

---Moves one axis to another place.
---@param x tycho.Tensor
---@return tycho.Tensor
function sizes.move(x, from, to)
  if from == to then return x end
  local order = sizes.times(x.ndim, function(axis) return axis end)
  table.insert(order, to, table.remove(order, from))
  return x:permute(order)
end

---`x` as `[before, size, after]` around an axis that may be known only at run time.
---@param x tycho.Tensor
---@return tycho.Tensor
function sizes.around(x, axis)
  local before, own, after = 1, 1, 1
  for i, size in ipairs(sizes.shape(x)) do
    before = sizes.mul(before, sizes.where(sizes.lt(i, axis), size, 1))
    own = sizes.where(sizes.eq(i, axis), size, own)
    after = sizes.mul(after, sizes.where(sizes.lt(axis, i), size, 1))
  end
  return x:reshape { before, own, after }
end

return sizes
