-- Ops whose arguments the op table cannot describe, written over the public ones. A size here is
-- an integer, or an i64 scalar if it is known only at run time.
local check = require "tycho.check"
local core = require "tycho.core"

local ops = core.ops

local composed = {}

local function sizes_of(x)
  local sizes = {}
  for axis = 1, x.ndim do
    sizes[axis] = x:size(axis)
  end
  return sizes
end

---A tensor like `x`, with `value` in the part that `x[index]` reads. `value` broadcasts to it.
---@param x tycho.Tensor
---@param index integer|table|tycho.Tensor
---@param value number|boolean|tycho.Tensor
---@return tycho.Tensor
function composed.put(x, index, value)
  check.tensor("put: x", x)
  check.that(type(index) ~= "string", "put: the index", "a number, a table or a tensor", index)
  local is_scalar = type(value) == "number" or type(value) == "boolean"
  check.that(is_scalar or core.role(value), "put: value", "a tensor or a number", value)
  if type(value) == "boolean" then value = ops.full({}, value) end
  local _ = x[index] -- refuses a bad index in the terms of x
  local places = core.beside(ops.range(1, x:numel()), x):reshape(sizes_of(x))[index]
  if not is_scalar and value.ndim == 0 then value = core.beside(value, x) end
  if not is_scalar then value = value:expand(sizes_of(places)):flatten() end
  return x:flatten():scatter(1, places:flatten(), value):reshape(sizes_of(x))
end

return composed
