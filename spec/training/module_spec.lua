local expect = require "spec.training.expect"
local ty = require "tycho"
local nn = ty.nn

local Scale = nn.module "Scale"
function Scale:init(factor) self.factor = ty.param(ty.tensor(factor)) end
function Scale:forward(x) return x * self.factor end

local Holder = nn.module "Holder"
function Holder:init(fields)
  for name, value in pairs(fields) do
    self[name] = value
  end
end

describe("a module", function()
  it("passes its arguments to init and forward, and returns all results", function()
    local Pair = nn.module "Pair"
    function Pair:init(a, b) self.sum = a + b end
    function Pair:forward(c, d) return self.sum, c, d end
    assert.same({ 3, 4, 5 }, { Pair(1, 2)(4, 5) })
  end)

  it("names its parameters by path, through fields and nested tables", function()
    local last = Scale(3.0)
    local model = Holder { head = Scale(1.0), blocks = { Scale(2.0), { inner = last } } }
    expect.keys("blocks.1.factor blocks.2.inner.factor head.factor", model:parameters())
    assert.is_true(rawequal(last.factor, model:parameters()["blocks.2.inner.factor"]))
  end)

  it("does not count state or plain tensors among its parameters", function()
    local x = ty.ones { 2 }
    expect.keys("w", Holder({ w = ty.param(x), s = ty.state(x), t = x, n = 3 }):parameters())
  end)

  it("lists a shared weight once, and gives it the sum of its gradients", function()
    local scale = Scale(3.0)
    local model = nn.Sequential { scale, scale }
    local grads = ty.program(function() return ty.gradients(model(ty.tensor(5.0)), model) end):run()
    expect.keys("1.factor", grads)
    assert.equal(2 * 3 * 5, grads["1.factor"]:item())
  end)

  it("may refer back to its parent", function()
    local model = Holder { child = Scale(1.0) }
    model.child.parent = model
    expect.keys("child.factor", model:parameters())
  end)

  it("starts in training, and switches with all modules inside it but no other", function()
    local inner, other = Scale(1.0), Scale(1.0)
    local model = Holder { list = { inner } }
    assert.same({ true, true }, { model.training, inner.training })
    assert.equal(model, model:eval())
    assert.same({ false, false, true }, { model.training, inner.training, other.training })
    assert.equal(model, model:train())
    assert.same({ true, true }, { model.training, inner.training })
  end)

  it("prints each module before those inside it, with its number of parameters", function()
    local model = Holder { nn.Linear(2, 3), nn.Sequential { ty.relu, nn.Linear(3, 1) } }
    model[10], model.rest = Scale(1.0), Holder {}
    local expected = {
      "Holder (14 parameters)",
      "├─ 1: Linear (9 parameters)",
      "├─ 2: Sequential (4 parameters)",
      "│  └─ 2: Linear (4 parameters)",
      "├─ 10: Scale (1 parameter)",
      "└─ rest: Holder",
    }
    assert.equal(table.concat(expected, "\n"), tostring(model))
  end)

  it("gets its weights once when it is made inside a program", function()
    local layer
    local prog = ty.program(function()
      layer = nn.Linear(1, 1, { bias = false })
      return layer(ty.ones { 1 })
    end)
    local weight = layer.weight:item()
    assert.same({ weight, weight }, { prog:run():item(), prog:run():item() })
    layer.weight:assign(ty.tensor { { 7.0 } })
    assert.equal(7, prog:run():item())
  end)

  it("puts its path in an error", function()
    local model = nn.Sequential { nn.Linear(2, 3), nn.Sequential { nn.Linear(4, 1) } }
    local err = expect.refusal("InvalidArgument", "size 4", function() model(ty.ones { 2 }) end)
    assert.equal("2.1", err.layer)
  end)

  it("says so when it has no forward, or a method is called with a dot", function()
    expect.refusal("NotFound", "no forward method", function() Holder {}(1) end)
    expect.refusal("InvalidArgument", "m:parameters()", function() Holder({}).parameters() end)
  end)
end)

