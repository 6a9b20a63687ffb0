-- Building programs, running them by name, and gradients by trees of tensors.
local check = require "tycho.check"
local core = require "tycho.core"
local tree = require "tycho.tree"

local program = {}
local methods = core.program_methods

---Runs `fn` once and gives the program that it built. Among its results, what is no tensor is
---fixed, and has a negative number in the structure.
---@param fn function
---@return userdata
function program.build(fn)
  check.that(check.is_callable(fn), "program: the argument", "a function", fn)
  local _ <close> = core.record()
  local results = table.pack(fn())
  local count = results.n
  results.n = nil
  local leaves, fixed = {}, {}
  local structure = tree.map("program: the result", results, function(leaf)
    local list = core.role(leaf) and leaves or fixed
    list[#list + 1] = leaf
    return list == leaves and #list or -#list
  end)
  local built = core.finish(leaves)
  core.set_structure(built, { count = count, tree = structure, fixed = fixed })
  return built
end

---The gradient of `y` by each tensor in `wrt`, in the structure of `wrt`.
---@param y tycho.Tensor
---@param wrt any a tensor, a module, or a nested table of them
---@param options? { allow_unused: boolean? }
---@return any
function program.gradients(y, wrt, options)
  options = check.options("gradients", options, { allow_unused = false })
  check.tensor("gradients: y", y)
  local leaves, _, structure = tree.flatten("gradients: wrt", wrt)
  local gradients, used = core.gradients(y, leaves), false
  for i, gradient in ipairs(gradients) do
    used = used or gradient
    gradients[i] = gradient or leaves[i]:zeros_like()
  end
  if not used and not options.allow_unused then
    local hint = "to get zeros, pass { allow_unused = true }"
    core.fail("InvalidArgument", "gradients: y was not computed from anything in wrt", hint)
  end
  return tree.rebuild(structure, gradients)
end

---Calls `fn` so that its ops are recorded: in the program that is being built, or in one that runs
---at once.
---@param fn function
---@param ... any
---@return any ...
function program.call(fn, ...)
  if core.is_recording() then return fn(...) end
  local arguments = table.pack(...)
  return methods.run(
    program.build(function() return fn(table.unpack(arguments, 1, arguments.n)) end)
  )
end

---@param f function
---@param x any
---@param ... any
---@return tycho.Tensor value, any gradient
local function value_and_gradient(f, x, ...)
  local function fresh(leaf) return core.role(leaf) == "tensor" and core.fresh(leaf) or leaf end
  x = tree.map("grad: the first argument", x, fresh, true)
  local value = f(x, ...)
  return value, program.gradients(value, x, { allow_unused = true })
end

---Gives a function that gives the value of `f`, and its gradient by the first argument.
---@param f function
---@return function
function program.value_and_grad(f)
  check.that(check.is_callable(f), "value_and_grad: the argument", "a function", f)
  return core.entry(function(...) return program.call(value_and_gradient, f, ...) end)
end

---Gives a function that gives the gradient of `f` by its first argument.
---@param f function
---@return function
function program.grad(f)
  check.that(check.is_callable(f), "grad: the argument", "a function", f)
  return core.entry(function(...) return (select(2, program.call(value_and_gradient, f, ...))) end)
end

---@param self userdata
---@param feed table
---@param names any
---@return table<string, tycho.Tensor>
local function fetch(self, feed, names)
  check.that(type(names) == "table", "run: fetch", "a list of names", names)
  for key in pairs(names) do
    local listed = math.type(key) == "integer" and key >= 1 and key <= #names
    check.that(listed, "run: each key of fetch", "a position in a list", key)
  end
  local results, named = core.execute(self, feed, names), {}
  for i, name in ipairs(names) do
    named[name] = results[i]
  end
  return named
end

local NOTHING = {}

---@param self userdata
---@param feed? table<string, any>
---@param options? { fetch: string[]? }
---@return any ...
local function run(self, feed, options)
  if feed == nil then feed = NOTHING end
  options = options == nil and NOTHING or check.options("run", options, { fetch = check.ANY })
  if options.fetch ~= nil then return fetch(self, feed, options.fetch) end
  local results, structure = core.execute(self, feed)
  for i = 1, #structure.fixed do
    results[-i] = structure.fixed[i]
  end
  return table.unpack(tree.rebuild(structure.tree, results), 1, structure.count)
end
methods.run = core.entry(run)

core.program_meta.__tostring = core.entry(
  function(self) return require("tycho.ir_text").write(self) end
)

---@param self userdata
---@param options? { place: string?, backend: string? }
---@return userdata
local function lower(self, options)
  options = check.options("lower", options, { place = "cpu", backend = "cpu" })
  for _, name in ipairs { "place", "backend" } do
    if options[name] ~= "cpu" then
      core.fail(
        "Unimplemented",
        ("lower: the only %s is 'cpu', not '%s'"):format(name, options[name])
      )
    end
  end
  return methods.compiled(self)
end
methods.lower = core.entry(lower)

return program
