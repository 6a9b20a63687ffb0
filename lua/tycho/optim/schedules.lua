-- Learning-rate schedules: functions from the number of a step, which counts from 1, to a rate.
local check = require "tycho.check"
local core = require "tycho.core"

---@alias tycho.Schedule fun(step: integer): number

local schedules = {}

---@param name string
---@param rate_after fun(taken: integer): number the rate once so many steps have been taken
---@return tycho.Schedule
local function schedule(name, rate_after)
  local what = name .. ": the step"
  return core.entry(function(step) return rate_after(check.count(what, step, 1) - 1) end)
end

---@call ty.optim.step_decay(lr, period, { gamma = 0.1 })
---A function from a step to `lr`, multiplied by `gamma` after each `period` steps.
---@example
---ty.optim.step_decay(1, 10)(11)
---@param lr number
---@param period integer
---@param options? { gamma: number? }
---@return tycho.Schedule
function schedules.step_decay(lr, period, options)
  check.rate("step_decay: lr", lr)
  period = check.count("step_decay: the period", period, 1)
  options = check.options("step_decay", options, { gamma = 0.1 })
  local gamma = check.rate("step_decay: gamma", options.gamma)
  return schedule("step_decay", function(taken) return lr * gamma ^ (taken // period) end)
end

---@call ty.optim.exponential_decay(lr, gamma)
---A function from a step to `lr`, multiplied by `gamma` after each step.
---@example
---ty.optim.exponential_decay(1, 0.5)(3)
---@param lr number
---@param gamma number
---@return tycho.Schedule
function schedules.exponential_decay(lr, gamma)
  check.rate("exponential_decay: lr", lr)
  check.rate("exponential_decay: gamma", gamma)
  return schedule("exponential_decay", function(taken) return lr * gamma ^ taken end)
end

---@call ty.optim.cosine_decay(lr, steps, { min_lr = 0 })
---A function from a step to a rate that falls along half a cosine. It stays at `min_lr` after
---`steps` steps.
---@example
---ty.optim.cosine_decay(1, 100)(51)
---@param lr number
---@param steps integer
---@param options? { min_lr: number? }
---@return tycho.Schedule
function schedules.cosine_decay(lr, steps, options)
  check.rate("cosine_decay: lr", lr)
  steps = check.count("cosine_decay: the number of steps", steps, 1)
  options = check.options("cosine_decay", options, { min_lr = 0 })
  local floor = check.rate("cosine_decay: min_lr", options.min_lr)
  return schedule(
    "cosine_decay",
    function(taken)
      return floor + (lr - floor) * (1 + math.cos(math.pi * math.min(taken / steps, 1))) / 2
    end
  )
end

---@call ty.optim.linear_warmup(after, steps)
---A function from a step to a rate that rises to the first of `after`, a number or a schedule,
---which then starts.
---@example
---ty.optim.linear_warmup(ty.optim.cosine_decay(1, 100), 10)(5)
---@param after number|tycho.Schedule
---@param steps integer
---@return tycho.Schedule
function schedules.linear_warmup(after, steps)
  local function later(step)
    local lr = (after --[[@as tycho.Schedule]])(step)
    check.that(
      type(lr) == "number" or core.role(lr),
      "linear_warmup: what the schedule gives",
      "a number",
      lr
    )
    return lr
  end
  if not check.is_callable(after) or core.role(after) then
    local lr = check.rate("linear_warmup: a rate that is not a schedule", after)
    later = function() return lr end
  end
  steps = check.count("linear_warmup: the number of steps", steps, 0)
  return schedule(
    "linear_warmup",
    function(taken)
      return taken < steps and later(1) * (taken + 1) / steps or later(taken - steps + 1)
    end
  )
end

return schedules
