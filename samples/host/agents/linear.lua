-- A straight line through the shots. It learns at once, but knows nothing of bounces.
local weights = ty.zeros { 2, 1 }

local function act(balls) return balls:matmul(weights) end

-- The gradient of the absolute error, by hand.
local function learn(balls, arrivals)
  local misses = (act(balls) - arrivals):sign()
  weights = weights - 0.0003 * balls:transpose(1, 2):matmul(misses)
end

return { act = act, learn = learn }
