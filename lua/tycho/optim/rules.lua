-- The update of each optimizer, with PyTorch's formulas.
local check = require "tycho.check"
local core = require "tycho.core"
local ty = require "tycho"

---@class tycho.UpdateRule
---@field defaults table
---@field moments fun(name: string, options: table): string[] checks the options; names the state
---@field prepare fun(options: table, lr: any, count_steps: fun(): tycho.Tensor): tycho.Update

---Gives the new weights of parameter number `i`, and puts the new moments in `new`.
---@alias tycho.Update fun(i: integer, param: any, gradient: any, moments: table, new: table): any

---A number or a scalar, for arithmetic with `like`.
---@param value any
---@param like tycho.Tensor
---@return any
local function as(value, like) return core.role(value) and value:to(like.dtype) or value end

---@param options table
---@param param tycho.Tensor
---@param gradient tycho.Tensor
---@return tycho.Tensor
local function decayed(options, param, gradient)
  local decay = options.weight_decay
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
  prepare = function(options, lr)
    local momentum, nesterov = options.momentum, options.nesterov
    return function(_, param, gradient, moments, new)
      local direction = decayed(options, param, gradient)
      if momentum > 0 then
        local velocity = moments.momentum_buffer * momentum + direction
        new.momentum_buffer = velocity
        direction = nesterov and direction + velocity * momentum or velocity
      end
      return param - direction * as(lr, param)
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
    -- Each parameter has its own count of steps, and so its own corrections.
    prepare = function(options, lr, count_steps)
      local beta1, beta2, steps =
        options.betas[1], options.betas[2], count_steps():maximum(1):to "f64"
      local rates, scales = as(lr, steps) / (1 - beta1 ^ steps), ty.rsqrt(1 - beta2 ^ steps)
      local kept = decoupled and steps[1]:ones_like() * (1 - as(lr, steps) * options.weight_decay)
      local by_dtype, eps = {}, options.eps
      return function(i, param, gradient, moments, new)
        local dtype = param.dtype
        local own = by_dtype[dtype]
          or {
            rates = rates:to(dtype),
            scales = scales:to(dtype),
            kept = kept and kept:to(dtype) or nil,
          }
        by_dtype[dtype] = own
        if not decoupled then gradient = decayed(options, param, gradient) end
        local mean, square, rate, scale =
          moments.exp_avg, moments.exp_avg_sq, own.rates[i], own.scales[i]
        param, new.exp_avg, new.exp_avg_sq =
          core.adam(beta1, beta2, eps, param, gradient, mean, square, rate, scale, own.kept)
        return param
      end
    end,
  }
end

return { SGD = sgd, Adam = adam(false), AdamW = adam(true) }
