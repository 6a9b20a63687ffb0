-- The learning rate of an optimizer. A program reads it from a variable, so it follows `opt.lr`.
local check = require "tycho.check"
local core = require "tycho.core"
local ty = require "tycho"

local rate = {}

---@class tycho.Rate
---@field value number|tycho.Tensor what `opt.lr` gives
---@field set_in integer? the program that was being built when it was set
---@field variable tycho.Tensor? that programs read it from
---@field is_own boolean? the variable was made here, and is not the user's

---@param self tycho.Rate
---@param name string of the optimizer
function rate.check(self, name)
  local lr = self.value
  if not core.role(lr) then return check.rate(name .. ": lr", lr) end
  check.that(lr.ndim == 0, name .. ": lr", "a number or a scalar", lr)
end

---@param self tycho.Rate
---@param name string of the optimizer
---@param value any
function rate.set(self, name, value)
  local new = { value = value, set_in = core.is_building() and core.recording() or nil }
  if self.variable and not new.set_in and not rawequal(value, self.variable) then
    rate.check(new, name)
    if not self.is_own or check.is_variable(value) then
      local hint = self.is_own and "set opt.lr to a number" or "write opt.lr:assign(rate)"
      local message = name
        .. ": a program takes its rate from another variable, and would ignore this lr"
      core.fail("PreconditionNotMet", message, hint)
    end
    local _ <close> = core.suspend()
    self.variable:assign(core.role(value) and value:to "f64" or value)
  end
  self.value, self.set_in = value, new.set_in
end

---The rate for the step that is being taken. One that the function of a program sets is part of
---that program.
---@param self tycho.Rate
---@return number|tycho.Tensor
function rate.for_step(self)
  local value = self.value
  if not core.is_building() or self.set_in == core.recording() then return value end
  if check.is_variable(value) then
    self.variable = value --[[@as tycho.Tensor]]
    self.is_own = false
  elseif not self.is_own then
    local _ <close> = core.suspend()
    self.variable, self.is_own = ty.state(ty.tensor(value, "f64")):named "lr", true
  elseif self.set_in then
    local _ <close> = core.suspend()
    self.variable:assign(ty.tensor(value, "f64"))
  end
  return self.variable
end

return rate
