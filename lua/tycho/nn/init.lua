-- Modules, layers and losses.
local core = require "tycho.core"
require "tycho"

local nn = { module = require "tycho.nn.module" }

for _, family in ipairs { core.nn_ops, (require "tycho.nn.layers") } do
  for name, value in pairs(family) do
    nn[name] = value
  end
end

return nn
