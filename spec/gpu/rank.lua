-- What mpirun starts for features_spec.lua: data-parallel steps on a device, in each way to run.
local ty = require "tycho"
local PLACE = require("spec.support.device").place
local dist = ty.dist
ty.config { native = false }

local WAYS = {
  eager = function(step, x) step(x) end,
  jit = function(step, x) ty.jit(step)(x) end,
  program = function(step, x)
    ty.program(function() step(ty.data("x", { 2 })) end):run { x = x }
  end,
}

local function loss_of(model, x) return (model.w * x + model.b):sum() end

local x = ty.tensor({ dist.rank, 2.0 * dist.rank }):to(PLACE)
local report = { tostring(dist.all_reduce(x)) }
for _, way in ipairs { "eager", "jit", "program" } do
  local start = ty.full({ 2 }, 4.0 * dist.rank):to(PLACE)
  local model = { w = ty.param(start), b = ty.param(start) }
  local opt = dist.data_parallel(ty.optim.SGD(model, { lr = 1 }), model)
  WAYS[way](function(input) opt:step(ty.grad(loss_of)(model, input)) end, x)
  report[#report + 1] = ("%s: %s, %s"):format(way, model.w:detach(), model.b:detach())
end
io.write(table.concat(report, "; ") .. "\n")
