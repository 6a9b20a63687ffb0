-- What pytorch_spec.lua leaves: initial weights, modes, and bad input.
local expect = require "spec.training.expect"
local ty = require "tycho"
require "tycho.busted"
local nn = ty.nn

local function refuses(text, call) expect.refusal("InvalidArgument", text, call) end

describe("the first weights", function()
  before_each(function() ty.seed(1) end)

  it("of a convolution are uniform within one over the root of PyTorch's fan-in", function()
    for layer, fan_in in pairs {
      [nn.Conv1d(8, 500, 3)] = 8 * 3,
      [nn.Conv2d(8, 500, { 2, 3 }, { groups = 2 })] = 4 * 2 * 3,
      [nn.Conv3d(8, 500, { 1, 2, 3 })] = 8 * 1 * 2 * 3,
      [nn.ConvTranspose1d(8, 500, 2)] = 500 * 2,
      [nn.ConvTranspose2d(8, 500, 2)] = 500 * 2 * 2,
    } do
      assert.near(0.99, layer.weight:max():item() * math.sqrt(fan_in), 0.011)
      assert.near(-0.98, layer.bias:min():item() * math.sqrt(fan_in), 0.021)
    end
  end)

  it("of Embedding are standard normal", function()
    local weight = nn.Embedding(100, 100).weight
    assert.near(0, weight:mean():item(), 0.03)
    assert.near(1, weight:std():item(), 0.03)
    assert.is_true(weight:max():item() > 3)
  end)

  it("of a normalisation scale by 1 and shift by 0", function()
    for _, layer in ipairs { nn.LayerNorm(2), nn.BatchNorm2d(2) } do
      assert.same({ { 1, 1 }, { 0, 0 } }, { layer.weight:totable(), layer.bias:totable() })
    end
  end)
end)

describe("Embedding", function()
  it("counts rows from 1, and refuses others", function()
    local layer = nn.Embedding(3, 2)
    assert.same(layer.weight[3]:totable(), layer(ty.tensor { 3 }):totable()[1])
    expect.refusal("OutOfRange", "base = 0", function() layer(ty.tensor { 0 }) end)
    expect.refusal("OutOfRange", "outside 1..3", function() layer(ty.tensor { 4 }) end)
    refuses("f32[1]", function() layer(ty.tensor { 1.0 }) end)
  end)
end)

describe("Dropout", function()
  it("drops and rescales in training, anew on each run, and does nothing otherwise", function()
    ty.seed(1)
    local layer, x = nn.Dropout(0.75), ty.ones { 4000 }
    local prog = ty.program(function() return layer(x) end)
    local y = prog:run()
    assert.near(0.75, y:eq(0):mean():item(), 0.03)
    assert.equal(4, y:max():item())
    assert.is_false(y == prog:run())
    assert.is_true(x == layer:eval()(x))
  end)
end)

describe("BatchNorm1d", function()
  it("tracks the mean and the unbiased variance in training only", function()
    local layer, x = nn.BatchNorm1d(1, { momentum = 0.5 }), ty.tensor { { 1.0 }, { 5 } }
    expect.elements({ -1, 1 }, layer(x), 1e-5)
    layer:eval()(x)
    assert.same({ 1.5, 4.5 }, { layer.running_mean:item(), layer.running_var:item() })
    assert.equal(1, layer.num_batches_tracked:item())
  end)

  it("learns nothing from one value per channel", function()
    local layer, x = nn.BatchNorm1d(1), ty.tensor { { 3.0 } }
    refuses("m:eval()", function() layer(x) end)
    ty.program(function() return layer(ty.data("x", { "batch", 1 })) end):run { x = x }
    assert.same({ 0, 1 }, { layer.running_mean:item(), layer.running_var:item() })
  end)
end)

describe("MultiheadAttention", function()
  it("starts with Xavier's weights and no bias", function()
    ty.seed(1)
    local layer = nn.MultiheadAttention(32, 4)
    assert.near(0.99, layer.in_proj_weight:max():item() / math.sqrt(6 / (32 + 96)), 0.011)
    assert.is_false(layer.in_proj_bias:any():item() or layer.out_proj.bias:any():item())
  end)

  it("attends where the mask is true, and takes the key for the value", function()
    local layer, x, memory = nn.MultiheadAttention(4, 2), ty.randn { 1, 2, 4 }, ty.randn { 1, 3, 4 }
    local masked = layer(x, memory, { mask = ty.tensor { true, true, false } })
    local seen = memory[{ {}, { 1, 2 } }]
    assert.all_close(masked, layer(x, seen, seen), { atol = 1e-6 })
  end)

  it("refuses sizes that do not fit", function()
    local layer = nn.MultiheadAttention(4, 2)
    refuses("3 heads must divide the width 4", function() nn.MultiheadAttention(4, 3) end)
    refuses("the query must be [batch, time, 4]", function() layer(ty.ones { 2, 4 }) end)
    refuses("the key must be", function() layer(ty.ones { 1, 2, 4 }, ty.ones { 1, 2, 3 }) end)
  end)
end)

describe("a layer", function()
  it("refuses bad arguments when it is made", function()
    refuses("Dropout: p must be a number from 0 to 1", function() nn.Dropout(1.5) end)
    refuses("Flatten: from", function() nn.Flatten { from = 0 } end)
    refuses("Embedding: the width", function() nn.Embedding(3) end)
    refuses("LayerNorm: size 2", function() nn.LayerNorm { 2, 0.5 } end)
    refuses("LayerNorm: eps", function() nn.LayerNorm(2, { eps = -1 }) end)
    refuses("BatchNorm2d: momentum", function() nn.BatchNorm2d(2, { momentum = 2 }) end)
    refuses("Conv2d: the kernel size", function() nn.Conv2d(1, 1) end)
    refuses("Conv2d: stride[2]", function() nn.Conv2d(1, 1, 3, { stride = { 1, 0 } }) end)
    refuses("Conv1d: padding", function() nn.Conv1d(1, 1, 3, { padding = { 1, 1 } }) end)
    refuses("a number or a list of 3", function() nn.AvgPool3d { 2, 2 } end)
    refuses("AdaptiveAvgPool2d: the size", function() nn.AdaptiveAvgPool2d(0) end)
    refuses("2 groups must divide", function() nn.Conv2d(3, 4, 1, { groups = 2 }) end)
    refuses("did you mean 'stride'", function() nn.MaxPool2d(2, { strides = 2 }) end)
  end)

  it("refuses an input that does not fit", function()
    local x = ty.ones { 2, 3, 4 }
    refuses("must be [..., 3], not f32[2, 3, 4]", function() nn.LayerNorm(3)(x) end)
    refuses("must be [batch, 3, height, width]", function() nn.BatchNorm2d(3)(x) end)
    refuses("must be [batch, 2] or [batch, 2, length]", function() nn.BatchNorm1d(2)(x) end)
    refuses("f32[2, 3, 4]", function() nn.Conv1d(2, 1, 1)(x) end)
    refuses("Dropout: the input", function() nn.Dropout():eval()(1) end)
  end)
end)
