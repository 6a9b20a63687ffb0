-- How to test a layer of your own with busted.  Usage: scripts/test samples/layer_spec.lua
local ty = require "tycho"
local nn = ty.nn
require "tycho.busted"

-- A gated linear unit: one half of a projection lets the other half through.
local Gate = nn.module "Gate"
function Gate:init(inputs, outputs) self.project = nn.Linear(inputs, 2 * outputs) end
function Gate:forward(x)
  local halves = self.project(x):chunk(2, -1)
  return halves[1] * halves[2]:sigmoid()
end

local function apply(layer, x) return layer(x) end

describe("a gate", function()
  local gate, x

  before_each(function()
    ty.seed(1)
    gate, x = Gate(3, 2), ty.randn { 5, 3 }
  end)

  it("gives a row for each row", function() assert.has_shape({ 5, 2 }, gate(x)) end)

  it("lets half through where the gate is at zero", function()
    gate.project.weight:assign(
      ty.tensor({ { 1, 1, 1 }, { 0, 2, 0 }, { 0, 0, 0 }, { 0, 0, 0 } }, "f32")
    )
    gate.project.bias:assign(ty.zeros { 4 })
    assert.all_close({ { 3, 2 } }, gate(ty.tensor { { 1.0, 2, 3 } }))
  end)

  it(
    "is not linear",
    function() assert.is_not.all_close(gate(x) * 2, gate(x * 2), { atol = 0.01 }) end
  )

  it("has true gradients, by its weights and by its input", function()
    gate:to "f64"
    assert.gradcheck(apply, gate, x)
  end)

  it("gives the same when it is compiled", function() assert.same_compiled(apply, gate, x) end)

  it(
    "refuses rows of another width, and names the layer",
    function()
      assert.fails_with({ kind = "InvalidArgument", layer = "project" }, gate, ty.ones { 5, 4 })
    end
  )
end)
