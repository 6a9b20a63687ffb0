-- ONNX's products, normalisations, softmaxes and losses.
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"

---@type tycho.onnx.Rules
local rules = {}

function rules.MatMul(n) return ty.matmul(n:tensors(2)) end

function rules.Det(n) return ty.linalg.det(n:tensor(1)) end

function rules.Einsum(n)
  local equation = n:attribute("equation", "s"):gsub(" ", "")
  return ty.einsum(equation, n:tensors()):to(n:tensor(1).dtype)
end

local function scaled(x, factor) return factor == 1 and x or x * factor end

function rules.Gemm(n)
  local a, b, bias = n:ranked(1, 2, 2), n:ranked(2, 2, 2), n:optional(3)
  local y =
    ty.matmul(n:flag "transA" and a:transpose() or a, n:flag "transB" and b:transpose() or b)
  y = scaled(y, n:float("alpha", 1))
  local beta = n:float("beta", 1)
  return (bias and beta ~= 0 and y + scaled(bias, beta) or y):to(a.dtype)
end

local function hardmax(x, axis)
  local positions = sizes.along(sizes.iota(x:size(axis)), axis, x.ndim)
  return x:argmax(axis, { keepdims = true, base = 0 }):eq(positions):to(x.dtype)
end

-- Before opset 13 they work on all the axes from `axis` on, as one.
for op, f in pairs { Softmax = ty.softmax, LogSoftmax = ty.log_softmax, Hardmax = hardmax } do
  rules[op] = function(n)
    local x = n:tensor(1)
    local axis = n:axis(x.ndim, n.opset < 13 and 1 or -1)
    if n.opset >= 13 or axis == x.ndim then return f(x, axis) end
    return f(x:flatten(axis), axis):reshape(sizes.shape(x))
  end
end

function rules.Dropout(n)
  local x, training = n:tensor(1), n:scalar(3, false)
  local mask_dtype = n.opset < 10 and x.dtype or "bool"
  if not training then return x, n:wants(2) and x:ones_like(mask_dtype) end
  local ratio =
    sizes.where(training == true or training:ne(0), ty.tensor(n:scalar(2, 0.5), "f64"), 0)
  local kept = ty.rand(sizes.shape(x), "f64"):ge(ratio)
  return ty.where(kept, x * (1 / (1 - ratio)):to(x.dtype), 0), kept
end

local function axes_from(first, x)
  return sizes.times(x.ndim - first + 1, function(i) return first + i - 1 end)
end

local function widened(x) return x.dtype == "f64" and x or x:to "f32" end

---Normalises over the axes from `first` on.
---@return tycho.Tensor
local function standardise(n, x, first)
  local rows = widened(x):flatten(first, x.ndim)
  return rows:layer_norm({ eps = n:float("epsilon", 1e-5) }):reshape(sizes.shape(x))
end

function rules.LayerNormalization(n)
  local x, weight, bias = n:tensor(1), n:tensor(2), n:optional(3)
  local axis = n:axis(x.ndim, -1)
  local last = table.concat(x.shape, ",", axis)
  local fits = table.concat(weight.shape, ",") == last
    and table.concat((bias or weight).shape, ",") == last
  if fits and not (n:wants(2) or n:wants(3)) then
    return x:layer_norm(weight, bias, { eps = n:float("epsilon", 1e-5) })
  end
  local axes, stash = axes_from(axis, x), n:dtype("stash_type", "f32")
  local mean = widened(x):mean(axes, { keepdims = true })
  local variance = widened(x):var(axes, { keepdims = true, correction = 0 })
  local factor = (variance + n:float("epsilon", 1e-5)):rsqrt()
  local y = standardise(n, x, axis):to(x.dtype) * weight
  return bias and y + bias or y, mean:to(stash), factor:to(stash)
end

