-- Gradients with respect to trees of tensors.
local check = require "tycho.check"
local closures = require "tycho.closures"
local core = require "tycho.core"
local cuts = require "tycho.cuts"
local gradient_notes = require "tycho.gradient_notes"
local program = require "tycho.program"
local tree = require "tycho.tree"

local gradients = {}

---@param y tycho.Tensor
---@param wrt any
---@param allow_unused boolean whether a cut gives zeros
---@param must_use boolean whether it is an error that `y` does not depend on `wrt` at all
---@return any
local function differentiate(y, wrt, allow_unused, must_use)
  check.tensor("gradients: y", y)
  local leaves, paths, structure = tree.flatten("gradients: wrt", wrt)
  local found, unreached, names = core.gradients(y, leaves), {}, {}
  for i = 1, #leaves do
    if not found[i] then
      unreached[#unreached + 1], names[#unreached + 1] = leaves[i], paths[i]
    end
  end
  if unreached[1] and not allow_unused then cuts.check(y, unreached, names) end
  if must_use and #unreached == #leaves and not core.computed_from(y, leaves) then
    local hint = "compute y in this same call, from those very tensors; "
      .. "to get zeros, pass { allow_unused = true }"
    core.fail("InvalidArgument", "gradients: y was not computed from anything in wrt", hint)
  end
  local call = {}
  for i, leaf in ipairs(leaves) do
    local is_unused = not found[i]
    found[i] = found[i] or leaf:zeros_like()
    local parameter = core.role(leaf) ~= "tensor" and leaf or nil
    gradient_notes.set(found[i], { parameter = parameter, call = call, is_unused = is_unused })
    if parameter and found[#leaves + i] then core.idle(found[i], true) end
  end
  gradient_notes.set_ties(leaves, paths)
  return tree.rebuild(structure, found)
end

---@call ty.gradients(y, wrt, { allow_unused = false })
---The gradient of `y` by a tensor, a module or a nested table of them, in the structure of `wrt`.
---It works where ops are recorded.
---@example
---local w = ty.param(ty.tensor(3.0))
---ty.program(function() return ty.gradients(w * w, w) end):run()
---@param y tycho.Tensor
---@param wrt tycho.Tree
---@param options? { allow_unused: boolean? }
---@return any ...
function gradients.gradients(y, wrt, options)
  local allow_unused = check.options("gradients", options, { allow_unused = false }).allow_unused
  return differentiate(y, wrt, allow_unused, not allow_unused)
end

---@param x any
---@param allow_unused boolean
---@param value tycho.Tensor
---@param ... any
---@return tycho.Tensor value, any gradient, any ...
local function with_gradient(x, allow_unused, value, ...)
  return value, differentiate(value, x, allow_unused, false), ...
end

---@param f function
---@param allow_unused boolean
---@param x any
---@param ... any
---@return tycho.Tensor value, any gradient, any ...
local function value_and_gradient(f, allow_unused, x, ...)
  local function fresh(leaf, path)
    local what = "grad: the first argument" .. (path == "" and "" or (" at '%s'"):format(path))
    if not tree.is_module(leaf) then check.tensor(what, leaf) end
    return core.role(leaf) == "tensor" and core.fresh(leaf) or leaf
  end
  x = tree.map("grad: the first argument", x, fresh, true)
  return with_gradient(x, allow_unused, f(x, ...))
end

---@param ... any
---@return tycho.Tensor value, any gradient
local function first_two(...)
  local value, gradient = value_and_gradient(...)
  return value, gradient
end

---@param call string
---@param f any
---@param options any
---@return boolean allow_unused
local function check_arguments(call, f, options)
  check.that(check.is_callable(f), call .. ": the argument", "a function", f)
  return check.options(call, options, { allow_unused = false }).allow_unused
end

---@call ty.value_and_grad(f, { allow_unused = false })
---A function that gives the value of `f`, its gradient with respect to the first argument, and
---its other results.
---@example
---ty.value_and_grad(function(x) return x ^ 3 end)(ty.tensor(2.0))
---@param f function
---@param options? { allow_unused: boolean? }
---@return function
function gradients.value_and_grad(f, options)
  local allow_unused = check_arguments("value_and_grad", f, options)
  local derived = core.entry(
    function(...) return program.call(value_and_gradient, f, allow_unused, ...) end
  )
  closures.wrapped[derived] = f
  return derived
end

---@call ty.grad(f, { allow_unused = false })
---A function that gives the gradient of `f` by its first argument.
---@example
---ty.grad(function(x) return x ^ 3 end)(ty.tensor(2.0))
---@param f function
---@param options? { allow_unused: boolean? }
---@return function
function gradients.grad(f, options)
  local allow_unused = check_arguments("grad", f, options)
  local derived = core.entry(
    function(...) return (select(2, program.call(first_two, f, allow_unused, ...))) end
  )
  closures.wrapped[derived] = f
  return derived
end

return gradients
