-- How version1.tycho was made. That file stands for all that users have saved: never make it again.
local ty = require "tycho"

local Lookup = ty.nn.module "Lookup"
function Lookup:init() self.rows = ty.param(ty.tensor { { 1.0, 2.0 }, { 3.0, 4.0 }, { 5.0, 6.0 } }) end
function Lookup:forward(ids) return self.rows:take(1, ids) end

local model = ty.nn.Sequential { Lookup() }
local opt = ty.optim.SGD(model, { lr = 0.25, momentum = 0.5 })
local squares = ty.range(1, 40) * ty.range(1, 40)

local step = ty.program(function()
  local ids = ty.data("ids", { "n" }, "i64")
  local loss = model(ids):named("picked"):sum()
  opt:step(ty.gradients(loss, model))
  local function is_small(x) return x:lt(100) end
  local doubled = ty.while_loop(is_small, function(x) return x * 2 end, ids:sum())
  local sign = ty.cond(loss:gt(0), function() return ty.tensor(1) end, function() return ty.tensor(-1) end)
  return { loss = loss, counts = { doubled, sign }, unit = "größe" }, squares:take(1, ids)
end)
ty.save(arg[1], step)
