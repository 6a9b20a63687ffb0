-- The update of each optimizer, with PyTorch's formulas.
local check = require "tycho.check"
local core = require "tycho.core"
local ty = require "tycho"

---@class tycho.UpdateRule
---@field defaults table
---@field moments fun(name: string, options: table): string[] checks the options; names the state
---@field prepare fun(self: tycho.Optimizer): function gives `update(param, gradient, moments)`,
---which gives the new parameter and puts the new moments in their table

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
  defaults = { momentum = 0, nesterov = false, weight_decay = 0 },
  moments = function(_, options)
    check.rate("SGD: momentum", options.momentum)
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
        local velocity = moments.momentum_buffer * momentum + direction
        moments.momentum_buffer = velocity
        direction = nesterov and direction + velocity * momentum or velocity
      end
      return param - direction * as(self.lr, param)
    end
  end,
}

---@param decoupled boolean whether weight decay shrinks the parameter, or joins the gradient
---@return tycho.UpdateRule
local function adam(decoupled)
  return {
    defaults = { betas = { 0.9, 0.999 }, eps = 1e-8, weight_decay = decoupled and 0.01 or 0 },
    moments = function(name, options)
      check.rate(name .. ": betas[1]", options.betas[1], 1)
      check.rate(name .. ": betas[2]", options.betas[2], 1)
      check.rate(name .. ": eps", options.eps)
      return { "exp_avg", "exp_avg_sq" }
    end,
    prepare = function(self)
      local beta1, beta2, steps = self.options.betas[1], self.options.betas[2], self.steps:to "f64"
      local rate, scale = as(self.lr, steps) / (1 - beta1 ^ steps), ty.rsqrt(1 - beta2 ^ steps)
      local kept = decoupled and 1 - as(self.lr, steps) * self.options.weight_decay
      return function(param, gradient, moments)
        if not decoupled then gradient = decayed(self, param, gradient) end
        local mean = moments.exp_avg * beta1 + gradient * (1 - beta1)
        local square = moments.exp_avg_sq * beta2 + gradient * gradient * (1 - beta2)
        moments.exp_avg, moments.exp_avg_sq = mean, square
        local spread = square:sqrt() * as(scale, param) + self.options.eps
        local start = decoupled and param * as(kept, param) or param
        return start - mean / spread * as(rate, param)
      end
    end,
  }
end

return { SGD = sgd, Adam = adam(false), AdamW = adam(true) }
