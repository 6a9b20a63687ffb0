-- Writes the ops that hold, move and index data.
local core = require "tycho.core"
local sizes = require "tycho.onnx.sizes"
local types = require "tycho.onnx.types"

---@type tycho.onnx.Writers
local writers = {}

local function name_of(op) return (select(2, core.onnx_identify(op.results[1]))) end

function writers.input(_, op) return name_of(op) end

function writers.variable(g, op)
  local variable, model = op.attrs.variable, g.model
  local name = g:initializer(variable, name_of(op) or "variable")
  if core.role(variable) == "param" then model.parameters[#model.parameters + 1] = name end
  return name
end

function writers.constant(g, op)
  local x = op.attrs.value
  if x.kind == "dense" then return g:initializer(x, name_of(op)) end
  local elements = sizes.times(x:length():item(), function(i) return g:initializer(x:get(i)) end)
  if #elements > 0 then return g:add("SequenceConstruct", elements) end
  return g:add("SequenceEmpty", { dtype = types.CODES[x.dtype] })
end

for _, name in ipairs { "identity", "detach", "move" } do
  writers[name] = function(_, _, x) return x end
end

function writers.check_shape(g, _, x, ...)
  if g.model.are_shapes_checked then return x end
  local differs = g:negate(g:add("Equal", { g:add("Shape", { x }), g:shape(...) }))
  g:forbid(g:any(differs), "InvalidArgument", "a value does not have the shape that it must")
  return x
end

-- Only the state of the random numbers is ever assigned.
function writers.assign(_, _, _, new) return new end

function writers.tuple(_, _, ...) return { ... } end

function writers.tuple_pick(_, op, parts) return parts[op.attrs.index] end

function writers.size(g, op, x) return g:size(x, op.attrs.axis) end

function writers.iota(g, _, count) return g:add("Range", { 0, count, 1 }) end

function writers.reshape(g, _, x, ...)
  return g:add("Reshape", { x, g:shape(...), allowzero = true })
end

-- ONNX Runtime expands no bf16.
function writers.expand(g, op, x, ...)
  if op.inputs[1].dtype ~= "bf16" then return g:add("Expand", { x, g:shape(...) }) end
  return g:cast(g:add("Expand", { g:cast(x, "f32"), g:shape(...) }), "bf16")
end

function writers.permute(g, op, x)
  local axes = op.attrs.axes
  if #axes == 0 then return x end
  return g:add("Transpose", { x, perm = sizes.times(#axes, function(i) return axes[i] - 1 end) })
end

function writers.concat(g, op, ...) return g:add("Concat", { axis = op.attrs.axis - 1, ... }) end

-- An axis is summed where the target has size 1, which may show only at run time. Where it has
-- not, a spare axis in front is summed instead.
function writers.sum_to(g, op, x, ...)
  local shape, target = g:shape(...), op.results[1].shape
  local added = op.inputs[1].ndim - #target
  x = g:add("Unsqueeze", { x, { 0 } })
  for axis = 1, added + #target do
    local size = target[axis - added] or 1
    if size < 0 then
      local is_one = g:add("Equal", { g:add("Gather", { shape, { axis - added - 1 } }), 1 })
      x = g:add("ReduceSum", { x, g:add("Where", { is_one, axis, 0 }) })
    elseif size == 1 then
      x = g:add("ReduceSum", { x, { axis } })
    end
  end
  return g:add("Reshape", { x, shape, allowzero = true })
end

-- The first and the last position, from 0, of a range whose ends count from 1 or from the end.
-- ONNX would cut a range that is outside the axis, or count it from the end.
local function ends_of(g, op, x, from, to)
  local size = g:size(x, op.attrs.axis)
  local function position(given)
    return g:add("Add", { given, g:add("Where", { g:add("Less", { given, 0 }), size, -1 }) })
  end
  local first, last = position(from), position(to)
  if g.model.are_shapes_checked then return first, last end
  local low, high = first, last
  if op.attrs.step < 0 then
    low, high = last, first
  end
  local beyond = g:add("Add", { high, 1 })
  local is_outside = g:add("Or", { g:add("Less", { low, 0 }), g:add("Greater", { beyond, size }) })
  local is_bad = g:add("Or", { is_outside, g:add("Greater", { low, beyond }) })
  g:forbid(is_bad, "OutOfRange", ("an index or a range is outside axis %d"):format(op.attrs.axis))
  return first, last
end

local function range_of(g, op, x, from, to)
  local step, first, last = op.attrs.step, ends_of(g, op, x, from, to)
  return g:add("Range", { first, g:add("Add", { last, step > 0 and 1 or -1 }), step })
end

function writers.slice(g, op, x, from, to)
  local axis, step, first, last = op.attrs.axis - 1, op.attrs.step, g:number(from), g:number(to)
  if not (first and last and first ~= 0 and last ~= 0) then
    return g:add("Gather", { x, range_of(g, op, x, from, to), axis = axis })
  end
  local is_whole = first * last == -1 and first * step > 0
  local may_be_outside = op.inputs[1].shape[axis + 1] < 0 and not is_whole
  if may_be_outside and not g.model.are_shapes_checked then ends_of(g, op, x, from, to) end
  local stop = (last > 0 and last - 1 or last) + (step > 0 and 1 or -1)
  if step > 0 and last == -1 then stop = math.maxinteger end
  if step < 0 and last == 1 then stop = math.mininteger end
  return g:add("Slice", { x, { first > 0 and first - 1 or first }, { stop }, { axis }, { step } })
end

-- Writes whole slices, of which `part` has one for each of the `positions`.
local function scatter_slices(g, op, x, positions, part, reduction)
  local axis = op.attrs.axis
  local line = sizes.times(op.inputs[1].ndim, function(i) return i == axis and -1 or 1 end)
  positions = g:add("Expand", { g:add("Reshape", { positions, line }), g:add("Shape", { part }) })
  return g:add("ScatterElements", { x, positions, part, axis = axis - 1, reduction = reduction })
end

-- Each further range is written into the slices of the one before.
function writers.put_slice(g, op, x, part, from, to, ...)
  local range = range_of(g, op, x, from, to)
  if ... then
    local inner = { inputs = op.inputs, attrs = { axis = op.attrs.axis + 1, step = 1 } }
    local slices = g:add("Gather", { x, range, axis = op.attrs.axis - 1 })
    part = writers.put_slice(g, inner, slices, part, ...)
  end
  return scatter_slices(g, op, x, range, part)
end

for name, reduction in pairs { index_copy = "none", index_add = "add" } do
  writers[name] = function(g, op, x, indices, part)
    local shape = sizes.times(
      op.inputs[1].ndim,
      function(axis) return axis == op.attrs.axis and g:add("Size", { indices }) or g:size(x, axis) end
    )
    part = g:add("Reshape", { part, g:vector(shape), allowzero = true })
    return scatter_slices(g, op, x, g:to_0(indices, x), part, reduction)
  end
end

for name, op_type in pairs { take = "Gather", sparse_take = "Gather", gather = "GatherElements" } do
  writers[name] = function(g, op, x, indices)
    return g:add(op_type, { x, g:to_0(indices, x), axis = op.attrs.axis - 1 })
  end
end

function writers.resample(g, op, x, ...)
  local taps, like = { ... }, op.inputs[1]
  local zero = g:constant(0, like.dtype)
  for i = #taps // 2, 1, -1 do
    local axis, starts, weights = op.attrs.axis + i - 1, taps[2 * i - 1], taps[2 * i]
    local base, size = op.attrs.base, g:size(x, axis)
    local steps = g:add("Range", { -base, g:add("Sub", { g:size(weights, 2), base }), 1 })
    local indices = g:add("Add", { g:add("Unsqueeze", { starts, { 1 } }), steps })
    indices = g:add("Clip", { indices, 0, g:add("Sub", { size, 1 }) })
    if axis < like.ndim then
      weights =
        g:add("Unsqueeze", { weights, sizes.times(like.ndim - axis, function(k) return k + 1 end) })
    end
    local terms = g:add("Mul", { g:add("Gather", { x, indices, axis = axis - 1 }), weights })
    terms = g:select(like.dtype, g:add("Equal", { weights, zero }), zero, terms)
    x = g:add("ReduceSum", { terms, { axis }, keepdims = false })
  end
  return x
end

for name, reduction in pairs { scatter = "none", scatter_add = "add" } do
  writers[name] = function(g, op, x, indices, part)
    return g:add(
      "ScatterElements",
      { x, g:to_0(indices, x), part, axis = op.attrs.axis - 1, reduction = reduction }
    )
  end
end

return writers
