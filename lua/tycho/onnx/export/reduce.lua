-- Writes reductions, running sums and orders. ONNX does not say what those that compare make of a
-- NaN, so the model looks for NaNs itself.
local dtypes = require "tycho.dtypes"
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

-- Runtimes compare few integer types. This gives numbers of one of those, in the order of the
-- operand's, and a function that turns such numbers back.
local function comparable(g, op, x)
  local row = dtypes.named[op.inputs[1].dtype]
  if row.kind == "float" or row.kind == "signed" and row.size >= 4 then
    return x, function(y) return y end
  end
  local function restore(y) return g:cast(y, row.name) end
  if row.size < 8 then return g:cast(x, row.size < 4 and "i32" or "f64"), restore end
  local function flip_sign(y) return g:add("BitwiseXor", { y, math.mininteger }) end
  return flip_sign(g:cast(x, "i64")), function(y) return restore(flip_sign(y)) end
end

-- Applies `total` to integers as i64, which wraps round as u64 does.
local function in_i64(g, op, x, total)
  local y = total(op.inputs[1].dtype == "i64" and x or g:cast(x, "i64"))
  return op.results[1].dtype == "i64" and y or g:cast(y, op.results[1].dtype)
end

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
    if types.is_float(op.inputs[1]) then return #axes == 0 and x or reduce(g, op_type, x, axes) end
    return in_i64(g, op, x, function(y)
      for _, axis in ipairs(axes) do
        y = EXACTLY[name](g, y, axis, op.inputs[1].ndim)
      end
      return (op.attrs.keepdims or #axes == 0) and y or g:add("Squeeze", { y, from_0(axes) })
    end)
  end
end

-- Gives each axis that is empty one element, `zero`.
local function fill_empty(g, op, x, axes, zero)
  for _, axis in ipairs(axes) do
    if op.inputs[1].shape[axis] <= 0 then
      local missing = g:cast(g:add("Equal", { g:size(x, axis), 0 }), "i64")
      x = g:add("Pad", { x, g:vector { 0, missing }, zero, { axis - 1 } })
    end
  end
  return x
end

for name, op_type in pairs { max = "ReduceMax", min = "ReduceMin" } do
  writers[name] = function(g, op, x)
    local axes, dtype = op.attrs.axes, op.inputs[1].dtype
    if #axes == 0 then return x end
    local restore
    x, restore = comparable(g, op, x)
    if op.attrs.empty_is_0 then
      x = fill_empty(g, op, x, axes, dtype == "u64" and math.mininteger or "")
    else
      forbid_empty(g, op, x, axes)
    end
    local y = reduce(g, op_type, x, axes)
    if not types.is_float(op.inputs[1]) then return restore(y) end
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
    local index = find(op_type, (comparable(g, op, x)))
    if not types.is_float(op.inputs[1]) then return g:from_0(index) end
    local first_nan = find("ArgMax", g:cast(g:add("IsNaN", { x }), "f32"))
    return g:from_0(g:add("Where", { has_nan(g, x, axes), first_nan, index }))
  end
end

function writers.cumsum(g, op, x)
  local function running_sums(y) return g:add("CumSum", { y, op.attrs.axis - 1 }) end
  return types.is_float(op.inputs[1]) and running_sums(x) or in_i64(g, op, x, running_sums)
end

-- Numbers in the same order, in which NaN is the largest.
local function sort_keys(g, op, x)
  if not types.is_float(op.inputs[1]) then return (comparable(g, op, x)) end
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

function writers.nms(g, _, boxes, scores, ...)
  local inputs = { boxes, scores }
  for i, scalar in ipairs { ... } do
    inputs[2 + i] = g:vector { scalar }
  end
  return g:from_0(g:add("NonMaxSuppression", inputs))
end

function writers.nonzero(g, op, x)
  local mask = op.inputs[1].dtype == "bool" and x or g:cast(x, "bool")
  return g:from_0(g:add("Transpose", { g:add("NonZero", { mask }) }))
end

return writers
