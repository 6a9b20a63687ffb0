-- ONNX's pooling. Tycho's kernels do the usual cases; the others go one axis at a time.
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"
local types = require "tycho.onnx.types"
local windows = require "tycho.onnx.windows"

---@type tycho.onnx.Rules
local rules = {}

local MAX_POOLS = { ty.max_pool1d, ty.max_pool2d, ty.max_pool3d }
local AVG_POOLS = { ty.avg_pool1d, ty.avg_pool2d, ty.avg_pool3d }

-- `extra` is the further padding that `ceil_mode` needs, for a last window that must not begin in
-- the padding.
local function pool_windows(n, x)
  local all = windows.over(n, x, n:ints("kernel_shape", x.ndim - 2))
  for i, w in ipairs(all) do
    w.extra = 0
    if n:flag "ceil_mode" then
      local size = x:size(i + 2) + w.before
      local last =
        sizes.min(sizes.ceil_div(size + w.after - w.reach, w.stride), (size - 1) // w.stride)
      w.extra = last * w.stride + w.reach - size - w.after
    end
  end
  return all
end

-- The padding at the end that has the effect of `ceil_mode`, as long as it is not counted.
local function as_for_ceil_mode(w) return math.min(w.before + w.stride - 1, w.taps - 1) end

---The options for Tycho's own pooling, if that can do the work.
local function kernel_options(n, x, all)
  if #all > #MAX_POOLS or not types.is_float(x) then return end
  local is_even, rounds_up = true, not (n:flag "ceil_mode" or n:flag "count_include_pad")
  for _, w in ipairs(all) do
    local fits = sizes.is_known(w.before) and w.dilation == 1
    if not (fits and w.before <= w.taps // 2) then return end
    is_even, rounds_up =
      is_even and w.after == w.before, rounds_up and w.after == as_for_ceil_mode(w)
  end
  if not (is_even or rounds_up) then return end
  local stride, padding = windows.each(all, "stride"), windows.each(all, "before")
  return { stride = stride, padding = padding, ceil_mode = n:flag "ceil_mode" or not is_even }
end

local function unfold(x, axis, w, value)
  return windows.unfold(sizes.pad(x, axis, w.before, sizes.add(w.after, w.extra), value), axis, w)
end

local function window_sums(x, all)
  for i, w in ipairs(all) do
    x = unfold(x, i + 2, w, 0):sum(i + 3)
  end
  return x
end

-- The number of each element, with the axes of an image in row-major or in column-major order.
local function serial_numbers(x, column_major)
  if not column_major then return sizes.iota(x:numel()):reshape(sizes.shape(x)) end
  local order = sizes.times(x.ndim, function(i) return i <= 2 and i or x.ndim + 3 - i end)
  return serial_numbers(x:permute(order)):permute(order)
end

function rules.MaxPool(n)
  local x = n:ranked(1, 3)
  local all, least = pool_windows(n, x), types.limits(x.dtype)
  local options = not n:wants(2) and kernel_options(n, x, all)
  if options then return MAX_POOLS[#all](x, windows.each(all, "taps"), options) end
  local serials = n:wants(2) and serial_numbers(x, n:flag "storage_order")
  for i = #all, 1, -1 do
    local taps = unfold(x, i + 2, all[i], least)
    if serials then
      local best = taps:argmax(i + 3, { keepdims = true })
      serials = unfold(serials, i + 2, all[i], -1):gather(i + 3, best):squeeze(i + 3)
    end
    x = taps:max(i + 3)
  end
  return x, serials
end

function rules.AveragePool(n)
  local x, counts_padding = n:ranked(1, 3), n:flag "count_include_pad"
  local all = pool_windows(n, x)
  local options = kernel_options(n, x, all)
  if options then
    options.count_include_pad = counts_padding
    return AVG_POOLS[#all](x, windows.each(all, "taps"), options)
  end
  local means = window_sums(x, all)
  for i, w in ipairs(all) do
    if counts_padding and w.dilation > 1 and not (sizes.is_known(w.extra) and w.extra <= 0) then
      faults.unimplemented "ONNX's releases disagree on the divisor of a dilated window that overhangs"
    end
    local counted = sizes.pad(
      ty.ones({ x:size(i + 2) }, x.dtype),
      1,
      w.before,
      w.after,
      counts_padding and 1 or 0
    )
    local counts = windows.unfold(sizes.pad(counted, 1, 0, w.extra, 0), 1, w):sum(2)
    means = means / sizes.along(counts, i + 2, x.ndim)
  end
  return means
end

function rules.LpPool(n)
  local x, p = n:ranked(1, 3), n:int("p", 2)
  return window_sums(x:abs() ^ p, pool_windows(n, x)) ^ (1 / p)
end

local GLOBAL = {
  GlobalAveragePool = function(_, x, axes) return x:mean(axes, { keepdims = true }) end,
  GlobalMaxPool = function(_, x, axes) return x:max(axes, { keepdims = true }) end,
  GlobalLpPool = function(n, x, axes)
    return x:norm { axes = axes, p = n:int("p", 2), keepdims = true }
  end,
}
for op, pool in pairs(GLOBAL) do
  rules[op] = function(n)
    local x = n:ranked(1, 3)
    return pool(n, x, sizes.times(x.ndim - 2, function(i) return i + 2 end))
  end
end

-- The indices are into the shape that the windows imply; a larger one that is given pads it.
function rules.MaxUnpool(n)
  local x = n:ranked(1, 3)
  local shape = sizes.shape(x)
  for i, w in ipairs(windows.read(n, n:ints("kernel_shape", x.ndim - 2))) do
    shape[i + 2] = (shape[i + 2] - 1) * w.stride + w.taps - w.before - w.after
  end
  local y = ty.zeros({ sizes.product(shape) }, x.dtype)
  y = y:scatter(1, n:tensor(2):flatten(), x:flatten(), { base = 0 }):reshape(shape)
  for axis, size in ipairs(n:list(3) or {}) do
    y = sizes.pad(y, axis, 0, size - y:size(axis), 0)
  end
  return y
end

return rules
