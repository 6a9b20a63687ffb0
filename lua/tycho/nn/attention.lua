-- Attention with its projections.
local check = require "tycho.check"
local layers = require "tycho.nn.layers"
local module = require "tycho.nn.module"
local ty = require "tycho"
local weights = require "tycho.nn.weights"

local MultiheadAttention = module "MultiheadAttention"

---@call nn.MultiheadAttention(width, heads, { bias = true, dtype = "f32" })
---`m(query, key?, value?, { causal, mask })` attends over `[batch, time, width]`. `true` in a
---`bool` mask means attend, and a mask of floats is added to the scores.
---@example
---nn.MultiheadAttention(4, 2)(ty.randn { 1, 3, 4 }, { causal = true })
---@param width integer
---@param heads integer
---@param options? { bias: boolean?, dtype: tycho.Dtype? }
function MultiheadAttention:init(width, heads, options)
  width = check.count("MultiheadAttention: the width", width, 1)
  heads = check.count("MultiheadAttention: the number of heads", heads, 1)
  if width % heads ~= 0 then
    check.refuse("MultiheadAttention: %d heads must divide the width %d", heads, width)
  end
  options = weights.options("MultiheadAttention", options, { bias = true })
  self.width, self.heads = width, heads
  -- Xavier's bound, which is sqrt(6 / (inputs + outputs)).
  self.in_proj_weight = weights.uniform({ 3 * width, width }, 4 * width / 6, options.dtype)
  self.out_proj = layers.Linear(width, width, options)
  if not options.bias then return end
  self.in_proj_bias = ty.param(ty.zeros({ 3 * width }, options.dtype))
  self.out_proj.bias:assign(ty.zeros({ width }, options.dtype))
end

local PARTS = { "query", "key", "value" }

---From `[batch, time, width]` to `[batch, heads, time, width / heads]`.
---@param self tycho.Module
---@param x any
---@param part integer which third of the weights applies
---@return tycho.Tensor
local function project(self, x, part)
  local what, width = "MultiheadAttention: the " .. PARTS[part], self.width
  weights.check_last_axes(what, x, { width })
  check.that(x.ndim == 3, what, ("[batch, time, %d]"):format(width), x)
  local rows = { { (part - 1) * width + 1, part * width } }
  local y = ty.matmul(x, self.in_proj_weight[rows]:transpose())
  if self.in_proj_bias then y = y + self.in_proj_bias[rows] end
  return y:reshape({ x:size(1), x:size(2), self.heads, width // self.heads }):transpose(2, 3)
end

---The key is by default the query, and the value the key. The options come after the last given.
---@param query tycho.Tensor
---@param key any
---@param value any
---@param options? { causal: boolean?, mask: tycho.Tensor? }
---@return tycho.Tensor
function MultiheadAttention:forward(query, key, value, options)
  if options == nil and type(value) == "table" then
    value, options = nil, value
  elseif options == nil and value == nil and type(key) == "table" then
    key, options = nil, key
  end
  options = check.options("MultiheadAttention", options, { causal = false, mask = check.ANY })
  key = key or query
  local q, k, v = project(self, query, 1), project(self, key, 2), project(self, value or key, 3)
  local y = ty.attention(q, k, v, options):transpose(2, 3)
  return self.out_proj(y:reshape { y:size(1), y:size(2), self.width })
end

return { MultiheadAttention = MultiheadAttention }
