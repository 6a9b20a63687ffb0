local expect = require "spec.training.expect"
local ty = require "tycho"
require "tycho.busted"
local nn = ty.nn

local INVALID = "InvalidArgument"

local function network()
  return nn.Sequential { nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 1) }
end

describe("the state of a module", function()
  it("holds parameters and state, and does not follow later changes", function()
    local model = nn.BatchNorm1d(1)
    local state = model:state_dict()
    expect.keys("bias num_batches_tracked running_mean running_var weight", state)
    model.weight:assign(ty.tensor { 5.0 })
    assert.equal(1, state.weight:item())
  end)

  it("loads into another module, whose programs see it", function()
    local from, into, x = network():eval(), network():eval(), ty.randn { 3, 2 }
    local prog = ty.program(function() return into(x) end)
    assert.same({ {}, {} }, { into:load_state_dict(from:state_dict()) })
    assert.all_close(from(x), prog:run(), { atol = 1e-6 })
  end)

  it("counts layers from 0 on request, and never by mistake", function()
    local model = nn.Sequential { nn.Linear(1, 1), nn.Sequential { nn.Linear(1, 1) } }
    local state = model:state_dict { base = 0 }
    expect.keys("0.bias 0.weight 1.0.bias 1.0.weight", state)
    expect.refusal(
      INVALID,
      "base = 0",
      function() model:load_state_dict(state, { strict = false }) end
    )
    expect.refusal(INVALID, "base must be 0 or 1", function() model:state_dict { base = 2 } end)
  end)

  it("changes nothing if any of it is wrong", function()
    local model = network()
    local before = model:state_dict()
    local function refuses(text, name, value)
      local state = network():state_dict()
      state["3.weight"] = nil
      state[name] = value
      expect.refusal(INVALID, text, function() model:load_state_dict(state) end)
      assert.is_true(before["1.weight"] == model[1].weight:detach())
    end
    refuses("lacks '3.weight'", "3.weight", nil)
    refuses("did you mean '3.weight'", "3.wieght", ty.ones { 1, 2 })
    refuses("'3.weight' must be f32[1, 2], not f32[2, 1]", "3.weight", ty.ones { 2, 1 })
    refuses("not i64[1, 2]", "3.weight", ty.ones({ 1, 2 }, "i64"))
    refuses("'3.weight' must be", "3.weight", 7)
    refuses("each name must be a string", 1, ty.ones { 1 })
    expect.refusal(INVALID, "a table of tensors", function() model:load_state_dict(network()) end)
    expect.refusal(INVALID, "with a colon", function() model.load_state_dict(before) end)
  end)

  it("says what did not match when it is not strict, and converts floats", function()
    local layer, two = nn.Linear(1, 1), ty.tensor({ 2 }, "f64")
    local missing, unexpected = layer:load_state_dict(
      { bias = two, extra = two },
      { strict = false }
    )
    assert.same({ { "weight" }, { "extra" }, 2 }, { missing, unexpected, layer.bias:item() })
  end)

  it("leaves out, on both sides, the names that match a pattern of ignore", function()
    local model, state = network(), network():state_dict()
    local kept = model[3].weight:detach()
    state["3.bias"], state["3.weight"], state.mask = nil, ty.ones { 9 }, ty.ones { 1 }
    model:load_state_dict(state, { ignore = { "^3%.", "mask" } })
    assert.is_true(kept == model[3].weight:detach() and state["1.bias"] == model[1].bias:detach())
    expect.refusal(
      INVALID,
      "a valid Lua pattern",
      function() model:load_state_dict(state, { ignore = { "[" } }) end
    )
  end)

  it("takes a shared weight under any of its names, if they agree", function()
    local layer = nn.Linear(1, 1, { bias = false })
    local model, one = nn.Sequential { layer, layer }, ty.ones { 1, 1 }
    model:load_state_dict { ["1.weight"] = one, ["2.weight"] = one }
    model:load_state_dict({ ["1.weight"] = one * 2 }, { base = 0 })
    assert.equal(2, layer.weight:item())
    expect.refusal(
      INVALID,
      "are one variable",
      function() model:load_state_dict { ["1.weight"] = one, ["2.weight"] = -one } end
    )
  end)

  it("may be made of the module's own variables, swapped", function()
    local norm = nn.LayerNorm(1)
    norm:load_state_dict { weight = norm.bias, bias = norm.weight }
    assert.same({ 0, 1 }, { norm.weight:item(), norm.bias:item() })
  end)
end)

describe("requires_grad", function()
  it("takes a module out of the parameters and back, and leaves it in the state", function()
    local model = nn.Sequential { nn.Linear(1, 1), nn.Linear(1, 1) }
    assert.equal(model[1], model[1]:requires_grad(false))
    expect.keys("2.bias 2.weight", model:parameters())
    expect.keys("1.bias 1.weight 2.bias 2.weight", model:state_dict())
    expect.keys("1.bias 1.weight 2.bias 2.weight", model:requires_grad(true):parameters())
    expect.refusal(INVALID, "true or false", function() model:requires_grad() end)
  end)
end)

describe("the state of an optimizer", function()
  local function descend(opt, w) opt:step { w = w * w } end

  for name, options in pairs { SGD = { momentum = 0.9 }, Adam = {}, AdamW = {} } do
    it("lets " .. name .. " go on exactly where it was", function()
      local w = ty.param(ty.tensor { 1.0, -2 })
      local opt = ty.optim[name]({ w = w }, options)
      opt.lr = 0.1
      descend(opt, w)
      local copy, state = ty.param(w), opt:state_dict()
      descend(opt, w)
      local resumed = ty.optim[name]({ w = copy }, options)
      resumed:load_state_dict(state)
      descend(resumed, copy)
      assert.same({ 0.1, w:totable() }, { resumed.lr, copy:totable() })
    end)
  end

  it("is flat, and assigns an lr that is a variable", function()
    local layer, lr = nn.Linear(1, 1, { bias = false }), ty.state(ty.tensor(1.0))
    local state = ty.optim.Adam(layer, { lr = 0.25 }):state_dict()
    expect.keys("lr steps weight.exp_avg weight.exp_avg_sq", state)
    ty.optim.Adam(layer, { lr = lr }):load_state_dict(state)
    assert.equal(0.25, lr:item())
  end)

  it("changes nothing if any of it is wrong", function()
    local params = { w = ty.param(ty.ones { 2 }) }
    local opt = ty.optim.Adam(params, { lr = 1 })
    local function refuses(text, name, value)
      local state = ty.optim.Adam(params):state_dict()
      state[name] = value
      expect.refusal(INVALID, text, function() opt:load_state_dict(state) end)
      assert.equal(1, opt.lr)
    end
    refuses("lacks 'w.exp_avg'", "w.exp_avg", nil)
    refuses("no place for 'v.exp_avg'", "v.exp_avg", ty.ones { 2 })
    refuses("must be f32[2], not f32[3]", "w.exp_avg_sq", ty.ones { 3 })
    refuses("'steps' must be", "steps", ty.tensor(-1))
    refuses("'lr' must be", "lr", ty.tensor(0 / 0))
  end)
end)
