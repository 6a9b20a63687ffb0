-- Optimizers and learning-rate schedules.
local core = require "tycho.core"
local optimizer = require "tycho.optim.optimizer"

local optim = {}

for name, rule in pairs(require "tycho.optim.rules") do
  optim[name] = optimizer(name, rule)
end
for name, make in pairs(require "tycho.optim.schedules") do
  optim[name] = core.entry(make)
end

return optim
