-- Uses the op of discount.c, and then finds the rewards behind given returns by its gradient.
--
--   tycho returns.lua build/discount.so
local ty = require "tycho"

local discount = ty.load_plugin(arg[1] or "build/discount.so").discount

local function show(label, x)
  local numbers = {}
  for i, number in ipairs(x:totable()) do
    numbers[i] = ("%5.2f"):format(number)
  end
  print(label .. table.concat(numbers, " "))
end

local rewards = ty.tensor { 1.0, 2.0, 4.0, 8.0 }
local returns = discount(rewards, { gamma = 0.5 })
show("returns: ", returns)

local guess = ty.param(ty.zeros { 4 })
local step = ty.jit(function()
  local loss = ((discount(guess, { gamma = 0.5 }) - returns) ^ 2):sum()
  guess:assign(guess - 0.2 * ty.gradients(loss, guess))
end)
for _ = 1, 100 do
  step()
end
show("rewards: ", guess)
