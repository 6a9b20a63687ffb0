-- The assertions about a function of tensors: its gradients, and its agreement once compiled.
local check = require "tycho.check"
local compare = require "tycho.busted.compare"
local core = require "tycho.core"
local dtypes = require "tycho.dtypes"
local tree = require "tycho.tree"
local ty = require "tycho"

local functions = {}

local STEP, SLOPE_RTOL, SLOPE_ATOL = 1e-6, 1e-6, 1e-7
local ROUNDING = { f16 = 4e-3, bf16 = 3e-2, f32 = 1e-5, f64 = 1e-11 }
for _, name in ipairs(dtypes.names "float") do
  ROUNDING[name] = ROUNDING[name] or (2 ^ (3 - dtypes.named[name].precision))
end

---@param value any
---@return boolean
local function is_dense(value) return core.role(value) ~= nil and value.kind == "dense" end

---Copies packed arguments, with `visit(leaf, path)` in the place of each leaf. Modules are leaves,
---and so is an object, whose methods a copy would lose.
---@return table
local function map_arguments(call, arguments, visit)
  local copy = { n = arguments.n }
  for i = 1, arguments.n do
    local function visit_leaf(leaf, path)
      return visit(leaf, path == "" and tostring(i) or i .. "." .. path)
    end
    if getmetatable(arguments[i]) then
      copy[i] = visit_leaf(arguments[i], "")
    else
      copy[i] = tree.map(call .. ": argument " .. i, arguments[i], visit_leaf, true)
    end
  end
  return copy
end

---@return table # the results, as a list
local function apply(f, arguments) return { f(table.unpack(arguments, 1, arguments.n)) } end

---Notes the values of the variables and the place in the random stream. Calling the result, or
---closing it, puts them back.
---@param variables tycho.Tensor[]
local function snapshot(variables)
  local stream, values = ty.get_rng_state(), {}
  for i, variable in ipairs(variables) do
    values[i] = variable:detach()
  end
  local function restore()
    ty.set_rng_state(stream)
    for i, variable in ipairs(variables) do
      variable:assign(values[i])
    end
  end
  return setmetatable({}, { __call = restore, __close = restore })
end

