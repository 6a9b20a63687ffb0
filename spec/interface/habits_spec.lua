local expect = require "spec.training.expect"
local ty = require "tycho"
local nn = ty.nn

describe("a habit from PyTorch", function()
  local x, model = ty.ones { 4, 3 }, nn.Linear(3, 2)
  local opt = ty.optim.Adam(model)

  it("is answered with what to write, not with a name of like spelling", function()
    for hint, habit in pairs {
      ["ty.gradients(loss, model) inside ty.jit"] = function() return x.grad end,
      ["x:reshape"] = function() return x:view(-1) end,
      ["x:transpose()"] = function() return x:t() end,
      ['x:to "f32"'] = function() return x:float() end,
      ["ty.concat"] = function() return ty.cat { x } end,
      ["ty.randn(x.shape"] = function() return ty.randn_like(x) end,
      ["ty.relu }"] = function() return nn.ReLU() end,
      ["pass them to opt:step"] = function() return opt:zero_grad() end,
    } do
      expect.refusal("NotFound", hint, habit)
    end
  end)

  it("leaves other unknown names of modules nil", function()
    assert.same({}, { ty.ca, ty[""], ty[1], nn.Re, opt.zero })
    expect.refusal("NotFound", "did you mean 'shape'?", function() return x.shap end)
  end)

  it("cannot set an option of an optimizer to no effect", function()
    expect.refusal("InvalidArgument", "only lr can be set", function() opt.weight_decay = 0 end)
    opt.lr = nil
    opt.lr = 0.5
    assert.equal(0.5, opt:state_dict().lr:item())
  end)

  it("gets a hint that leads to the mend", function()
    local q = ty.ones { 2, 1, 3, 4 }
    for hint, habit in pairs {
      ["write braces"] = function() return nn.Sequential(model, ty.relu) end,
      ["first argument must be a tensor, not the number 2"] = function() return ty.grad(ty.exp)(2) end,
      ["x:transpose(1, 2):flatten(2)"] = function() return ty.plot.image(ty.ones { 8, 5, 5 }) end,
      ["[batch, 1, 1, keys]"] = function()
        return q:attention(q, q, { mask = ty.ones({ 2, 3 }, "bool") })
      end,
      ["trainable = true"] = function()
        return ty.optim.SGD(ty.program(function() end))
      end,
      ["from those very tensors"] = function()
        return ty.jit(function() return ty.gradients(x:sum(), x[1]) end)()
      end,
    } do
      expect.refusal("InvalidArgument", hint, habit)
    end
  end)
end)
