-- Layers that normalise: each row by itself, or each channel over a batch.
local check = require "tycho.check"
local core = require "tycho.core"
local dtypes = require "tycho.dtypes"
local module = require "tycho.nn.module"
local ty = require "tycho"
local weights = require "tycho.nn.weights"

---@param layer string
---@param shape any a size, or a list of sizes
---@return integer[]
local function read_shape(layer, shape)
  if type(shape) ~= "table" then return { check.count(layer .. ": the size", shape, 1) } end
  local sizes = {}
  for i = 1, math.max(#shape, 1) do
    sizes[i] = check.count(("%s: size %d of the shape"):format(layer, i), shape[i], 1)
  end
  return sizes
end

---The ops take the number of axes to normalise from the weight, so several need one.
---@param self tycho.Module
---@param x tycho.Tensor
---@return tycho.Tensor?
local function weight_for(self, x)
  if self.weight or #self.normalized_shape == 1 then return self.weight end
  return core.beside(ty.ones(self.normalized_shape, check.FLOATS[x.dtype] and x.dtype or "f32"), x)
end

local LayerNorm = module "LayerNorm"

---@call nn.LayerNorm(shape, { eps = 1e-5, elementwise_affine = true, bias = true, dtype = "f32" })
---Normalises the last axes. `shape` is a size or a list.
---@example
---nn.LayerNorm(4)(ty.randn { 2, 4 })
---@param shape integer|integer[]
---@param options? { eps: number?, elementwise_affine: boolean?, bias: boolean?,
---  dtype: tycho.Dtype? }
function LayerNorm:init(shape, options)
  shape = read_shape("LayerNorm", shape)
  options =
    weights.options("LayerNorm", options, { eps = 1e-5, elementwise_affine = true, bias = true })
  self.normalized_shape, self.eps = shape, check.rate("LayerNorm: eps", options.eps)
  if not options.elementwise_affine then return end
  self.weight = ty.param(ty.ones(shape, options.dtype))
  if options.bias then self.bias = ty.param(ty.zeros(shape, options.dtype)) end
end

---@param x tycho.Tensor
---@return tycho.Tensor
function LayerNorm:forward(x)
  weights.check_last_axes("LayerNorm: the input", x, self.normalized_shape)
  return ty.layer_norm(x, weight_for(self, x), self.bias, { eps = self.eps })
end

local RMSNorm = module "RMSNorm"

---@call nn.RMSNorm(shape, { eps?, elementwise_affine = true, dtype = "f32" })
---Divides the last axes by their root mean square.
---@example
---nn.RMSNorm(4)(ty.randn { 2, 4 })
---@param shape integer|integer[]
---@param options? { eps: number?, elementwise_affine: boolean?, dtype: tycho.Dtype? }
function RMSNorm:init(shape, options)
  shape = read_shape("RMSNorm", shape)
  options = weights.options("RMSNorm", options, { eps = check.ANY, elementwise_affine = true })
  self.normalized_shape = shape
  if options.eps ~= nil then self.eps = check.rate("RMSNorm: eps", options.eps) end
  if options.elementwise_affine then self.weight = ty.param(ty.ones(shape, options.dtype)) end
end

---@param x tycho.Tensor
---@return tycho.Tensor
function RMSNorm:forward(x)
  weights.check_last_axes("RMSNorm: the input", x, self.normalized_shape)
  return ty.rms_norm(x, weight_for(self, x), { eps = self.eps })
end

---Moves the running statistics towards those of a batch.
---@param name string
---@param self tycho.Module
---@param x tycho.Tensor
local function track_batch(name, self, x)
  local axes, count = { 1 }, x:size(1)
  for axis = 3, x.ndim do
    axes[axis - 1], count = axis, count * x:size(axis)
  end
  local is_known = type(count) == "number"
  if is_known and count < 2 then
    local message = "%s: training needs more than one value per channel, but the input is %s"
    core.fail(
      "InvalidArgument",
      message:format(name, core.describe(x)),
      "to predict, call m:eval() first"
    )
  end
  local mean, var = x:mean(axes), x:var(axes, { correction = 0 })

  -- A run that is fed one value per channel has no variance to learn from.
  local function track(running, seen)
    local moved = running + (seen:detach() - running) * self.momentum
    running:assign(is_known and moved or ty.where(count:gt(1), moved, running))
  end
  track(self.running_mean, mean)
  local unbias = is_known and count / (count - 1) or (count:to "f64" / (count - 1)):to(var.dtype)
  track(self.running_var, var * unbias)
  self.num_batches_tracked:assign(self.num_batches_tracked + 1)
end

---@param name string
---@param fewest integer axes of the input
---@param most integer
---@param layout string for messages, with C for the channels
---@return table
local function batch_norm(name, fewest, most, layout)
  local BatchNorm = module(name)

  ---@call nn.BatchNorm1d(channels, { eps = 1e-5, momentum = 0.1, affine = true, dtype = "f32" })
  ---Normalises axis 2: in training by the batch, and else by the statistics that training has kept.
  ---@example
  ---nn.BatchNorm1d(3)(ty.randn { 4, 3 })
  ---@call nn.BatchNorm2d(channels, { eps = 1e-5, momentum = 0.1, affine = true, dtype = "f32" })
  ---`nn.BatchNorm1d` for `[batch, channels, height, width]`.
  ---@example
  ---nn.BatchNorm2d(3)(ty.randn { 2, 3, 2, 2 })
  ---@call nn.BatchNorm3d(channels, { eps = 1e-5, momentum = 0.1, affine = true, dtype = "f32" })
  ---`nn.BatchNorm1d` for `[batch, channels, depth, height, width]`.
  ---@example
  ---nn.BatchNorm3d(2)(ty.randn { 2, 2, 1, 2, 2 })
  ---@param channels integer
  ---@param options? { eps: number?, momentum: number?, affine: boolean?, dtype: tycho.Dtype? }
  function BatchNorm:init(channels, options)
    local shape = { check.count(name .. ": the number of channels", channels, 1) }
    options = weights.options(name, options, { eps = 1e-5, momentum = 0.1, affine = true })
    self.eps = check.rate(name .. ": eps", options.eps)
    self.momentum = check.fraction(name .. ": momentum", options.momentum)
    local zeros, ones = ty.zeros(shape, options.dtype), ty.ones(shape, options.dtype)
    if options.affine then
      self.weight, self.bias = ty.param(ones), ty.param(zeros)
    end
    self.running_mean = weights.statistic(shape, 0, options.dtype)
    self.running_var = weights.statistic(shape, 1, options.dtype)
    self.num_batches_tracked = ty.state(ty.tensor(0))
  end

  ---@param x tycho.Tensor
  ---@return tycho.Tensor
  function BatchNorm:forward(x)
    check.tensor(name .. ": the input", x)
    local channels, given = self.running_mean:size(1), x.shape[2]
    if x.ndim < fewest or x.ndim > most or given ~= channels and given ~= -1 then
      check.that(false, name .. ": the input", (layout:gsub("C", tostring(channels))), x)
    end
    local dtype, weight, bias = x.dtype, self.weight, self.bias
    local is_widened = dtypes.is_half(dtype) and (not weight or weight.dtype == dtype)
    if is_widened then
      x, weight, bias = x:to "f32", weight and weight:to "f32", bias and bias:to "f32"
    end
    local mean, var
    if self.training then
      track_batch(name, self, x)
    else
      mean, var = self.running_mean, self.running_var
    end
    local y = ty.batch_norm(x, mean, var, weight, bias, { eps = self.eps })
    return is_widened and y:to(dtype) or y
  end

  return BatchNorm
end

return {
  LayerNorm = LayerNorm,
  RMSNorm = RMSNorm,
  BatchNorm1d = batch_norm("BatchNorm1d", 2, 3, "[batch, C] or [batch, C, length]"),
  BatchNorm2d = batch_norm("BatchNorm2d", 4, 4, "[batch, C, height, width]"),
  BatchNorm3d = batch_norm("BatchNorm3d", 5, 5, "[batch, C, depth, height, width]"),
}