---Gives the arguments with an `f64` variable for each float tensor, all variables, and their paths.
local function variables_for(arguments)
  local variables, paths = {}, {}
  local function add(variable, path)
    if variable.dtype ~= "f64" then
      local message = ("gradcheck: argument %s is a variable of %s"):format(path, variable.dtype)
      core.fail("InvalidArgument", message, "finite differences need f64: convert it with :to")
    end
    variables[#variables + 1], paths[#paths + 1] = variable, path
    return variable
  end
  arguments = map_arguments("gradcheck", arguments, function(leaf, path)
    if tree.is_module(leaf) then
      tree.map(
        "gradcheck",
        leaf,
        function(weight, name) return add(weight, path .. "." .. name) end
      )
    elseif is_dense(leaf) and check.FLOATS[leaf.dtype] then
      return add(core.role(leaf) == "tensor" and ty.param(leaf:to "f64") or leaf, path)
    end
    return leaf
  end)
  if #variables == 0 then check.refuse "gradcheck: no argument is a tensor of floats" end
  return arguments, variables, paths
end

---@return tycho.Tensor[] # the float tensors among the results, dense
local function float_results(f, arguments)
  local results = {}
  tree.map("gradcheck: the result", apply(f, arguments), function(leaf)
    if not (core.role(leaf) and check.FLOATS[leaf.dtype]) then return end
    results[#results + 1] = (leaf.kind == "array" and leaf:stack() or compare.plain(leaf)):to "f64"
  end)
  if #results == 0 then check.refuse "gradcheck: the function gives no tensor of floats" end
  return results
end

---Weights from 0.5 to 1.5 with no pattern: a plain sum would hide the gradient of a softmax. The
---first is 1, so that for a scalar a failure shows the gradient itself.
---@param results tycho.Tensor[]
---@return tycho.Tensor[] weights, number size of the weighted results
local function weights_for(results)
  local weights, size = {}, 0
  for i, result in ipairs(results) do
    local counting = ty.ones({ result:numel() }, "f64"):cumsum(1)
    weights[i] = ((counting ^ 2 + i - 2):sin() / 2 + 1):reshape(result.shape)
    weights[i] = core.beside(weights[i], result)
    size = size + ty.where(result:isfinite(), result:abs(), 0):sum():item()
  end
  return weights, size
end

---@param variable tycho.Tensor
---@param loss_at fun(value: tycho.Tensor): number
---@return tycho.Elements
local function central_differences(variable, loss_at)
  local shape, flat = variable.shape, variable:detach():reshape { variable:numel() }
  local slopes = { shape = shape }
  for i, x in ipairs(flat:totable()) do
    local step = math.max(STEP, math.abs(x) * 1e-9)
    local above, below = x + step, x - step
    local rise = loss_at(flat:put(i, above):reshape(shape))
      - loss_at(flat:put(i, below):reshape(shape))
    slopes[i] = rise / (above - below)
  end
  return slopes
end

---@param f function
---@param ... any
---@return boolean, string
function functions.gradcheck(f, ...)
  check.that(check.is_callable(f), "gradcheck: the first argument", "a function", f)
  local arguments, variables, paths = variables_for(table.pack(...))
  local restore <close> = snapshot(variables)
  local weights, size =
    weights_for(ty.program(function() return float_results(f, arguments) end):run())
  local function loss()
    local total = ty.zeros({}, "f64")
    for i, result in ipairs(float_results(f, arguments)) do
      total = total + (result * weights[i]):sum()
    end
    return total
  end
  local function slopes() return ty.gradients(loss(), variables, { allow_unused = true }) end
  restore()
  local gradients, forward = ty.program(slopes):run(), ty.program(loss)
  -- The rounding of the loss, divided by the step, is noise in every slope.
  local limits = { rtol = SLOPE_RTOL, atol = SLOPE_ATOL + size * 1e-15 / STEP, equal_nan = false }
  for i, variable in ipairs(variables) do
    local expected = central_differences(variable, function(value)
      restore()
      variable:assign(value)
      return forward:run():item()
    end)
    local actual = compare.elements(compare.plain(gradients[i])) --[[@as tycho.Elements]]
    local found = compare.element_difference(expected, actual, limits)
    if found then
      local claim = "the gradient by argument %s is not that of finite differences: %s"
      found = found:gsub(" %(to let NaN.*", "")
      if #weights > 1 or weights[1]:numel() > 1 then
        found = found .. ", for a weighted sum of the results"
      end
      return false, claim:format(paths[i], found)
    end
  end
  return true, "expected a wrong gradient, but all match finite differences"
end

---Tensors are fed, so that nothing can be computed while the program is built.
local function run_as_program(f, arguments)
  local feed = {}
  local function input(leaf, path)
    if core.role(leaf) ~= "tensor" or not is_dense(leaf) then return leaf end
    feed["argument." .. path] = leaf
    return ty.data("argument." .. path, leaf.shape, leaf.dtype)
  end
  local function build() return apply(f, map_arguments("same_compiled", arguments, input)) end
  return ty.program(build):run(feed)
end

---@return tycho.Tensor[] # the variables among the arguments, and those of their modules
local function variables_among(arguments)
  local variables, seen = {}, {}
  local function search(value)
    if core.role(value) then
      if core.role(value) ~= "tensor" then variables[#variables + 1] = value end
    elseif type(value) == "table" and not seen[value] then
      seen[value] = true
      for _, key in ipairs(tree.keys(value)) do
        search(value[key])
      end
    end
  end
  search(arguments)
  return variables
end

---A result that is a variable would change with the next run.
local function frozen(results)
  return tree.map(
    "same_compiled: the result",
    results,
    function(leaf) return is_dense(leaf) and leaf:detach() or leaf end
  )
end

---@param f function
---@param ... any
---@return boolean, string
function functions.same_compiled(f, ...)
  check.that(check.is_callable(f), "same_compiled: the first argument", "a function", f)
  local arguments = table.pack(...)
  local restore <close> = snapshot(variables_among(arguments))
  local expected = frozen(apply(f, arguments))
  if next(expected) == nil then
    check.refuse "same_compiled: the function gives nothing to compare"
  end
  local ways = { { "ty.program", run_as_program, f } }
  if ty.jit then
    local jitted = ty.jit(f)
    ways[2], ways[3] = { "ty.jit", apply, jitted }, { "a second call of ty.jit", apply, jitted }
  end
  local limits = { rounding = ROUNDING, equal_nan = true, same_dtype = true }
  for _, way in ipairs(ways) do
    restore()
    local ran, actual = pcall(way[2], way[3], arguments)
    if not ran then return false, ("%s fails where eager does not:\n%s"):format(way[1], actual) end
    local found = compare.difference({ result = expected }, { result = actual }, limits)
    if found then return false, ("%s differs from eager %s"):format(way[1], found) end
  end
  return true, "expected a difference, but the compiled results are the eager ones"
end

return functions
