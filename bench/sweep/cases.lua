-- What the families of the sweep share. A case is a function of its inputs. One that returns a
-- function is a set-up, and what it returns is timed. Indices come in counting from 1, and go out
-- counting from 0.
local ty = require "tycho"

local cases = { from_0 = { base = 0 } }

---@param fn function
---@return function
function cases.bind(fn, ...)
  local arguments = { ... }
  return function() return fn(table.unpack(arguments)) end
end

---`fn` of the one input, and then of these.
---@param fn function
---@param a any
---@param b? any
---@return function
function cases.with(fn, a, b)
  return function(x) return fn(x, a, b) end
end

---@param x tycho.Tensor
---@return tycho.Tensor[] copies
function cases.rows(x)
  local list = {}
  for i = 1, #x do
    list[i] = x[i] * 1
  end
  return list
end

---A case and its gradients with respect to all float inputs, from a fixed gradient of its result.
---@param case function
---@return function
function cases.backward(case)
  local step = ty.jit(function(upstream, ...)
    local varied, y = {}, case(...)
    for _, x in ipairs { ... } do
      varied[#varied + 1] = x.dtype:find "f" and x or nil
    end
    local grads = ty.gradients((y * upstream):sum(), varied)
    return grads[1], grads, y -- what is not returned is not computed
  end)
  return function(...) return cases.bind(step, case(...) ^ 2, ...) end
end

return cases
