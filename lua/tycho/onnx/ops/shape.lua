-- ONNX's ops that rearrange, cut, join and pad. Shapes and axes may be known only at run time.
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"

---@type tycho.onnx.Rules
local rules = {}

-- A size that is fed may turn out to be -1, which Tycho's reshape takes only as a number.
local function resolve_open(shape, x)
  local may_be_open, others = false, {}
  for i, size in ipairs(shape) do
    if size == -1 then return shape end
    may_be_open = may_be_open or sizes.eq(size, -1) ~= false
    others[i] = sizes.where(sizes.eq(size, -1), 1, size)
  end
  if not may_be_open then return shape end
  local rest = sizes.div(x:numel(), sizes.max(sizes.product(others), 1))
  return sizes.times(
    #shape,
    function(i) return sizes.where(sizes.eq(shape[i], -1), rest, shape[i]) end
  )
end

-- A size that was taken from an axis is meant as it is, even when that axis is empty.
function rules.Reshape(n)
  local x, shape = n:tensor(1), n:sizes(2)
  for axis = 1, n:flag "allowzero" and 0 or math.min(#shape, x.ndim) do
    local size = shape[axis]
    if size == 0 or not (sizes.is_known(size) or sizes.is_natural(size)) then
      shape[axis] = sizes.where(sizes.eq(size, 0), sizes.of(x, axis), size)
    end
  end
  return x:reshape(resolve_open(shape, x))
end

function rules.Flatten(n)
  local x, axis = n:tensor(1), n:int("axis", 1)
  local shape, split = sizes.shape(x), axis == x.ndim and axis or sizes.axis(axis, x.ndim) - 1
  return x:reshape { sizes.product(shape, 1, split), sizes.product(shape, split + 1) }
end

function rules.Squeeze(n)
  local x, axes = n:tensor(1), n:list(2, "axes")
  local shape = sizes.shape(x)
  if not axes and not sizes.are_known(shape) then
    faults.unimplemented "without axes, its rank would depend on sizes that are known only at run time"
  end
  if not axes then return x:squeeze() end
  return x:reshape(sizes.unmarked(shape, sizes.marks(axes, x.ndim), x.ndim - #axes))
end

function rules.Unsqueeze(n)
  local x, axes = n:tensor(1), n:sizes(2, "axes")
  local old, new, passed = sizes.shape(x), {}, 0
  for axis, is_new in ipairs(sizes.marks(axes, x.ndim + #axes)) do
    passed, new[axis] = passed + 1 - is_new, 1
    for i, size in ipairs(old) do
      new[axis] = sizes.where(sizes.eq(passed * (1 - is_new), i), size, new[axis])
    end
  end
  return x:reshape(new)
end

function rules.Transpose(n)
  local x = n:tensor(1)
  local order = n:attribute("perm", "ints", sizes.times(x.ndim, function(i) return x.ndim - i end))
  return x:permute(sizes.times(#order, function(i) return sizes.axis(order[i], x.ndim) end))
end

-- The shape broadcasts too: its size of 1 keeps that of `x`.
function rules.Expand(n)
  local x, shape = n:tensor(1), n:sizes(2)
  shape = sizes.join(sizes.times(x.ndim - #shape, 1), shape)
  for axis, size in ipairs(sizes.shape(x)) do
    local at = #shape - x.ndim + axis
    if size ~= 1 and not sizes.same(size, shape[at]) then
      shape[at] = sizes.where(sizes.eq(shape[at], 1), size, shape[at])
    end
  end
  return x:expand(shape)
end

function rules.Tile(n)
  local x, repeats = n:tensor(1), n:sizes(2)
  if #repeats ~= x.ndim then
    faults.invalid("there are %d repeats for %d axes", #repeats, x.ndim)
  end
  for axis, count in ipairs(repeats) do
    if count ~= 1 then
      local shape = sizes.shape(x)
      local before, after = sizes.product(shape, 1, axis - 1), sizes.product(shape, axis)
      shape[axis] = sizes.mul(shape[axis], count)
      x = x:reshape({ before, 1, after }):expand({ before, count, after }):reshape(shape)
    end
  end
  return x
end

function rules.Concat(n) return ty.concat(n:all(), n:axis(n:tensor(1).ndim)) end

function rules.Split(n)
  local x, count = n:tensor(1), #n.outputs
  local axis, lengths = n:axis(x.ndim, 0), n:list(2, "split")
  local total, parts, start = sizes.of(x, axis), {}, 0
  if lengths and #lengths ~= count then
    faults.invalid("there are %d lengths for %d outputs", #lengths, count)
  end
  local each = not lengths and sizes.ceil_div(total, count)
  for i = 1, count do
    local stop = lengths and sizes.add(start, lengths[i]) or sizes.min(sizes.mul(each, i), total)
    parts[i], start = sizes.cut(x, axis, start, stop), stop
  end
  if lengths then sizes.demand(sizes.eq(start, total), "the lengths do not add up to the axis") end
  return table.unpack(parts)
end

local function slice_axis(x, axis, start, stop, step)
  if start == 0 and step == 1 and stop == math.maxinteger then return x end
  sizes.demand(step ~= 0, "a step is 0")
  local size, backward = sizes.of(x, axis), sizes.where(sizes.lt(step, 0), 1, 0)
  local last = sizes.sub(size, backward)
  start = sizes.min(sizes.max(sizes.wrap(start, size), 0), last)
  stop = sizes.min(sizes.max(sizes.wrap(stop, size), -backward), last)
  if not sizes.is_known(step) then
    local count = sizes.max(-((start - stop) // step), 0)
    return x:take(axis, sizes.iota(count) * step + start, { base = 0 })
  end
  if step > 0 then return sizes.cut(x, axis, start, sizes.max(stop, start), step) end
  return sizes.cut(x, axis, start, sizes.min(stop, start) + 2, step)
end

function rules.Slice(n)
  local x, axes, steps = n:tensor(1), n:list(4, "axes"), n:list(5)
  local function spread(list, other) return sizes.spread(axes, list, sizes.times(x.ndim, other)) end
  local starts, stops = spread(n:sizes(2, "starts"), 0), spread(n:sizes(3, "ends"), math.maxinteger)
  steps = steps and spread(steps, 1) or sizes.times(x.ndim, 1)
  for axis = 1, x.ndim do
    x = slice_axis(x, axis, starts[axis], stops[axis], steps[axis])
  end
  return x
end

-- For each mode of padding, the element that a position outside the axis repeats.
local SOURCES = {
  edge = function(position, size) return position:minimum(size - 1):maximum(0) end,
  wrap = function(position, size) return position % size end,
  reflect = function(position, size)
    local period = sizes.max(2 * size - 2, 1)
    return (position % period):minimum(-position % period)
  end,
}

local function pad_axis(x, axis, before, after, mode)
  x = sizes.pad(x, axis, sizes.min(before, 0), sizes.min(after, 0), 0)
  before, after = sizes.max(before, 0), sizes.max(after, 0)
  if before == 0 and after == 0 then return x end
  local size = sizes.of(x, axis)
  local positions = sizes.iota(size + before + after) - before
  return x:take(axis, SOURCES[mode](positions, size), { base = 0 })
end

function rules.Pad(n)
  local x, pads, axes = n:tensor(1), n:sizes(2, "pads"), n:list(4)
  local count, mode =
    axes and #axes or x.ndim, n:choice("mode", "constant", "edge", "reflect", "wrap")
  if #pads ~= 2 * count then faults.invalid("there are %d pads for %d axes", #pads, count) end
  local value = n.inputs[3] and n:tensor(3):reshape {} or n:float("value", 0)
  local function side(from)
    return sizes.spread(
      axes,
      table.move(pads, from + 1, from + count, 1, {}),
      sizes.times(x.ndim, 0)
    )
  end
  local before, after = side(0), side(count)
  for axis = 1, x.ndim do
    if mode == "constant" then
      x = sizes.pad(x, axis, before[axis], after[axis], value)
    else
      x = pad_axis(x, axis, before[axis], after[axis], mode)
    end
  end
  return x
end

function rules.CenterCropPad(n)
  local x = n:tensor(1)
  local old = sizes.shape(x)
  for axis, size in ipairs(sizes.spread(n:attribute("axes", "ints", false) or nil, n:sizes(2), old)) do
    if not sizes.same(size, old[axis]) then
      local growth = size - old[axis]
      local before = sizes.where(sizes.lt(growth, 0), -(-growth // 2), growth // 2)
      x = sizes.pad(x, axis, before, growth - before, 0)
    end
  end
  return x
end

local function blocks_of(n)
  local block = n:int "blocksize"
  sizes.demand(block > 0, "blocksize must be at least 1")
  return block, table.unpack(sizes.shape(n:ranked(1, 4, 4)))
end

function rules.DepthToSpace(n)
  local block, batch, channels, height, width = blocks_of(n)
  local x, depth = n:tensor(1), channels // (block * block)
  if n:choice("mode", "DCR", "CRD") == "DCR" then
    x = x:reshape({ batch, block, block, depth, height, width }):permute { 1, 4, 5, 2, 6, 3 }
  else
    x = x:reshape({ batch, depth, block, block, height, width }):permute { 1, 2, 5, 3, 6, 4 }
  end
  return x:reshape { batch, depth, height * block, width * block }
end

function rules.SpaceToDepth(n)
  local block, batch, channels, height, width = blocks_of(n)
  height, width = height // block, width // block
  local x = n:tensor(1):reshape { batch, channels, height, block, width, block }
  return x:permute({ 1, 4, 6, 2, 3, 5 }):reshape { batch, channels * block * block, height, width }
end

return rules
