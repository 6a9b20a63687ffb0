-- Modules, layers and losses. Weights have PyTorch's names, layouts and initial distributions.
local core = require "tycho.core"
require "tycho"

local nn = { module = require "tycho.nn.module" }

for name, op in pairs(core.nn_ops) do
  nn[name] = op
end

for _, family in ipairs { "layers", "normalization", "convolution", "attention", "recurrent" } do
  for name, class in pairs(require("tycho.nn." .. family)) do
    class.forward = core.entry(class.forward)
    nn[name] = class
  end
end

return setmetatable(nn, { __index = function(_, name) core.refuse_habit("nn", name) end })
