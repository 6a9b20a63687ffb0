-- Computing a node of constants at import, so that shapes and weights that a model derives from
-- constants are constants too.
local core = require "tycho.core"
local ty = require "tycho"
local values = require "tycho.onnx.values"

local constants = {}

-- A result may have this many elements, or as many as the largest input.
local SMALL = 1 << 16

local function numel(x)
  local count = 1.0
  for _, size in ipairs(x.shape) do
    count = size < 0 and math.huge or count * size
  end
  return x.kind == "dense" and count or math.huge
end

-- Recording the rule first shows its sizes without allocating them.
local function cost_of(rule, n, largest)
  local cost = 0
  local trial = ty.program(function()
    core.onnx_origin {}
    return rule(n)
  end)
  for _, op in ipairs(trial:ops()) do
    if op.name == "variable" or #op.blocks > 0 then return math.huge end
    for _, result in ipairs(op.results) do
      cost = math.max(cost, numel(result))
    end
  end
  return cost <= largest and cost or math.huge
end

local function compute(rule, n, largest, budget)
  local cost = cost_of(rule, n, largest)
  if cost > budget.elements then return end
  budget.elements = budget.elements - cost
  local _ <close> = core.suspend()
  return table.pack(rule(n))
end

---Gives the outputs, or nothing if the node must be recorded. A fault is left to the run, since the
---node may be in a branch that is never taken.
---@param rule function
---@param n tycho.onnx.Node
---@param budget { elements: number } what all such results together may still take
---@return any[]?
function constants.fold(rule, n, budget)
  local largest = SMALL
  for _, input in pairs(n.inputs) do
    if not values.is_constant(input) or input.kind ~= "dense" then return end
    largest = math.max(largest, input:numel())
  end
  local ok, results = pcall(compute, rule, n, largest, budget)
  if ok then return results end
  if type(results) ~= "table" or results.kind == "Interrupted" then error(results, 0) end
end

return constants
