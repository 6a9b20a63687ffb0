-- First and second gradients along one random direction, against central differences.
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

local STEP = 1e-6

-- The derivative of `loss` along `directions`, by its gradients.
local function slope_of(loss, directions)
  return function(...)
    local total = 0
    for i, gradient in ipairs(ty.gradients(loss(...), { ... }, { allow_unused = true })) do
      total = total + (gradient * directions[i]):sum()
    end
    return total
  end
end

---Raises unless the gradients of `fn` are right at these `f64` inputs.
---@param fn function gives a tensor
---@param ... any
return function(fn, ...)
  local inputs, directions = { ... }, {}
  math.randomseed(1)
  for i, input in ipairs(inputs) do
    directions[i] = values.noise(input.shape)
  end
  local function moved(step)
    local list = {}
    for i, input in ipairs(inputs) do
      list[i] = input + directions[i] * step
    end
    return table.unpack(list)
  end
  local weights = values.noise(fn(...).shape)
  local function loss(...) return (fn(...) * weights + 1):sin():sum() end
  for order = 1, 2 do
    local evaluate = ways.compile(loss, inputs)
    local wanted = (evaluate(moved(STEP)) - evaluate(moved(-STEP))) / (2 * STEP)
    loss = slope_of(loss, directions)
    for _, way in ipairs(ways.programs) do
      values.expect(wanted, way.run(loss, ...), 1e-6, ("order %d, %s"):format(order, way.name))
    end
  end
end
