-- The kernels of interpolation, as functions of the distance from a tap.
local ty = require "tycho"

local weights = {}

---@param distance tycho.Tensor
---@return tycho.Tensor
function weights.linear(distance) return (1 - distance):relu() end

---@param distance tycho.Tensor
---@param a number the slope at a distance of 1
---@return tycho.Tensor
function weights.cubic(distance, a)
  local near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
  local far = a * (distance - 1) * (distance - 2) * (distance - 2)
  return ty.where(distance:le(1), near, ty.where(distance:lt(2), far, 0))
end

---A tap of no weight adds nothing, even if it is infinite.
---@param shares tycho.Tensor
---@param taps tycho.Tensor
---@return tycho.Tensor
function weights.apply(shares, taps) return ty.where(shares:eq(0), 0, shares * taps) end

return weights
