local ty = require "tycho"
require "tycho.busted"
local nn = ty.nn

describe("m:to", function()
  local function loss_of(model, dtype) return (model(ty.ones({ 2, 3 }, dtype)) ^ 2):sum() end

  it("converts float variables in place, and an optimizer follows", function()
    local model = nn.Sequential { nn.Linear(3, 2), nn.BatchNorm1d(2) }
    local opt, weight = ty.optim.Adam(model), model[1].weight
    local before = weight:totable()
    assert.is_true(rawequal(model, model:to "f64"))
    assert.same({ "f64", before }, { weight.dtype, weight:totable() })
    assert.equal("i64", model[2].num_batches_tracked.dtype)
    opt:step(ty.map(ty.ones_like, model:parameters()))
    assert.near(before[1][1] - 1e-3, weight[{ 1, 1 }]:item(), 1e-10)
  end)

  it("makes a program that was built before refuse to run", function()
    local model = nn.Linear(3, 2)
    local prog = ty.program(function() return loss_of(model, "f32") end)
    local loss = prog:run()
    model:to "f16"
    local hint = "build the program again after m:to"
    assert.fails_with({ kind = "PreconditionNotMet", hint = hint }, prog.run, prog)
    model:to "f32"
    assert.all_close(loss, prog:run(), { rtol = 1e-2, atol = 1e-3 })
  end)

  it("refuses a dtype that is not a float", function()
    assert.fails_with({ kind = "InvalidArgument" }, function() nn.Linear(3, 2):to "i32" end)
  end)
end)
