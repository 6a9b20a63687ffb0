-- ONNX's reductions and running sums.
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"
local types = require "tycho.onnx.types"

---@type tycho.onnx.Rules
local rules = {}

-- With axes that are fed, every axis is split into a part that stays and a part that is reduced,
-- one of which has size 1. An element that changes nothing keeps the second from being empty.
local function over_fed_axes(x, marks, reduce, neutral)
  local shape = sizes.shape(x)
  for axis, mark in ipairs(marks) do
    local is_reduced = sizes.eq(mark, 1)
    local kept, gone =
      sizes.where(is_reduced, 1, shape[axis]), sizes.where(is_reduced, shape[axis], 1)
    shape[axis] = kept
    x = x:reshape { sizes.product(shape, 1, axis), gone, sizes.product(shape, axis + 1) }
    x = reduce(sizes.pad(x, 2, 0, 1, neutral), 2)
  end
  return x, shape
end

---Gives a function that reduces a tensor of the input's shape as the node asks, and the number of
---elements that go into each result.
local function reducer(n, shape)
  local axes, keepdims, rank = n:list(2, "axes") or {}, n:flag("keepdims", 1), #shape
  if #axes == 0 and not n:flag "noop_with_empty_axes" then
    axes = sizes.times(rank, function(axis) return axis - 1 end)
  end
  local marks, chosen = sizes.marks(axes, rank), {}
  for axis, mark in ipairs(marks) do
    chosen[#chosen + 1] = mark == 1 and axis or nil
  end
  local function count()
    local function factor(axis) return sizes.where(sizes.eq(marks[axis], 1), shape[axis], 1) end
    return sizes.product(sizes.times(rank, factor))
  end
  local function apply(x, reduce, neutral)
    if #axes == 0 then return x end
    if not sizes.are_known(marks) then
      local result, kept = over_fed_axes(x, marks, reduce, neutral)
      return result:reshape(keepdims and kept or sizes.unmarked(kept, marks, rank - #axes))
    end
    for _, axis in ipairs(chosen) do
      if shape[axis] == 0 then x = sizes.pad(x, axis, 0, 1, neutral) end
    end
    return reduce(x, chosen, { keepdims = keepdims })
  end
  return apply, count
end

local function real(x) return types.is_float(x) and x or x:to "f64" end

local function norm(x, axes, options)
  return x:norm { axes = axes, keepdims = options and options.keepdims }
end

-- Each takes the input, and what `reducer` gives.
local REDUCTIONS = {
  Sum = function(x, over) return over(x, ty.sum, 0) end,
  Prod = function(x, over) return over(x, ty.prod, 1) end,
  Max = function(x, over) return over(x, ty.max, (types.limits(x.dtype))) end,
  Min = function(x, over) return over(x, ty.min, select(2, types.limits(x.dtype))) end,
  Mean = function(x, over, count) return real(over(x, ty.sum, 0)) / count() end,
  L1 = function(x, over) return over(x:abs(), ty.sum, 0) end,
  L2 = function(x, over) return over(real(x), norm, 0) end,
  SumSquare = function(x, over) return over(x * x, ty.sum, 0) end,
  LogSum = function(x, over) return real(over(x, ty.sum, 0)):log() end,
  LogSumExp = function(x, over) return over(real(x), ty.logsumexp, -math.huge) end,
}
for name, reduction in pairs(REDUCTIONS) do
  rules["Reduce" .. name] = function(n)
    local x = n:tensor(1)
    return reduction(types.widened(x), reducer(n, sizes.shape(x))):to(x.dtype)
  end
end

for op, find in pairs { ArgMax = ty.argmax, ArgMin = ty.argmin } do
  rules[op] = function(n)
    local x = n:tensor(1)
    local axis, options = n:axis(x.ndim, 0), { keepdims = n:flag("keepdims", 1), base = 0 }
    if not n:flag "select_last_index" then return find(x, axis, options) end
    return x:size(axis) - 1 - find(x:flip(axis), axis, options)
  end
end

function rules.CumSum(n)
  local x = n:tensor(1)
  local axis, sums = sizes.axis(n:scalar(2), x.ndim), x
  if not sizes.is_known(axis) then
    sums, axis = sizes.around(x, axis), 2
  end
  if n:flag "reverse" then sums = sums:flip(axis) end
  if n:flag "exclusive" then
    sums = sizes.cut(sizes.pad(sums, axis, 1, 0, 0), axis, 0, sums:size(axis))
  end
  sums = sums:cumsum(axis)
  if n:flag "reverse" then sums = sums:flip(axis) end
  return sums:reshape(sizes.shape(x)):to(x.dtype)
end

return rules
