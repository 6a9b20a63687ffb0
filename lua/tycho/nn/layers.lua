-- The basic layers.
local check = require "tycho.check"
local core = require "tycho.core"
local module = require "tycho.nn.module"
local ty = require "tycho"
local weights = require "tycho.nn.weights"

local Linear = module "Linear"

---@call nn.Linear(inputs, outputs, { bias = true, dtype = "f32" })
---`x` times the transposed `weight`, plus `bias`, on the last axis.
---@example
---nn.Linear(4, 2)(ty.randn { 3, 4 })
---@param inputs integer
---@param outputs integer
---@param options? { bias: boolean?, dtype: tycho.Dtype? }
function Linear:init(inputs, outputs, options)
  inputs = check.count("Linear: the number of inputs", inputs, 0)
  outputs = check.count("Linear: the number of outputs", outputs, 0)
  options = weights.options("Linear", options, { bias = true })
  self.weight = weights.uniform({ outputs, inputs }, inputs, options.dtype)
  if options.bias then self.bias = weights.uniform({ outputs }, inputs, options.dtype) end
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

local Embedding = module "Embedding"

---@call nn.Embedding(count, width, { base = 1, sparse = false, dtype = "f32" })
---Looks up rows of `weight`. With `sparse`, its gradient is selected rows.
---@example
---nn.Embedding(10, 4)(ty.tensor { 1, 10 })
---@param count integer
---@param width integer
---@param options? { base: 0|1?, sparse: boolean?, dtype: tycho.Dtype? }
function Embedding:init(count, width, options)
  count = check.count("Embedding: the number of rows", count, 1)
  width = check.count("Embedding: the width", width, 0)
  options = weights.options("Embedding", options, { base = 1, sparse = false })
  check.that(options.base == 0 or options.base == 1, "Embedding: base", "0 or 1", options.base)
  self.base, self.sparse = options.base, options.sparse
  self.weight = weights.random({ count, width }, options.dtype)
end

---@param indices tycho.Tensor
---@return tycho.Tensor
function Embedding:forward(indices)
  check.tensor("Embedding: the input", indices)
  return (self.sparse and ty.sparse.take or ty.take)(self.weight, 1, indices, { base = self.base })
end

local Flatten = module "Flatten"

---@call nn.Flatten({ from = 2, to = -1 })
---Merges these axes.
---@example
---nn.Flatten()(ty.ones { 2, 2, 3 })
---@param options? { from: number?, to: number? }
function Flatten:init(options)
  options = check.options("Flatten", options, { from = 2, to = -1 })
  for _, name in ipairs { "from", "to" } do
    local axis = math.tointeger(options[name])
    check.that(
      axis and axis ~= 0,
      "Flatten: " .. name,
      "an axis, which counts from 1",
      options[name]
    )
    self[name .. "_axis"] = axis
  end
end

---@param x tycho.Tensor
---@return tycho.Tensor
function Flatten:forward(x) return ty.flatten(x, self.from_axis, self.to_axis) end

local Dropout = module "Dropout"

---@call nn.Dropout(p = 0.5)
---`ty.dropout` in training, and else nothing.
---@example
---nn.Dropout(0.25)(ty.ones { 8 })
---@param p? number
function Dropout:init(p) self.p = check.fraction("Dropout: p", p == nil and 0.5 or p) end

---@param x tycho.Tensor
---@return tycho.Tensor
function Dropout:forward(x)
  check.tensor("Dropout: the input", x)
  return self.training and ty.dropout(x, self.p) or x
end

local Sequential = module "Sequential"

---@call nn.Sequential(layers)
---Applies modules and functions in order.
---@example
---nn.Sequential { nn.Linear(4, 8), ty.relu, nn.Linear(8, 2) }(ty.randn { 3, 4 })
---@param layers table
function Sequential:init(layers)
  if check.is_callable(layers) then
    local message = "Sequential: the argument must be a list of layers, not one layer"
    core.fail("InvalidArgument", message, "write braces: nn.Sequential { a, b }")
  end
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

return {
  Linear = Linear,
  Embedding = Embedding,
  Flatten = Flatten,
  Dropout = Dropout,
  Sequential = Sequential,
}
