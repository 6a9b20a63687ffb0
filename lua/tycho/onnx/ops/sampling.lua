-- ONNX's ops that read images between their pixels.
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"
local weights = require "tycho.onnx.weights"
local windows = require "tycho.onnx.windows"

local FROM_0 = { base = 0 }

---@type tycho.onnx.Rules
local rules = {}

---The pixels around each position on one axis, on a new last axis, and their weights.
local function taps_at(positions, mode)
  positions = positions:unsqueeze(-1)
  if mode == "nearest" then return positions:round(), positions:ones_like() end
  local taps = positions:floor() + (mode == "cubic" and ty.range(-1, 2) or ty.range(0, 1))
  local distances = (taps - positions):abs()
  return taps, mode == "cubic" and weights.cubic(distances, -0.75) or weights.linear(distances)
end

---Reads `[batch, channels, ...]` at points, and gives `[batch, channels, points, taps]` weighted.
---Pixels outside the image are 0, unless `bring_in(taps, size)` moves them.
---@param points tycho.Tensor[] for each axis of an image, `[batch, points]`
local function weighted_taps(x, points, mode, bring_in)
  local places, shares
  for i, positions in ipairs(points) do
    local size, taps, own = x:size(i + 2), taps_at(positions, mode)
    if bring_in then taps = bring_in(taps, size) end
    own, taps = own * (taps:ge(0) & taps:lt(size)), taps:to("i64"):clamp(0, size - 1)
    places = places and (places:unsqueeze(4) * size + taps:unsqueeze(3)):flatten(3) or taps
    shares = shares and (shares:unsqueeze(4) * own:unsqueeze(3)):flatten(3) or own
  end
  local outer = sizes.shape(x, 1, 2)
  local flat = places:flatten(2):unsqueeze(2):expand(sizes.join(outer, -1))
  local read =
    x:flatten(3):gather(3, flat, FROM_0):reshape(sizes.join(outer, sizes.shape(places, 2)))
  return weights.apply(shares:unsqueeze(2):to(x.dtype), read)
end

local function reflect(positions, size, aligned)
  local low, span = aligned and 0 or -0.5, aligned and sizes.max(size - 1, 1) or size
  local offset = (positions - low) % (2 * span)
  return (offset:minimum(2 * span - offset) + low):clamp(0, size - 1)
end

function rules.GridSample(n)
  local x, aligned = n:ranked(1, 3), n:flag "align_corners"
  local grid, points = n:ranked(2, x.ndim, x.ndim), {}
  local mode = n:choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic"):gsub("^bi", "")
  local bring_in = ({
    border = function(positions, size) return positions:clamp(0, size - 1) end,
    reflection = function(positions, size) return reflect(positions, size, aligned) end,
  })[n:choice("padding_mode", "zeros", "border", "reflection")]
  for i = 1, x.ndim - 2 do
    local size, fractions = x:size(i + 2), (grid:flatten(2, -2)[{ {}, {}, -i }] + 1) / 2
    points[i] = aligned and fractions * (size - 1) or fractions * size - 0.5
    if bring_in and mode ~= "cubic" then points[i] = bring_in(points[i], size) end
  end
  local y = weighted_taps(x:to(grid.dtype), points, mode, bring_in):sum(4):to(x.dtype)
  return y:reshape(sizes.join(sizes.shape(x, 1, 2), sizes.shape(grid, 2, x.ndim - 1)))
end

