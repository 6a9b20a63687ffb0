local expect = require "spec.training.expect"
local ty = require "tycho"

local function refuses(text, call) expect.refusal("InvalidArgument", text, call) end
local one, two = ty.tensor(1.0), ty.tensor(2.0)

describe("map", function()
  it("keeps the structure, and pairs the leaves of several trees", function()
    local sums = ty.map(ty.add, { one, inner = { a = two } }, { 10, inner = { a = 20 } })
    assert.same({ 11, inner = { a = 22 } }, ty.map(ty.item, sums))
    assert.equal(-1, ty.map(ty.neg, one):item())
  end)

  it(
    "takes a module for its parameters",
    function() assert.same({ weight = 6, bias = 3 }, ty.map(ty.numel, ty.nn.Linear(2, 3))) end
  )

  it("refuses trees that differ", function()
    refuses("tree 2 has no leaf at 'b'", function() ty.map(ty.add, { b = one }, {}) end)
    refuses("tree 1 has no leaf at 'b.1'", function() ty.map(ty.add, {}, { b = { one } }) end)
    refuses("must be a function", function() ty.map({ one }, ty.neg) end)
  end)
end)

describe("clip_grad_norm", function()
  local grads = { a = ty.tensor { 3.0 }, b = { ty.tensor({ 0, -4 }, "f64") } }

  it("scales all gradients by one factor, and gives the norm that they had", function()
    local function clip() return ty.clip_grad_norm(grads, 1) end
    for _, results in ipairs { { clip() }, { ty.program(clip):run() } } do
      local clipped, norm = table.unpack(results)
      assert.same({ 5, "f32" }, { norm:item(), clipped.a.dtype })
      expect.elements({ 0.6 }, clipped.a, 1e-6)
      expect.elements({ 0, -0.8 }, clipped.b[1], 1e-6)
    end
  end)

  it("leaves small gradients alone, and does not overflow in f16", function()
    assert.equal(3, ty.clip_grad_norm(grads, 6).a:item())
    assert.equal(1, ty.clip_grad_norm(ty.tensor(1000, "f16"), 1):item())
  end)

  it("refuses parameters, and a bad bound", function()
    refuses("what ty.gradients gives", function() ty.clip_grad_norm(ty.nn.Linear(1, 1), 1) end)
    refuses("max must be", function() ty.clip_grad_norm(grads) end)
  end)
end)
