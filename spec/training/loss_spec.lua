local expect = require "spec.training.expect"
local ty = require "tycho"
local nn = ty.nn

local INVALID = "InvalidArgument"
local x, target = ty.tensor { 0.5, -2, 3 }, ty.tensor { 0, 1, 1 }

for name, each in pairs {
  mse_loss = { 0.25, 9, 4 },
  l1_loss = { 0.5, 3, 2 },
  huber_loss = { 0.125, 2.5, 1.5 },
  bce_with_logits = {
    math.log(1 + math.exp(0.5)),
    math.log(1 + math.exp(2)),
    math.log(1 + math.exp(-3)),
  },
} do
  describe(name, function()
    local loss = nn[name]

    it("gives each loss, their sum or their mean", function()
      local sum = each[1] + each[2] + each[3]
      expect.elements(each, loss(x, target, { reduction = "none" }), 1e-6)
      assert.near(sum, loss(x, target, { reduction = "sum" }):item(), 1e-6)
      assert.near(sum / 3, loss(x, target):item(), 1e-6)
      expect.refusal(INVALID, "not 'max'", function() loss(x, target, { reduction = "max" }) end)
    end)

    it("does not broadcast, even where the sizes come at run time", function()
      expect.refusal(
        INVALID,
        "f32[3, 1], but the target is i64[3]",
        function() loss(x:unsqueeze(2), target) end
      )
      expect.refusal(INVALID, "float dtypes", function() loss(x, x:to "f64") end)
      local prog = ty.program(
        function() return loss(ty.data("a", { -1 }), ty.data("b", { -1 })) end
      )
      assert.near(loss(x, x):item(), prog:run({ a = x, b = x }):item(), 1e-6)
      expect.refusal(INVALID, "f32[1]", function() prog:run { a = x, b = { 1.0 } } end)
      expect.refusal(INVALID, "f32[1]", function() prog:run { a = { 1.0 }, b = x } end)
    end)
  end)
end

describe("a loss", function()
  it(
    "subtracts bytes without wrapping around",
    function()
      assert.equal(200, nn.l1_loss(ty.tensor({ 0 }, "u8"), ty.tensor({ 200 }, "u8")):item())
    end
  )

  it("on logits neither overflows nor rounds a small loss away", function()
    local logits = ty.tensor { 1000.0, -1000, 20 }
    local each = nn.bce_with_logits(logits, target, { reduction = "none" }):totable()
    assert.same({ 1000, 1000 }, { each[1], each[2] })
    assert.near(1, each[3] / math.exp(-20), 1e-5)
  end)

  it("refuses a delta that is not positive", function()
    expect.refusal(INVALID, "delta must be", function() nn.huber_loss(x, x, { delta = 0 }) end)
  end)
end)
