-- What pytorch_spec.lua leaves of LSTM and GRU: initial weights, run-time sizes, and bad input.
local expect = require "spec.training.expect"
local ty = require "tycho"
require "tycho.busted"
local nn = ty.nn

local function refuses(text, call) expect.refusal("InvalidArgument", text, call) end
local function assert_close(a, b) assert.all_close(a, b, { atol = 1e-6 }) end

for _, name in ipairs { "LSTM", "GRU" } do
  describe(name, function()
    before_each(function() ty.seed(1) end)

    it("starts uniform within one over the root of the hidden size", function()
      for _, weight in pairs(nn[name](4, 100, { num_layers = 2 }):parameters()) do
        assert.near(0.098, weight:max():item(), 0.0021)
        assert.near(-0.098, weight:min():item(), 0.0021)
      end
    end)

    it("goes on from its state as if the sequence had not been cut", function()
      local layer, x = nn[name](3, 4, { num_layers = 2 }), ty.randn { 2, 5, 3 }
      local head, state = layer(x[{ {}, { 1, 2 } }])
      local tail = layer(x[{ {}, { 3, 5 } }], state)
      assert_close(layer(x), ty.concat({ head, tail }, 2))
    end)

    it("takes any batch and time in one program, with the gradients of fixed sizes", function()
      local layer = nn[name](3, 4, { num_layers = 2, bidirectional = true })
      local function build(shape)
        return ty.program(function()
          local y = layer(ty.data("x", shape))
          return y, ty.gradients(y:sum(), layer.weight_hh_l0_reverse)
        end)
      end
      local general = build { "batch", "time", 3 }
      for _, shape in ipairs { { 1, 1, 3 }, { 2, 5, 3 }, { 2, 0, 3 }, { 0, 2, 3 } } do
        local x = ty.randn(shape)
        local y, gradient = general:run { x = x }
        assert.has_shape({ shape[1], shape[2], 8 }, y)
        assert_close(layer(x), y)
        assert_close(select(2, build(shape):run { x = x }), gradient)
      end
    end)

    it("refuses bad arguments and inputs", function()
      local layer, wanted = nn[name](3, 4), name .. ": the input must be f32[batch, time, 3], not "
      refuses(name .. ": the hidden size", function() nn[name](3) end)
      refuses(name .. ": num_layers", function() nn[name](3, 4, { num_layers = 0 }) end)
      refuses("did you mean 'num_layers'", function() nn[name](3, 4, { num_layer = 2 }) end)
      refuses(wanted .. "f32[5, 3]", function() layer(ty.ones { 5, 3 }) end)
      refuses(wanted .. "f32[2, 5, 4]", function() layer(ty.ones { 2, 5, 4 }) end)
      refuses(wanted .. "f64[2, 5, 3]", function() layer(ty.ones({ 2, 5, 3 }, "f64")) end)
      refuses(wanted .. "nil", function() layer() end)
    end)
  end)
end

describe("an initial state", function()
  local x, h = ty.ones { 2, 5, 3 }, ty.ones { 1, 2, 4 }

  it("is refused if it has another structure or shape", function()
    local lstm, gru = nn.LSTM(3, 4), nn.GRU(3, 4)
    refuses("the state must be a table { h, c }", function() lstm(x, h) end)
    refuses("c must be f32[1, 2, 4], not f32[2, 4]", function() lstm(x, { h, h[1] }) end)
    refuses("h must be f32[1, 2, 4]", function() gru(x, { h, h }) end)
    refuses("not f32[1, 1, 4]", function() gru(x, ty.ones { 1, 1, 4 }) end)
  end)

  it("is checked by the run where its sizes are known only then", function()
    local gru = nn.GRU(3, 4)
    local prog = ty.program(
      function() return gru(ty.data("x", { -1, -1, 3 }), ty.data("h", { -1, -1, -1 })) end
    )
    assert_close(gru(x, h), (prog:run { x = x, h = h }))
    for _, shape in ipairs { { 1, 1, 4 }, { 2, 2, 2 } } do
      local function run() prog:run { x = x, h = ty.ones(shape) } end
      expect.refusal("PreconditionNotMet", "h must be f32[1, batch, 4]", run)
    end
  end)
end)
