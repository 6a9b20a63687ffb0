-- Modules, layers and losses. Weights have PyTorch's names, layouts and initial distributions.
local check = require "tycho.check"
local core = require "tycho.core"
local tree = require "tycho.tree"
require "tycho"

local nn = { module = require "tycho.nn.module" }

for name, op in pairs(core.nn_ops) do
  nn[name] = op
end

---A layer's `forward` works only on what its `init` has set up, which may be of a user's class.
---@param name string
---@param class table
local function guard(name, class)
  local init, forward, made = class.init, class.forward, setmetatable({}, { __mode = "k" })
  class.init = core.entry(function(self, ...)
    if not tree.is_module(self) then check.refuse_self("init", "a module", self, "m:init(...)") end
    made[self] = true
    return init(self, ...)
  end)
  class.forward = core.entry(function(self, ...)
    if getmetatable(self) ~= class and not made[self] then
      check.refuse_self("forward", "an nn." .. name, self, "m:forward(x), or just m(x)")
    end
    return forward(self, ...)
  end)
end

for _, family in ipairs { "layers", "normalization", "convolution", "attention", "recurrent" } do
  for name, class in pairs(require("tycho.nn." .. family)) do
    guard(name, class)
    nn[name] = class
  end
end

return setmetatable(nn, { __index = function(_, name) core.refuse_habit("nn", name) end })
