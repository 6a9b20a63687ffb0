-- ONNX's ops that read or write at given positions. Those count from 0, or from the end.
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"
local types = require "tycho.onnx.types"
local values = require "tycho.onnx.values"

local FROM_0 = { base = 0 }

---@type tycho.onnx.Rules
local rules = {}

-- One that is out of range stays as it is, for the error to show.
local function from_start(indices, size)
  if values.is_constant(indices) and indices:numel() == 1 then
    if values.items(indices)[1] >= 0 then return indices end
  end
  indices = indices:to "i64"
  return ty.where(indices:lt(0) & indices:ge(-size), indices + size, indices)
end

function rules.Gather(n)
  local x, indices = n:tensors(2)
  local axis = n:axis(x.ndim, 0)
  local position, size =
    values.is_constant(indices) and indices.ndim == 0 and indices:item(), x.shape[axis]
  if position and (size < 0 or position >= -size and position < size) then
    local index = sizes.times(axis - 1, {})
    index[axis] = position < 0 and position or position + 1
    return x[index]
  end
  return x:take(axis, from_start(indices, x:size(axis)), FROM_0)
end

function rules.GatherElements(n)
  local x, indices = n:tensors(2)
  local axis = n:axis(x.ndim, 0)
  return x:gather(axis, from_start(indices, x:size(axis)), FROM_0)
end

-- The last axis of `indices` holds positions on the axes of `x` that follow the first `batch`.
-- Gives `x` with all those axes merged, the positions on the merged axis, and the other sizes.
local function merge_indexed(x, indices, batch)
  local depth, shape, flat = indices.shape[indices.ndim], sizes.shape(x), 0
  if depth < 0 then faults.unimplemented "the last size of the indices must be fixed" end
  if depth < 1 or batch < 0 or batch >= indices.ndim or batch + depth > x.ndim then
    faults.invalid("%d batch axes and %d indexed ones do not fit in %d", batch, depth, x.ndim)
  end
  if batch > 0 then
    local starts = sizes.iota(sizes.product(shape, 1, batch))
    flat =
      starts:reshape(sizes.join(sizes.shape(x, 1, batch), sizes.times(indices.ndim - 1 - batch, 1)))
  end
  for i = 1, depth do
    local size, column = shape[batch + i], sizes.cut(indices, indices.ndim, i - 1, i):squeeze(-1)
    flat = flat * size + sizes.iota(size):take(1, from_start(column, size), FROM_0)
  end
  return x:flatten(1, batch + depth), flat, sizes.shape(x, batch + depth + 1)
end

function rules.GatherND(n)
  local rows, positions = merge_indexed(n:tensor(1), n:ranked(2, 1), n:int("batch_dims", 0))
  return rows:take(1, positions, FROM_0)
end

local COMBINE = { mul = ty.mul, max = ty.maximum, min = ty.minimum }

-- Each iteration applies one of the updates that remain for each element.
local function scatter_in_turns(x, axis, indices, updates, combine)
  local size = x:size(axis)
  indices = sizes.iota(size):take(1, indices, FROM_0)
  local serials = sizes.iota(indices:numel()):reshape(sizes.shape(indices))
  local function remain(_, waiting) return waiting:any() end
  local function iterate(padded, waiting)
    local targets = ty.where(waiting, indices, size)
    local winners = padded:zeros_like("i64"):scatter(axis, targets, serials, FROM_0)
    local wins = waiting & winners:gather(axis, targets, FROM_0):eq(serials)
    local new = combine(padded:gather(axis, targets, FROM_0), updates)
    return padded:scatter(axis, ty.where(wins, indices, size), new, FROM_0), waiting & ~wins
  end
  local padded =
    ty.while_loop(remain, iterate, sizes.pad(x, axis, 0, 1, 0), indices:ones_like "bool")
  return sizes.cut(padded, axis, 0, size)
end

local function scatter(n, x, axis, indices, updates)
  local reduction = n:choice("reduction", "none", "add", "mul", "max", "min")
  if reduction == "none" then return x:scatter(axis, indices, updates, FROM_0) end
  if reduction == "add" then return x:scatter_add(axis, indices, updates, FROM_0):to(x.dtype) end
  return scatter_in_turns(x, axis, indices, updates, COMBINE[reduction])
end

function rules.ScatterElements(n)
  local x, indices, updates = n:tensors(3)
  local axis = n:axis(x.ndim, 0)
  return scatter(n, x, axis, from_start(indices, x:size(axis)), updates)
end
rules.Scatter = rules.ScatterElements

function rules.ScatterND(n)
  local x = n:tensor(1)
  local rows, positions, rest = merge_indexed(x, n:ranked(2, 1), 0)
  local shape = sizes.join(positions:numel(), rest)
  positions = sizes.along(positions:flatten(), 1, #shape):expand(shape)
  return scatter(n, rows, 1, positions, n:tensor(3):reshape(shape)):reshape(sizes.shape(x))
end

function rules.OneHot(n)
  local labels, depth, levels = n:tensor(1):to "i64", n:scalar(2), n:tensor(3)
  if types.is_float(n:tensor(2)) then depth = sizes.floor(depth) end
  local axis = n:axis(labels.ndim + 1, -1)
  if n.opset >= 11 then labels = from_start(labels, depth) end
  local classes = sizes.along(sizes.iota(depth), axis, labels.ndim + 1)
  return ty.where(labels:unsqueeze(axis):eq(classes), levels[2], levels[1])
end

function rules.NonZero(n) return n:tensor(1):nonzero(FROM_0):transpose() end

function rules.Compress(n)
  local x, chosen = n:tensor(1), n:ranked(2, 1, 1):nonzero(FROM_0):flatten()
  if not n.attributes.axis then return x:flatten():take(1, chosen, FROM_0) end
  return x:take(n:axis(x.ndim), chosen, FROM_0)
end

function rules.ReverseSequence(n)
  local x, time, batch = n:ranked(1, 2), n:int("time_axis", 0) + 1, n:int("batch_axis", 1) + 1
  sizes.demand(time * batch == 2 and time > 0, "time_axis and batch_axis must be 0 and 1")
  local steps = sizes.along(sizes.iota(x:size(time)), time, x.ndim)
  local lengths = sizes.along(n:ranked(2, 1, 1), batch, x.ndim)
  local sources = ty.where(steps:lt(lengths), lengths - 1 - steps, steps)
  return x:gather(time, sources:expand(sizes.shape(x)), FROM_0)
end

return rules
