-- ONNX's convolutions over any number of axes, in terms of Tycho's over one to three.
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"
local windows = require "tycho.onnx.windows"

---@type tycho.onnx.Rules
local rules = {}

local function is_symmetric(w)
  return sizes.is_known(w.before) and w.before == w.after and w.before >= 0
end

local CONVOLUTIONS = { ty.conv1d, ty.conv2d, ty.conv3d }
local TRANSPOSES = { ty.conv_transpose1d, ty.conv_transpose2d, ty.conv_transpose3d }

local function options_of(all, groups, padding)
  local stride, dilation = windows.each(all, "stride"), windows.each(all, "dilation")
  return { stride = stride, dilation = dilation, padding = padding, groups = groups }
end

-- Beyond three axes, the positions of the first join the batch, and its taps join the channels.
local function convolve(x, weight, bias, all, groups)
  for i, w in ipairs(all) do
    if not is_symmetric(w) or #all - i >= #CONVOLUTIONS then
      x, w.before, w.after = sizes.pad(x, i + 2, w.before, w.after, 0), 0, 0
    end
  end
  if CONVOLUTIONS[#all] then
    return CONVOLUTIONS[#all](x, weight, bias, options_of(all, groups, windows.each(all, "before")))
  end
  local patches = sizes.move(windows.unfold(x, 3, all[1]), 3, 2)
  local rest = table.move(all, 2, #all, 1, {})
  local y = convolve(patches:flatten(3, 4):flatten(1, 2), weight:flatten(2, 3), bias, rest, groups)
  return sizes.move(y:reshape(sizes.join(sizes.shape(patches, 1, 2), sizes.shape(y, 2))), 2, 3)
end

local function operands(n)
  local x = n:ranked(1, 3)
  return x, n:ranked(2, x.ndim, x.ndim), n:optional(3), n:int("group", 1)
end

function rules.Conv(n)
  local x, weight, bias, groups = operands(n)
  return convolve(x, weight, bias, windows.over(n, x, sizes.shape(weight, 3)), groups)
end

-- Here the padding is what is cut from the full result, and is negative where that is lengthened.
local function transposed_windows(n, x, weight)
  local all, mode = windows.read(n, sizes.shape(weight, 3)), windows.auto_pad(n)
  local extras, wanted = n:ints("output_padding", #all, 0), n:attribute("output_shape", "ints", {})
  for i, w in ipairs(all) do
    local size, target = x:size(i + 2), wanted[#wanted - #all + i]
    if target or mode:find "SAME" then
      local total = w.reach + extras[i] - (target and target - (size - 1) * w.stride or w.stride)
      windows.share(w, sizes.max(total, 0), mode == "SAME_UPPER")
      if target then w.after = w.after + sizes.min(total, 0) end
    end
    w.after = w.after - extras[i]
  end
  return all
end

-- An ordinary convolution of the input with zeros between its elements, by the flipped weight.
local function spread_and_convolve(x, weight, all, groups)
  local plain, shape = {}, sizes.shape(weight)
  for i, w in ipairs(all) do
    x = sizes.pad(x:unsqueeze(i + 3), i + 3, 0, w.stride - 1, 0):flatten(i + 2, i + 3)
    plain[i] = { taps = w.taps, reach = w.reach, dilation = w.dilation, stride = 1 }
    plain[i].before, plain[i].after = w.reach - 1, w.reach - w.stride
    weight = weight:flip(i + 2)
  end
  weight = weight:reshape(sizes.join(groups, sizes.div(shape[1], groups), sizes.shape(weight, 2)))
  return convolve(x, weight:transpose(2, 3):flatten(1, 2), nil, plain, groups)
end

local function full_transpose(x, weight, all, groups)
  if not TRANSPOSES[#all] then return spread_and_convolve(x, weight, all, groups) end
  return TRANSPOSES[#all](x, weight, nil, options_of(all, groups))
end

function rules.ConvTranspose(n)
  local x, weight, bias, groups = operands(n)
  local all = transposed_windows(n, x, weight)
  local y = full_transpose(x, weight, all, groups)
  for i, w in ipairs(all) do
    y = sizes.pad(y, i + 2, -w.before, -w.after, 0)
  end
  return bias and y + sizes.along(bias, 2, y.ndim) or y
end

function rules.Col2Im(n)
  local columns, image, block = n:ranked(1, 3, 3), n:sizes(2), n:sizes(3)
  if #image ~= #block then
    faults.invalid "the image and the block differ in their number of axes"
  end
  local all, padded, targets = windows.read(n, block), {}, ty.zeros({ 1, 1 }, "i64")
  for i, w in ipairs(all) do
    padded[i] = image[i] + w.before + w.after
    local positions = windows.positions(w, (padded[i] - w.reach) // w.stride + 1):transpose()
    targets = targets:unsqueeze(2):unsqueeze(4) * padded[i] + positions:unsqueeze(2)
    targets = targets:flatten(3, 4):flatten(1, 2)
  end
  local outer = { columns:size(1), sizes.div(columns:size(2), sizes.product(block)) }
  local y = ty.zeros(sizes.join(outer, sizes.product(padded)), columns.dtype)
  y =
    y:index_add(3, targets, columns:reshape(sizes.join(outer, sizes.shape(targets))), { base = 0 })
  y = y:reshape(sizes.join(outer, padded))
  for i, w in ipairs(all) do
    y = sizes.pad(y, i + 2, -w.before, -w.after, 0)
  end
  return y
end

return rules
