-- The built-in layers. Their weights have PyTorch's names, layouts and initial distributions.
local check = require "tycho.check"
local core = require "tycho.core"
local module = require "tycho.nn.module"
local ty = require "tycho"

local FLOATS = { f16 = true, bf16 = true, f32 = true, f64 = true }

---@param shape integer[]
---@param bound number
---@param dtype string
---@return tycho.Tensor
local function uniform_param(shape, bound, dtype)
  return ty.param((ty.rand(shape, dtype) * 2 - 1) * bound)
end

local Linear = module "Linear"

---@param inputs integer
---@param outputs integer
---@param options? { bias: boolean?, dtype: string? }
function Linear:init(inputs, outputs, options)
  inputs = check.count("Linear: the number of inputs", inputs, 0)
  outputs = check.count("Linear: the number of outputs", outputs, 0)
  options = check.options("Linear", options, { bias = true, dtype = "f32" })
  check.that(FLOATS[options.dtype], "Linear: dtype", "one of f16 bf16 f32 f64", options.dtype)
  local bound = inputs > 0 and inputs ^ -0.5 or 0
  self.weight = uniform_param({ outputs, inputs }, bound, options.dtype)
  if options.bias then self.bias = uniform_param({ outputs }, bound, options.dtype) end
end

---@param x tycho.Tensor
---@return tycho.Tensor
function Linear:forward(x)
  check.tensor("Linear: the input", x)
  local given, inputs = x.shape[x.ndim], self.weight:size(2)
  if given ~= inputs and given ~= -1 then
    check.refuse(
      "Linear: the last axis must have size %d, but the input is %s",
      inputs,
      core.describe(x)
    )
  end
  local y = ty.matmul(x, self.weight:transpose())
  return self.bias and y + self.bias or y
end

local Sequential = module "Sequential"

---@param layers (tycho.Module|function)[]
function Sequential:init(layers)
  check.that(
    type(layers) == "table" and not getmetatable(layers),
    "Sequential: the argument",
    "a list of layers",
    layers
  )
  local count = 0
  for _ in pairs(layers) do
    count = count + 1
  end
  for i = 1, count do
    local what = ("Sequential: layer %d"):format(i)
    check.that(check.is_callable(layers[i]), what, "a module or a function", layers[i])
    self[i] = layers[i]
  end
end

---@param x tycho.Tensor
---@return tycho.Tensor
function Sequential:forward(x)
  for i = 1, #self do
    x = self[i](x)
  end
  return x
end

local layers = { Linear = Linear, Sequential = Sequential }
for _, class in pairs(layers) do
  class.forward = core.entry(class.forward)
end
return layers
