-- Optimizers, with PyTorch's formulas. Their state is in variables, so a step can be recorded.
local check = require "tycho.check"
local core = require "tycho.core"
local tree = require "tycho.tree"
local ty = require "tycho"

---What an optimizer keeps to itself.
---@class tycho.Optimizer
---@field package lr number|tycho.Tensor that of the step being taken
---@field package name string
---@field package options table
---@field package params tycho.Tensor[]
---@field package paths string[]
---@field package steps tycho.Tensor
---@field package moments table<string, tycho.Tensor>[] for each parameter; none for a repeat
---@field package rule tycho.UpdateRule

---@class tycho.UpdateRule
---@field defaults table
---@field moments fun(options: table): string[] checks the options, and names the state
---@field prepare fun(self: tycho.Optimizer): function gives `update(param, gradient, moments)`

---@param what string
---@param value any
---@param limit? number
local function check_rate(what, value, limit)
  local fits = type(value) == "number" and value >= 0 and value < (limit or math.huge)
  check.that(
    fits,
    what,
    limit and "a number from 0 to below " .. limit or "a number from 0 up",
    value
  )
end

---@param self tycho.Optimizer
local function check_lr(self)
  if not core.role(self.lr) then return check_rate(self.name .. ": lr", self.lr) end
  check.that(self.lr.ndim == 0, self.name .. ": lr", "a number or a scalar", self.lr)
end

---A number or a scalar, for arithmetic with `like`.
---@param value any
---@param like tycho.Tensor
---@return any
local function as(value, like) return core.role(value) and value:to(like.dtype) or value end

---@param self tycho.Optimizer
---@param param tycho.Tensor
---@param gradient tycho.Tensor
---@return tycho.Tensor
local function decayed(self, param, gradient)
  local decay = self.options.weight_decay
  return decay > 0 and gradient + param * decay or gradient
end

---@type tycho.UpdateRule
local sgd = {
  defaults = { momentum = 0, nesterov = false },
  moments = function(options)
    check_rate("SGD: momentum", options.momentum)
    if options.nesterov and options.momentum == 0 then
      check.refuse "SGD: nesterov needs a momentum"
    end
    return options.momentum > 0 and { "momentum_buffer" } or {}
  end,
  prepare = function(self)
    local momentum, nesterov = self.options.momentum, self.options.nesterov
    return function(param, gradient, moments)
      local direction = decayed(self, param, gradient)
      if momentum > 0 then
        local velocity =
          moments.momentum_buffer:assign(moments.momentum_buffer * momentum + direction)
        direction = nesterov and direction + velocity * momentum or velocity
      end
      param:assign(param - direction * as(self.lr, param))
    end
  end,
}

---@type tycho.UpdateRule
local adam = {
  defaults = { betas = { 0.9, 0.999 }, eps = 1e-8 },
  moments = function(options)
    check_rate("Adam: betas[1]", options.betas[1], 1)
    check_rate("Adam: betas[2]", options.betas[2], 1)
    check_rate("Adam: eps", options.eps)
    return { "exp_avg", "exp_avg_sq" }
  end,
  prepare = function(self)
    local beta1, beta2, steps = self.options.betas[1], self.options.betas[2], self.steps:to "f64"
    local rate, scale = as(self.lr, steps) / (1 - beta1 ^ steps), ty.rsqrt(1 - beta2 ^ steps)
    return function(param, gradient, moments)
      gradient = decayed(self, param, gradient)
      local mean, square = moments.exp_avg, moments.exp_avg_sq
      mean:assign(mean * beta1 + gradient * (1 - beta1))
      square:assign(square * beta2 + gradient * gradient * (1 - beta2))
      local spread = square:sqrt() * as(scale, param) + self.options.eps
      param:assign(param - mean / spread * as(rate, param))
    end
  end,
}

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

-- The user's object has `lr` and the methods, and nothing else to come to depend on.
---@type table<table, tycho.Optimizer>
local private = setmetatable({}, { __mode = "k" })
local Optimizer = { __name = "tycho.optimizer", __index = {} }

---@param opt { lr: number|tycho.Tensor }
---@param grads any what `ty.gradients` gives for the optimizer's parameters
local function step(opt, grads)
  local self = private[opt]
  if not self then check.refuse_self("step", "an optimizer", opt, "opt:step(grads)") end
  self.lr = opt.lr
  check_lr(self)
  local gradients = match_gradients(self, grads)
  self.steps:assign(self.steps + 1)
  local update = self.rule.prepare(self)
  for i, param in ipairs(self.params) do
    if self.moments[i] then update(param, gradients[i], self.moments[i]) end
  end
end
Optimizer.__index.step = core.entry(step)

---@param name string
---@param rule tycho.UpdateRule
---@return function
local function optimizer(name, rule)
  rule.defaults.lr, rule.defaults.weight_decay = check.ANY, 0
  return core.entry(function(wrt, options)
    local _ <close> = core.suspend()
    options = check.options(name, options, rule.defaults)
    local opt = setmetatable({ lr = options.lr == nil and 1e-3 or options.lr }, Optimizer)
    local self = { name = name, rule = rule, options = options, lr = opt.lr, moments = {} }
    check_lr(self)
    check_rate(name .. ": weight_decay", options.weight_decay)
    self.params, self.paths = tree.flatten(name .. ": the parameter", wrt)
    if #self.params == 0 then check.refuse("%s: there are no parameters to train", name) end
    self.steps = ty.state(ty.tensor(0)):named "steps"
    local names, seen = rule.moments(options), {}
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

return { SGD = optimizer("SGD", sgd), Adam = optimizer("Adam", adam) }
