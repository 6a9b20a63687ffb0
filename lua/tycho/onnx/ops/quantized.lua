-- ONNX's ops on 8-bit integers. Their products are exact, and no faster than those of floats.
local Node = require "tycho.onnx.node"
local convolution = require "tycho.onnx.ops.convolution"
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"
local types = require "tycho.onnx.types"

---@type tycho.onnx.Rules
local rules = {}

local function saturate(x, zero, dtype)
  return (zero and x:round() + zero or x:round()):clamp(types.limits(dtype)):to(dtype)
end

-- A scale or a zero point is for the whole of `x`, for each slice of an axis, or for each block.
local function fitted(n, given, x)
  if not given or given:numel() == 1 then return given and given:reshape {} end
  local block = n:int("block_size", 0)
  local axis = n:axis(x.ndim, 1)
  if block == 0 then return sizes.along(given, axis, x.ndim) end
  return given:take(axis, sizes.iota(x:size(axis)) // block, { base = 0 })
end

function rules.QuantizeLinear(n)
  local x = n:tensor(1)
  local zero, declared = fitted(n, n:optional(3), x), n:int("output_dtype", 0)
  local dtype = zero and zero.dtype or declared ~= 0 and types.dtype(declared) or "u8"
  return saturate(x:to "f32" / fitted(n, n:tensor(2), x):to "f32", zero, dtype)
end

local function centred(x, zero) return zero and x:to "i32" - zero:to "i32" or x end

function rules.DequantizeLinear(n)
  local x = n:tensor(1)
  local scale = fitted(n, n:tensor(2), x)
  return (centred(x, fitted(n, n:optional(3), x)) * scale:to "f32"):to(scale.dtype)
end

function rules.DynamicQuantizeLinear(n)
  local x = n:tensor(1)
  local low, high = x:min():minimum(0), x:max():maximum(0)
  local scale = ty.where(high:eq(low), 1, (high - low) / 255)
  local zero = saturate(-low / scale, nil, "u8")
  return saturate(x / scale, zero, "u8"), scale, zero
end

-- Lines up a vector with the first of the last `count` axes.
local function by_row(vector, count)
  return vector and vector.ndim == 1 and sizes.along(vector, 1, count) or vector
end

local function product(a, a_zero, b, b_zero)
  return ty.matmul(
    centred(a, by_row(a_zero, math.min(a.ndim, 2))):to "f64",
    centred(b, b_zero):to "f64"
  )
end

local function convolve(n, x, x_zero, weight, weight_zero)
  local inputs =
    { centred(x, x_zero):to "f64", centred(weight, by_row(weight_zero, weight.ndim)):to "f64" }
  return convolution.Conv(setmetatable({ inputs = inputs, attributes = n.attributes }, Node))
end

function rules.MatMulInteger(n)
  return product(n:tensor(1), n:optional(3), n:tensor(2), n:optional(4)):to "i32"
end

function rules.ConvInteger(n)
  return convolve(n, n:tensor(1), n:optional(3), n:tensor(2), n:optional(4)):to "i32"
end

function rules.QLinearMatMul(n)
  local a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = n:tensors(8)
  if zero.dtype == "i8" then
    faults.unimplemented "ONNX's releases disagree on whether a result in i8 wraps or saturates"
  end
  local factor = (by_row(a_scale, math.min(a.ndim, 2)) * b_scale / scale):to "f64"
  return saturate(product(a, a_zero, b, b_zero) * factor, zero, zero.dtype)
end

function rules.QLinearConv(n)
  local x, x_scale, x_zero, weight, weight_scale, weight_zero, scale, zero = n:tensors(8)
  local sums = convolve(n, x, x_zero, weight, weight_zero)
  if n.inputs[9] then sums = sums + by_row(n:tensor(9), x.ndim - 1) end
  local factor = (x_scale * by_row(weight_scale, x.ndim - 1) / scale):to "f64"
  return saturate(sums * factor, zero, zero.dtype)
end

return rules