local function affine(n, y)
  return y:to(n:tensor(1).dtype) * sizes.along(n:tensor(2), 2, y.ndim)
    + sizes.along(n:tensor(3), 2, y.ndim)
end

function rules.InstanceNormalization(n)
  local x = n:ranked(1, 3)
  return affine(n, standardise(n, x, 3))
end

-- Before opset 21 the scale and the bias are for each group, not for each channel.
function rules.GroupNormalization(n)
  local x, groups = n:ranked(1, 2), n:int "num_groups"
  local shape = sizes.shape(x)
  local y =
    standardise(n, x:reshape { shape[1], groups, sizes.div(sizes.product(shape, 2), groups) }, 3)
  return n.opset < 21 and affine(n, y):reshape(shape) or affine(n, y:reshape(shape))
end

function rules.BatchNormalization(n)
  local x, options = n:ranked(1, 2), { eps = n:float("epsilon", 1e-5) }
  local function like_x(i) return n:tensor(i):to(x.dtype) end
  if not (n:flag "training_mode" or n.opset < 14 and n:wants(2)) then
    return x:batch_norm(like_x(4), like_x(5), like_x(2), like_x(3), options)
  end
  local axes, momentum = sizes.join(1, axes_from(3, x)), n:float("momentum", 0.9)
  local mean, var = x:mean(axes), x:var(axes, { correction = 0 })
  local function running(old, new) return old * momentum + new:to(old.dtype) * (1 - momentum) end
  local y = x:batch_norm(nil, nil, like_x(2), like_x(3), options)
  return y, running(n:tensor(4), mean), running(n:tensor(5), var), mean, var
end

local function axes_of(n, x, default)
  local axes = n:attribute("axes", "ints", default)
  return sizes.times(#axes, function(i) return sizes.axis(axes[i], x.ndim) end)
end

function rules.MeanVarianceNormalization(n)
  local x = n:tensor(1)
  local axes = axes_of(n, x, { 0, 2, 3 })
  local spread = x:std(axes, { keepdims = true, correction = 0 })
  return (x - x:mean(axes, { keepdims = true })) / (spread + 1e-9)
end

function rules.LpNormalization(n)
  local x = n:tensor(1)
  local norm = x:norm { axes = n:axis(x.ndim, -1), p = n:int("p", 2), keepdims = true }
  return ty.where(norm:eq(0), 0, x / norm)
end

function rules.LRN(n)
  local x, size = n:ranked(1, 2), n:int "size"
  local squares = sizes.pad(x * x, 2, (size - 1) // 2, size // 2, 0)
  local windows = sizes.iota(x:size(2)):unsqueeze(2) + sizes.iota(size)
  local sums = squares:take(2, windows, { base = 0 }):sum(3)
  return x / (n:float("bias", 1) + n:float("alpha", 1e-4) / size * sums) ^ n:float("beta", 0.75)
end

local function likelihood_loss(n, log_chances)
  local labels, weights = n:tensor(2):to "i64", n:optional(3)
  local ignored, counts = n:int("ignore_index", false), labels:ones_like "bool"
  if ignored then
    counts = labels:ne(ignored)
    labels = ty.where(counts, labels, 0)
  end
  local shares = (weights and weights:take(1, labels, { base = 0 }) or counts:to(log_chances.dtype))
    * counts
  local losses = ty.where(
    counts,
    -log_chances:gather(2, labels:unsqueeze(2), { base = 0 }):squeeze(2) * shares,
    0
  )
  local reduction = n:choice("reduction", "mean", "sum", "none")
  return reduction == "none" and losses
    or reduction == "sum" and losses:sum()
    or losses:sum() / shares:sum()
end

function rules.NegativeLogLikelihoodLoss(n) return likelihood_loss(n, n:ranked(1, 2)) end

function rules.SoftmaxCrossEntropyLoss(n)
  local log_chances = n:ranked(1, 2):log_softmax(2)
  return likelihood_loss(n, log_chances), log_chances
end

return rules