describe("Linear", function()
  it("computes x times the transposed weight plus the bias, over any leading axes", function()
    local layer = nn.Linear(3, 2)
    layer.weight:assign(ty.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, "f32"))
    layer.bias:assign(ty.tensor { 0.5, -0.5 })
    assert.same({ 321.5, 653.5 }, layer(ty.tensor { 1.0, 10, 100 }):totable())
    local y = layer(ty.tensor { { { 1.0, 0, 0 } }, { { 0, 0, 1 } } })
    assert.same({ { { 1.5, 3.5 } }, { { 3.5, 5.5 } } }, y:totable())
  end)

  it("starts uniform within one over the root of its inputs, as in PyTorch", function()
    ty.seed(1)
    local layer, bound = nn.Linear(16, 2000), 0.25
    assert.same({ { 2000, 16 }, { 2000 } }, { layer.weight.shape, layer.bias.shape })
    for _, values in ipairs { layer.weight, layer.bias } do
      assert.near(bound - 0.002, values:max():item(), 0.002)
      assert.near(-bound + 0.002, values:min():item(), 0.002)
      assert.near(bound / math.sqrt(3), values:std():item(), 0.008)
    end
  end)

  it("takes a dtype, and can do without a bias", function()
    local layer = nn.Linear(2, 2, { bias = false, dtype = "f64" })
    expect.keys("weight", layer:parameters())
    assert.equal("f64", layer(ty.ones({ 2 }, "f64")).dtype)
  end)

  it("refuses bad sizes and options in its own name", function()
    local kind = "InvalidArgument"
    expect.refusal(kind, "Linear: the number of inputs", function() nn.Linear(2.5, 1) end)
    expect.refusal(kind, "Linear: the number of outputs", function() nn.Linear(2) end)
    expect.refusal(kind, "Linear: dtype", function() nn.Linear(2, 1, { dtype = "i32" }) end)
    expect.refusal(kind, "did you mean 'bias'", function() nn.Linear(2, 1, { bais = true }) end)
  end)
end)

describe("Sequential", function()
  it("applies modules and functions in order", function()
    local model = nn.Sequential { Scale(2.0), function(x) return x - 3 end, ty.relu, Scale(10.0) }
    assert.same({ 0, 50 }, model(ty.tensor { 1.0, 4.0 }):totable())
    expect.keys("1.factor 4.factor", model:parameters())
  end)

  it("refuses a misspelt layer, and layers that are not in a list", function()
    local kind = "InvalidArgument"
    expect.refusal(kind, "layer 2", function() nn.Sequential { ty.relu, ty.rleu, ty.relu } end)
    expect.refusal(kind, "a list of layers", function() nn.Sequential(Scale(1.0)) end)
  end)
end)

describe("cross_entropy", function()
  local logits = ty.tensor({ { 1, 2, 0.5 }, { -1, 0, 3 } }, "f64")
  local labels = ty.tensor { 2, 1 }

  it("has PyTorch's value and gradient", function()
    local loss, gradient = ty.program(function()
      local x = ty.data("x", { "batch", 3 }, "f64")
      local y = nn.cross_entropy(x, labels)
      return y, ty.gradients(y, x)
    end):run { x = logits }
    assert.near(2.265126343932687, loss:item(), 1e-12)
    local expected =
      { 0.11561194881, -0.18573414039, 0.07012219158, -0.49142608723, 0.02330631129, 0.46811977594 }
    expect.elements(expected, gradient, 1e-10)
  end)

  it("sums, or keeps the loss of each row, and takes labels from 0", function()
    local first = math.log(math.exp(1) + math.exp(2) + math.exp(0.5)) - 2
    local second = math.log(math.exp(-1) + 1 + math.exp(3)) + 1
    local each = nn.cross_entropy(logits, labels - 1, { reduction = "none", base = 0 })
    expect.elements({ first, second }, each, 1e-12)
    local sum = nn.cross_entropy(logits, labels, { reduction = "sum" })
    assert.near(first + second, sum:item(), 1e-12)
  end)

  it(
    "does not overflow on large logits",
    function()
      assert.equal(2000, nn.cross_entropy(ty.tensor { { 1000.0, -1000 } }, ty.tensor { 2 }):item())
    end
  )

  it("refuses labels that are floats, of another shape, or no class", function()
    local function loss(wrong)
      return function() nn.cross_entropy(logits, ty.tensor(wrong)) end
    end
    expect.refusal("InvalidArgument", "not f32[2]", loss { 1.0, 2.0 })
    expect.refusal("InvalidArgument", "not i64[2, 1]", loss { { 1 }, { 2 } })
    expect.refusal("OutOfRange", "outside 1..3", loss { 1, 4 })
    expect.refusal("OutOfRange", "base = 0", loss { 0, 1 })
  end)
end)
