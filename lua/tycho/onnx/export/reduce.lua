-- Writes reductions, running sums and orders. ONNX does not say what those that compare make of a
-- NaN, so the model looks for NaNs itself.
local sizes = require "tycho.onnx.sizes"
local types = require "tycho.onnx.types"

---@type tycho.onnx.Writers
local writers = {}

local LARGEST_F64 = 0x1.fffffffffffffp1023

local function from_0(axes)
  return sizes.times(#axes, function(i) return axes[i] - 1 end)
end

local function reduce(g, op_type, x, axes)
  return g:add(op_type, { x, from_0(axes), keepdims = g.op.attrs.keepdims })
end

-- A sum of magnitudes is NaN only if one of them is.
local function has_nan(g, x, axes) return g:add("IsNaN", { reduce(g, "ReduceL1", x, axes) }) end

local function forbid_empty(g, op, x, axes)
  for _, axis in ipairs(g.model.are_shapes_checked and {} or axes) do
    if op.inputs[1].shape[axis] < 0 then
      local message = ("axis %d is empty"):format(axis)
      g:forbid(g:add("Equal", { g:size(x, axis), 0 }), "InvalidArgument", message)
    end
  end
end

local function comparable(g, op, x) return op.inputs[1].dtype == "bool" and g:cast(x, "i32") or x end

-- ONNX Runtime sums and multiplies integers as f64, which loses their low bits. These reduce one
-- axis of i64 exactly, and keep it.
local EXACTLY = {}

function EXACTLY.sum(g, x, axis)
  local padded = g:add("Pad", { x, { 1, 0 }, "", { axis - 1 } })
  return g:add("Gather", { g:add("CumSum", { padded, axis - 1 }), { -1 }, axis = axis - 1 })
end

function EXACTLY.prod(g, x, axis, rank)
  local function multiply(inner, i, carried)
    local slice = inner:add("Gather", { x, inner:vector { i }, axis = axis - 1 })
    return { g:constant(true, "bool"), inner:add("Mul", { carried[1], slice }) }
  end
  local ones = g:add("Expand", { 1, g:add("Shape", { g:add("ReduceSum", { x, { axis - 1 } }) }) })
  local like = { kind = "dense", dtype = "i64", shape = sizes.times(rank, -1) }
  return g:loop(g:size(x, axis), "", { ones }, { like }, multiply)
end

for name, op_type in pairs { sum = "ReduceSum", prod = "ReduceProd" } do
  writers[name] = function(g, op, x)
    local axes = op.attrs.axes
    if #axes == 0 then return x end
    if types.is_float(op.inputs[1]) then return reduce(g, op_type, x, axes) end
    for _, axis in ipairs(axes) do
      x = EXACTLY[name](g, x, axis, op.inputs[1].ndim)
    end
    return op.attrs.keepdims and x or g:add("Squeeze", { x, from_0(axes) })
  end
end

-- Gives each axis that is empty one element, a 0.
local function fill_empty(g, op, x, axes)
  for _, axis in ipairs(axes) do
    if op.inputs[1].shape[axis] <= 0 then
      local missing = g:cast(g:add("Equal", { g:size(x, axis), 0 }), "i64")
      x = g:add("Pad", { x, g:vector { 0, missing }, "", { axis - 1 } })
    end
  end
  return x
end

for name, op_type in pairs { max = "ReduceMax", min = "ReduceMin" } do
  writers[name] = function(g, op, x)
    local axes, dtype = op.attrs.axes, op.inputs[1].dtype
    if #axes == 0 then return x end
    if op.attrs.empty_is_0 then
      x = fill_empty(g, op, x, axes)
    else
      forbid_empty(g, op, x, axes)
    end
    local y = reduce(g, op_type, comparable(g, op, x), axes)
    if not types.is_float(op.inputs[1]) then return dtype == "bool" and g:cast(y, dtype) or y end
    return g:add("Where", { has_nan(g, x, axes), g:constant(0 / 0, dtype), y })
  end
end

for name, op_type in pairs { argmax = "ArgMax", argmin = "ArgMin" } do
  writers[name] = function(g, op, x)
    local axes = { op.attrs.axis }
    local function find(which, among)
      return g:add(which, { among, axis = axes[1] - 1, keepdims = op.attrs.keepdims })
    end
    forbid_empty(g, op, x, axes)
    local index = find(op_type, comparable(g, op, x))
    if not types.is_float(op.inputs[1]) then return g:from_0(index) end
    local first_nan = find("ArgMax", g:cast(g:add("IsNaN", { x }), "f32"))
    return g:from_0(g:add("Where", { has_nan(g, x, axes), first_nan, index }))
  end
end

function writers.cumsum(g, op, x) return g:add("CumSum", { x, op.attrs.axis - 1 }) end

-- Numbers in the same order, in which NaN is the largest.
local function sort_keys(g, op, x)
  if not types.is_float(op.inputs[1]) then return comparable(g, op, x) end
  x = g:cast(x, "f64")
  local finite = g:add("Min", { x, g:constant(LARGEST_F64, "f64") })
  return g:add("Where", { g:add("IsNaN", { x }), g:constant(math.huge, "f64"), finite })
end

function writers.ranking(g, op, x)
  local attrs, keys = op.attrs, sort_keys(g, op, x)
  local count = g:vector { attrs.count >= 0 and attrs.count or g:size(x, attrs.axis) }
  local _, indices =
    g:add("TopK", { keys, count, axis = attrs.axis - 1, largest = attrs.descending }, 2)
  return g:from_0(indices)
end

function writers.nonzero(g, op, x)
  local mask = op.inputs[1].dtype == "bool" and x or g:cast(x, "bool")
  return g:from_0(g:add("Transpose", { g:add("NonZero", { mask }) }))
end

return writers
