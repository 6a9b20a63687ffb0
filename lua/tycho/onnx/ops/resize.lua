-- ONNX's resizing. Positions and weights are computed in f64.
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"
local types = require "tycho.onnx.types"
local weights = require "tycho.onnx.weights"

local FROM_0 = { base = 0 }

---@type tycho.onnx.Rules
local rules = {}

-- Where the new elements `at` lie among the old ones. `a` describes the axis: its sizes `old` and
-- `new`, its `scale`, and the region `from` and `to` as fractions.
local function half_pixel(at, a) return (at + 0.5) / a.scale - 0.5 end
local function across(at, a) return at * (sizes.real(a.old) - 1) / sizes.max(a.new - 1, 1) end
local POSITIONS = {
  half_pixel = half_pixel,
  align_corners = across,
  asymmetric = function(at, a) return at / a.scale end,
  tf_half_pixel_for_nn = function(at, a) return (at + 0.5) / a.scale end,
  pytorch_half_pixel = function(at, a) return half_pixel(at, a) * sizes.min(a.new - 1, 1) end,
  half_pixel_symmetric = function(at, a)
    return half_pixel(at, a) + (sizes.real(a.old) - sizes.real(a.new) / a.scale) / 2
  end,
  tf_crop_and_resize = function(at, a)
    local span, is_alone = sizes.real(a.old) - 1, sizes.real(1 - sizes.min(a.new - 1, 1))
    return (across(at, a) + span / 2 * is_alone) * (a.to - a.from) + a.from * span
  end,
}

-- A position that should be whole, or a half, may be just off it: the scales are only f32.
local SLACK = 1e-6
local NEAREST = {
  round_prefer_floor = function(p) return (p - 0.5 - SLACK):ceil() end,
  round_prefer_ceil = function(p) return (p + 0.5 + SLACK):floor() end,
  floor = function(p) return (p + SLACK):floor() end,
  ceil = function(p) return (p - SLACK):ceil() end,
}

local function take_clamped(x, axis, positions)
  return x:take(axis, positions:to("i64"):minimum(x:size(axis) - 1):maximum(0), FROM_0)
end

-- The starts and the weights of `ty.resample`. With antialiasing, the kernel is stretched by the
-- factor that the axis shrinks by.
local function taps_of(n, positions, a, mode)
  local radius, shrink = mode == "cubic" and 2 or 1, 1.0
  if n:flag "antialias" then shrink = sizes.min(a.scale, 1.0) end
  local reach = -sizes.floor(-radius / shrink)
  local starts = positions:floor() - reach + 1
  local taps = starts:unsqueeze(2) + sizes.iota(2 * reach)
  local distances = (taps - positions:unsqueeze(2)):abs() * shrink
  local shares = mode == "cubic" and weights.cubic(distances, n:float("cubic_coeff_a", -0.75))
    or weights.linear(distances)
  if n:flag "exclude_outside" then shares = shares * (taps:ge(0) & taps:lt(a.old)) end
  return starts:to "i64", shares / shares:sum(2, { keepdims = true })
end

-- Neighbouring axes are resampled together.
local function blend(n, x, plan, positions, mode)
  local y, taps = types.is_float(x) and x or x:to "f64", {}
  for axis = x.ndim, 1, -1 do
    if positions[axis] then
      local starts, shares = taps_of(n, positions[axis], plan[axis], mode)
      taps = { starts, shares, table.unpack(taps) }
    end
    if positions[axis] and not positions[axis - 1] then
      y, taps = y:resample(axis, taps, FROM_0), {}
    end
  end
  return y
end

---@param plan table<integer, table> by axis
local function resize(n, plan, how)
  local x, positions = n:tensor(1), {}
  local y = x
  for axis = x.ndim, 1, -1 do
    local a = plan[axis]
    if a and (a.scale ~= 1 or a.from) then
      positions[axis] = POSITIONS[how.positions](sizes.iota(a.new):to "f64", a)
      if how.mode == "nearest" then y = take_clamped(y, axis, how.nearest(positions[axis], a)) end
    end
  end
  if how.mode ~= "nearest" then y = blend(n, x, plan, positions, how.mode) end
  for axis = 1, how.positions == "tf_crop_and_resize" and x.ndim or 0 do
    local at = positions[axis]
    if at then
      local outside = sizes.along(at:lt(0) | at:gt(plan[axis].old - 1), axis, x.ndim)
      y = ty.where(outside, ty.full({}, n:float("extrapolation_value", 0), y.dtype), y)
    end
  end
  return y.dtype == x.dtype and y or y:round():clamp(types.limits(x.dtype)):to(x.dtype)
