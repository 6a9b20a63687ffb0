local expect = require "spec.training.expect"
local optim = require("tycho").optim

local function refuses(text, call) expect.refusal("InvalidArgument", text, call) end

describe("a schedule", function()
  it("stays at its last rate after a cosine or a warm-up", function()
    assert.equal(0, optim.cosine_decay(1, 10)(15))
    local rate = optim.linear_warmup(1, 2)
    assert.same({ 0.5, 1, 1 }, { rate(1), rate(2), rate(100) })
  end)

  it("refuses bad arguments, and a step 0", function()
    refuses("the step must be a whole number from 1", function() optim.step_decay(1, 2)(0) end)
    refuses("step_decay: the period", function() optim.step_decay(1, 0) end)
    refuses("exponential_decay: gamma", function() optim.exponential_decay(1) end)
    refuses("cosine_decay: lr", function() optim.cosine_decay(-1, 5) end)
    refuses("linear_warmup: a rate", function() optim.linear_warmup("fast", 5) end)
  end)
end)
