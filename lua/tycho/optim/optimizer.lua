-- What all optimizers share. Their state is in variables, so a step can be recorded.
local check = require "tycho.check"
local core = require "tycho.core"
local state_dict = require "tycho.state_dict"
local tree = require "tycho.tree"
local ty = require "tycho"

---What an optimizer keeps to itself.
---@class tycho.Optimizer
---@field lr number|tycho.Tensor that of the step being taken
---@field name string
---@field options table
---@field params tycho.Tensor[]
---@field paths string[]
---@field steps tycho.Tensor
---@field moments table<string, tycho.Tensor>[] for each parameter; none for a repeat
---@field rule tycho.UpdateRule

---@param self tycho.Optimizer
local function check_lr(self)
  if not core.role(self.lr) then return check.rate(self.name .. ": lr", self.lr) end
  check.that(self.lr.ndim == 0, self.name .. ": lr", "a number or a scalar", self.lr)
end

---Gives the gradients in the order of the parameters. It changes nothing if one is wrong.
---@param self tycho.Optimizer
---@param grads any
---@return tycho.Tensor[]
local function match_gradients(self, grads)
  local leaves, paths = tree.flatten("step: the gradient", grads)
  local given, wanted, ordered = {}, {}, {}
  for i, path in ipairs(self.paths) do
    wanted[path] = self.params[i]
  end
  for i, path in ipairs(paths) do
    given[path] = leaves[i]
    if not wanted[path] then
      core.fail(
        "InvalidArgument",
        ("step: there is no parameter '%s'"):format(path),
        check.nearest(path, wanted)
      )
    end
  end
  for i, path in ipairs(self.paths) do
    local gradient, param = given[path], self.params[i]
    if not gradient then check.refuse("step: the gradient of '%s' is missing", path) end
    if rawequal(gradient, param) then
      local message = ("step: the gradient of '%s' is the parameter itself"):format(path)
      core.fail("InvalidArgument", message, "pass what ty.gradients gives")
    end
    local fits = gradient.dtype == param.dtype and gradient.ndim == param.ndim
    for axis, size in ipairs(gradient.shape) do
      fits = fits and (size == -1 or size == param:size(axis))
    end
    check.that(fits, ("step: the gradient of '%s'"):format(path), core.describe(param), gradient)
    ordered[i] = gradient
  end
  return ordered
end

---A gradient of selected rows reads and writes only those rows, of the parameter and its moments.
---@param update function
---@param param tycho.Tensor
---@param gradient tycho.Tensor
---@param moments table<string, tycho.Tensor>
local function apply(update, param, gradient, moments)
  local rows
  if gradient.kind == "rows" then
    gradient = gradient:coalesce()
    rows, gradient = gradient:indices(), gradient:values()
  end
  local function read(variable) return rows and variable:take(1, rows) or variable end
  local function write(variable, new)
    if not rows then return variable:assign(new) end
    core.add_to_rows(variable, rows, new - read(variable))
  end
  local names, values = tree.keys(moments), {}
  for _, name in ipairs(names) do
    values[name] = read(moments[name])
  end
  write(param, update(read(param), gradient, values))
  for _, name in ipairs(names) do
    write(moments[name], values[name])
  end
end

-- The user's object has `lr` and the methods, and nothing else to come to depend on.
---@type table<table, tycho.Optimizer>
local private = setmetatable({}, { __mode = "k" })
local Optimizer = { __name = "tycho.optimizer", __index = {} }
setmetatable(Optimizer.__index, {
  __index = function(_, name) core.refuse_habit("optimizer", name) end,
})

-- `opt.weight_decay = 0` would otherwise pass, and change nothing.
Optimizer.__newindex = core.entry(function(opt, name, value)
  if name == "lr" then return rawset(opt, name, value) end
  local message = ("of an optimizer's fields, only lr can be set, not '%s'"):format(name)
  core.fail("InvalidArgument", message, "its other options are fixed when it is made")
end)

---@param opt any
---@param method string
---@param arguments string for the hint
---@return tycho.Optimizer
local function open(opt, method, arguments)
  local self = private[opt]
  if not self then
    check.refuse_self(method, "an optimizer", opt, ("opt:%s(%s)"):format(method, arguments))
  end
  self.lr = opt.lr
  check_lr(self)
  for i, param in ipairs(self.params) do -- the moments follow m:to
    for _, moment in pairs(self.moments[i] or {}) do
      if moment.dtype ~= param.dtype then core.convert(moment, param.dtype) end
      if moment.place ~= param.place then core.convert(moment, param.place) end
    end
  end
  return self
