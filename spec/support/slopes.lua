-- First and second gradients against finite differences, also with sizes known only at run time.
local assert = require "tycho.busted"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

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
  local weights = values.noise(fn(...).shape)
  local function loss(...) return (fn(...) * weights + 1):sin():sum() end
  for order = 1, 2 do
    assert.gradcheck(loss, ...)
    loss = slope_of(loss, directions)
    values.expect(ways.program(loss, ...), ways.dynamic(loss, ...), 1e-9, "order " .. order)
  end
end