function rules.AffineGrid(n)
  local theta, shape, columns = n:ranked(1, 3, 3), n:sizes(2), {}
  local image = table.move(shape, 3, #shape, 1, {})
  for i, size in ipairs(image) do
    local twice = sizes.iota(size):to(theta.dtype) * 2 + 1 - size
    local line = twice / (n:flag "align_corners" and sizes.max(size - 1, 1) or size)
    columns[#image + 1 - i] = sizes.along(line, i, #image):expand(image):flatten()
  end
  columns[#image + 1] = ty.ones({ sizes.product(image) }, theta.dtype)
  return theta
    :matmul(ty.stack(columns))
    :transpose()
    :reshape(sizes.join(theta:size(1), image, #image))
end

-- Gives the positions on one axis as `[regions, bins, samples]`, which of them count, and how many.
-- Regions that need fewer samples than others are filled up.
local function region_samples(n, from, to, bins)
  local mode = n.opset < 16 and "output_half_pixel"
    or n:choice("coordinate_transformation_mode", "half_pixel", "output_half_pixel")
  local scale, ratio = n:float("spatial_scale", 1), n:int("sampling_ratio", 0)
  local start, length = from * scale, (to - from) * scale
  if mode == "half_pixel" then
    start = start - 0.5
  else
    length = length:maximum(1)
  end
  local bin = sizes.along(length / bins, 1, 3)
  local count = ratio > 0 and bin:zeros_like() + ratio or bin:ceil()
  local samples =
    sizes.iota(ratio > 0 and ratio or count:flatten():pad({ 0, 1 }, { value = 1 }):max():to "i64")
  local within = sizes.iota(bins):unsqueeze(2) + (samples:to(bin.dtype) + 0.5) / count:maximum(1)
  return sizes.along(start, 1, 3) + within * bin, samples:lt(count)
end

function rules.RoiAlign(n)
  local x, regions = n:ranked(1, 4, 4):take(1, n:ranked(3, 1, 1), FROM_0), n:ranked(2, 2, 2)
  local function axis(column, bins, size)
    local at, counts =
      region_samples(n, regions[{ {}, column }], regions[{ {}, column + 2 }], n:int(bins, 1))
    return ty.where(at:ge(-1) & at:le(size), at:clamp(0, size - 1), -2), counts
  end
  local rows, row_counts = axis(2, "output_height", x:size(3))
  local columns, column_counts = axis(1, "output_width", x:size(4))
  local function grid(a, b) return a:unsqueeze(3):unsqueeze(5), b:unsqueeze(2):unsqueeze(4) end
  local shape = { x:size(1), rows:size(2), columns:size(2), rows:size(3), columns:size(3) }
  rows, columns = grid(rows, columns)
  local points = { rows:expand(shape):flatten(2), columns:expand(shape):flatten(2) }
  local counts = ty.band(grid(row_counts, column_counts)):flatten(4):unsqueeze(2):unsqueeze(6)
  local taps = weighted_taps(x, points, "linear")
  taps = taps:reshape { shape[1], x:size(2), shape[2], shape[3], shape[4] * shape[5], 4 }
  if n:choice("mode", "avg", "max") == "max" then
    return ty.where(counts:any { 5, 6 }, ty.where(counts, taps, -math.huge):max { 5, 6 }, 0)
  end
  return ty.where(counts, taps, 0):sum { 5, 6 } / counts:sum({ 5, 6 }):maximum(1)
end

function rules.DeformConv(n)
  local x, weight, offsets = n:tensors(3)
  if x.ndim ~= 4 then faults.unimplemented "it must be over two axes" end
  local batch, channels, height, width = table.unpack(sizes.shape(x))
  local groups, shifts, places =
    n:int("group", 1), n:int("offset_group", 1), sizes.shape(offsets, 3)
  local all, points = windows.read(n, sizes.shape(weight, 3)), {}
  offsets = offsets:reshape(sizes.join(batch * shifts, windows.each(all, "taps"), 2, places))
  for i, w in ipairs(all) do
    local shape = i == 1 and { w.taps, 1, places[1], 1 } or { w.taps, 1, places[2] }
    local regular = (windows.positions(w, places[i]) - w.before):transpose():reshape(shape)
    points[i] = (offsets[{ {}, {}, {}, i }] + regular):flatten(2)
  end
  local images = x:reshape { batch * shifts, sizes.div(channels, shifts), height, width }
  local columns = weighted_taps(images, points, "linear"):sum(4)
  if n.inputs[5] then columns = columns * n:tensor(5):reshape { batch * shifts, 1, -1 } end
  columns = columns:reshape { batch, groups, -1, sizes.product(places) }
  local y = weight:reshape({ groups, -1, columns:size(3) }):matmul(columns)
  y = y:reshape(sizes.join(batch, weight:size(1), places))
  return n.inputs[4] and y + sizes.along(n:tensor(4), 2, 4) or y
end

return rules