end

-- The product is rounded to f32 first, as a scale of 1 / 3 must make 3 of 9.
local function scaled_size(size, scale)
  local product = sizes.real(size) * scale
  if not sizes.is_known(product) then return sizes.floor(product:to "f32") end
  return sizes.floor((string.unpack("f", string.pack("f", product))))
end

local function plan_scales(x, axes, scales)
  local plan = {}
  if #scales ~= #axes then faults.invalid("there are %d scales for %d axes", #scales, #axes) end
  for i, axis in ipairs(axes) do
    local old = sizes.of(x, axis)
    sizes.demand(sizes.lt(0, scales[i]), "the scales must be above 0")
    plan[axis] =
      { old = old, scale = scales[i], new = scales[i] == 1 and old or scaled_size(old, scales[i]) }
  end
  return plan
end

local function plan_sizes(n, x, axes, targets)
  local policy = n:choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
  local plan, common = {}, nil
  if #targets ~= #axes then faults.invalid("there are %d sizes for %d axes", #targets, #axes) end
  for i, axis in ipairs(axes) do
    local old = sizes.of(x, axis)
    local scale = sizes.same(old, targets[i]) and 1.0 or sizes.real(targets[i]) / sizes.real(old)
    plan[axis] = { old = old, new = targets[i], scale = scale }
    common = (policy == "not_larger" and sizes.min or sizes.max)(common or scale, scale)
  end
  for _, axis in ipairs(policy == "stretch" and {} or axes) do
    plan[axis].scale, plan[axis].new =
      common, sizes.floor(common * sizes.real(plan[axis].old) + 0.5)
  end
  return plan
end

local function axes_of(n, x)
  local given = n:attribute("axes", "ints", false)
  return sizes.times(
    given and #given or x.ndim,
    function(i) return given and sizes.axis(given[i], x.ndim) or i end
  )
end

local function mode_of(n) return n:choice("mode", "nearest", "linear", "cubic") end

function rules.Upsample(n)
  local x = n:tensor(1)
  local scales = n:attribute("scales", "floats", false) or n:sizes(2)
  local function nearest(positions, a)
    return ty.where(
      ty.tensor(sizes.lt(a.scale, 1)),
      NEAREST.ceil(positions),
      NEAREST.floor(positions)
    )
  end
  local how = { mode = mode_of(n), positions = "asymmetric", nearest = nearest }
  return resize(n, plan_scales(x, axes_of(n, x), scales), how)
end

local function manner_of(n)
  local rounding =
    n:choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
  local positions = n:attribute("coordinate_transformation_mode", "s", "half_pixel")
  if not POSITIONS[positions] then faults.invalid("there is no coordinate mode '%s'", positions) end
  return { mode = mode_of(n), positions = positions, nearest = NEAREST[rounding] }
end

function rules.Resize(n)
  if n.opset < 11 then return rules.Upsample(n) end
  local x, scales, how = n:tensor(1), n:list(3) or {}, manner_of(n)
  local axes = axes_of(n, x)
  if how.positions == "align_corners" and not sizes.are_known(scales) then
    faults.unimplemented "ONNX's releases disagree on align_corners with scales that are fed"
  end
  local plan = #scales > 0 and plan_scales(x, axes, scales) or plan_sizes(n, x, axes, n:sizes(4))
  local region = how.positions == "tf_crop_and_resize" and n:sizes(2) or {}
  sizes.demand(#region == 0 or #region == 2 * #axes, "roi must have two entries for each axis")
  for i, axis in ipairs(#region > 0 and axes or {}) do
    plan[axis].from, plan[axis].to = region[i], region[#axes + i]
  end
  return resize(n, plan, how)
end

return rules
