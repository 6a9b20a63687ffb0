-- ONNX's windows and Fourier transforms. A transform is a product with its matrix, in f64.
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"

---@type tycho.onnx.Rules
local rules = {}

-- The factors of the cosines of 0, 1 and 2 times the angle.
local WINDOWS = {
  HannWindow = { 0.5, -0.5, 0 },
  HammingWindow = { 25 / 46, -21 / 46, 0 },
  BlackmanWindow = { 0.42, -0.5, 0.08 },
}
for op, terms in pairs(WINDOWS) do
  rules[op] = function(n)
    local size = n:scalar(1)
    local angles = sizes.iota(size):to "f64"
      * (2 * math.pi)
      / (n:flag("periodic", 1) and size or size - 1)
    local window = terms[1] + terms[2] * angles:cos() + terms[3] * (2 * angles):cos()
    return window:to(n:dtype("output_datatype", "f32"))
  end
end

---Transforms `[..., length, 1 or 2]`, cut or padded to `length`, into `[..., bins, 2]`.
local function transform(x, length, onesided, inverse)
  local parts = x.shape[x.ndim]
  if parts < 0 then faults.unimplemented "the last size of the signal must be fixed" end
  sizes.demand(parts == 1 or parts == 2, "the last size of the signal must be 1 or 2")
  x = sizes.pad(x:to "f64", x.ndim - 1, 0, length - x:size(-2), 0)
  local turns = sizes.iota(length):unsqueeze(2)
    * sizes.iota(onesided and length // 2 + 1 or length)
    % length
  local angles = turns:to "f64" * ((inverse and 2 or -2) * math.pi) / length
  local cos, sin = angles:cos(), angles:sin()
  local rows = { ty.stack({ cos, sin }, 3), parts == 2 and ty.stack({ -sin, cos }, 3) or nil }
  local y = x:flatten(-2):matmul(ty.stack(rows, 2):flatten(3):flatten(1, 2))
  y = y:reshape(sizes.join(sizes.shape(x, 1, x.ndim - 2), turns:size(2), 2))
  return inverse and y / length or y
end

function rules.DFT(n)
  local x, onesided, inverse = n:ranked(1, 2), n:flag "onesided", n:flag "inverse"
  if onesided and inverse then faults.unimplemented "a one-sided transform cannot be inverted" end
  local axis = sizes.axis(n.opset < 20 and n:int("axis", 1) or n:scalar(3, -2), x.ndim)
  sizes.demand(sizes.lt(axis, x.ndim), "the axis must not be the last")
  local shape, rows = sizes.shape(x), sizes.around(x, axis)
  local others = sizes.div(rows:size(3), shape[x.ndim])
  rows = rows:reshape({ rows:size(1), rows:size(2), others, shape[x.ndim] }):transpose(2, 3)
  local y = transform(rows, n:scalar(2, rows:size(3)), onesided, inverse)
  for i = 1, x.ndim do
    shape[i] = i == x.ndim and 2 or sizes.where(sizes.eq(axis, i), y:size(3), shape[i])
  end
  return y:transpose(2, 3):reshape(shape):to(x.dtype)
end

function rules.STFT(n)
  local x, step, window = n:ranked(1, 2, 3), n:scalar(2), n:optional(3)
  local length = n:scalar(4, window and window:size(1))
  local starts = sizes.iota(sizes.div(x:size(2) - length, step) + 1) * step
  local frames = (x.ndim == 2 and x:unsqueeze(3) or x):take(
    2,
    starts:unsqueeze(2) + sizes.iota(length),
    { base = 0 }
  )
  if window then frames = frames * window:unsqueeze(2) end
  return transform(frames, length, n:flag("onesided", 1)):to(x.dtype)
end

-- Triangles over the bins of a transform, between points that are evenly spaced in mels.
function rules.MelWeightMatrix(n)
  local count, length, rate = n:scalar(1), n:scalar(2), n:scalar(3)
  local function mels(i) return (1 + n:tensor(i):to("f64"):reshape {} / 700):log() end
  local points = mels(4) + sizes.iota(count + 2) * ((mels(5) - mels(4)) / (count + 2))
  points = (700 * points:expm1() * (length + 1) / rate):floor()
  local low, peak, high = points[{ { 1, -3 } }], points[{ { 2, -2 } }], points[{ { 3, -1 } }]
  local bins = sizes.iota(length // 2 + 1):unsqueeze(2)
  local slopes = ty.where(bins:lt(peak), (bins - low) / (peak - low), (high - bins) / (high - peak))
  return ty.where(bins:eq(peak), 1, slopes:relu()):to(n:dtype("output_datatype", "f32"))
end

return rules