end

---@param opt { lr: number|tycho.Tensor }
---@param grads any what `ty.gradients` gives for the optimizer's parameters
local function step(opt, grads)
  local self = open(opt, "step", "grads")
  local gradients = match_gradients(self, grads)
  self.steps:assign(self.steps + 1)
  local update = self.rule.prepare(self)
  for i, param in ipairs(self.params) do
    if self.moments[i] then apply(update, param, gradients[i], self.moments[i]) end
  end
end
Optimizer.__index.step = core.entry(step)

---All that a step depends on, by name. Of these only `lr` may not be a variable.
---@param self tycho.Optimizer
---@return table<string, tycho.Tensor>
local function state_of(self)
  local named =
    { steps = self.steps, lr = core.role(self.lr) and self.lr or ty.tensor(self.lr, "f64") }
  for i, path in ipairs(self.paths) do
    for name, moment in pairs(self.moments[i] or {}) do
      named[tree.join(path, name)] = moment
    end
  end
  return named
end

Optimizer.__index.state_dict = core.entry(
  function(opt) return state_dict.snapshot(state_of(open(opt, "state_dict", ""))) end
)

---@param opt { lr: number|tycho.Tensor }
---@param tensors table<string, tycho.Tensor>
local function load_state_dict(opt, tensors)
  local self = open(opt, "load_state_dict", "state")
  local wanted, values, missing, unexpected = state_of(self), {}, {}, {}
  for _, name in ipairs(state_dict.names(tensors)) do
    if not wanted[name] then unexpected[#unexpected + 1] = name end
    values[name] = wanted[name] and state_dict.fit(name, tensors[name], wanted[name])
  end
  for _, name in ipairs(tree.keys(wanted)) do
    if not values[name] then missing[#missing + 1] = name end
  end
  state_dict.check_complete(missing, unexpected)
  local lr = check.rate("load_state_dict: 'lr'", values.lr:item())
  check.count("load_state_dict: 'steps'", values.steps:item(), 0)

  local role, variables = core.role(self.lr), {}
  if not role or role == "tensor" then wanted.lr = nil end
  for i, name in ipairs(tree.keys(wanted)) do
    variables[i], values[i] = wanted[name], values[name]
  end
  state_dict.assign(variables, values)
  if not wanted.lr then opt.lr = role and values.lr or lr end
end
Optimizer.__index.load_state_dict = core.entry(load_state_dict)

local OF_A_PROGRAM = "those of a program are in prog:variables(); "
  .. "a model from ONNX has them after ty.load(path, { trainable = true })"

---@param name string
---@param rule tycho.UpdateRule
---@return function
return function(name, rule)
  rule.defaults.lr = check.ANY
  return core.entry(function(wrt, options)
    local _ <close> = core.suspend()
    options = check.options(name, options, rule.defaults)
    local opt = setmetatable({ lr = options.lr == nil and 1e-3 or options.lr }, Optimizer)
    local self = { name = name, rule = rule, options = options, lr = opt.lr, moments = {} }
    check_lr(self)
    check.rate(name .. ": weight_decay", options.weight_decay)
    if core.is_program(wrt) then
      core.fail("InvalidArgument", name .. ": it takes parameters, not a program", OF_A_PROGRAM)
    end
    self.params, self.paths = tree.flatten(name .. ": the parameter", wrt)
    if #self.params == 0 then
      local hint = not tree.is_module(wrt) and OF_A_PROGRAM or nil
      core.fail("InvalidArgument", name .. ": there are no parameters to train", hint)
    end
    self.steps = ty.state(ty.tensor(0)):named "steps"
    local names, seen = rule.moments(name, options), {}
    for i, param in ipairs(self.params) do
      local what = ("%s: the parameter '%s'"):format(name, self.paths[i])
      check.that(core.role(param) == "param", what, "made with ty.param", param)
      self.moments[i] = not seen[param] and {} or nil
      for _, moment in ipairs(seen[param] and {} or names) do
        self.moments[i][moment] = ty.state(param:zeros_like())
          :named(tree.join(self.paths[i], moment))
      end
      seen[param] = true
    end
    private[opt] = self
    return opt
  end)
end
