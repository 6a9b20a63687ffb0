-- What adds up over steps, uses or iterations is kept in f32, whatever the dtype of the weights.
local assert = require "tycho.busted"
local ty = require "tycho"

local nn = ty.nn

for _, dtype in ipairs { "f16", "bf16" } do
  describe("training in " .. dtype, function()
    local function ones(shape) return ty.ones(shape, dtype) end

    it("adds up steps that are each too small for the weight", function()
      local w = ty.param(ones { 1 })
      local opt = ty.optim.SGD(w, { lr = 2 ^ -13 })
      local step = ty.program(function() opt:step(ones { 1 }) end)
      for _ = 1, 1024 do
        step:run()
      end
      assert.same({ dtype, 0.875 }, { w.dtype, w:item() })
    end)

    it("goes on from a weight that the script has assigned, or converted", function()
      local layer = nn.Linear(1, 1, { bias = false })
      local opt = ty.optim.SGD(layer, { lr = 0.5 })
      layer:to(dtype)
      for _, start in ipairs { 4, 8 } do
        layer.weight:assign(ones { 1, 1 } * start)
        opt:step { weight = ones { 1, 1 } }
        assert.equal(start - 0.5, layer.weight:item())
      end
    end)

    it("keeps Adam's moments and the master weights through a state dict", function()
      local w = ty.param(ones { 2 })
      local opt, resumed = ty.optim.Adam(w, { lr = 1e-5 }), ty.optim.Adam(w)
      opt:step(ty.tensor({ 1e-4, 0 }, dtype))
      resumed:load_state_dict(opt:state_dict())
      local state = resumed:state_dict()
      assert.near(1e-11, state.exp_avg_sq[1]:item(), 1e-13)
      assert.all_close(ty.tensor { 1 - 1e-5, 1 }, state.master, { rtol = 0, atol = 1e-7 })
    end)

    it("trains the rows of a sparse embedding", function()
      local words = nn.Embedding(3, 1, { sparse = true, dtype = dtype })
      words.weight:assign(ones { 3, 1 })
      local opt = ty.optim.SGD(words, { lr = 2 ^ -13 })
      local step = ty.jit(
        function() opt:step(ty.gradients(words(ty.tensor { 2 }):sum(), words)) end
      )
      for _ = 1, 256 do
        step()
      end
      assert.same({ 1, 1 - 2 ^ -5, 1 }, words.weight:flatten():totable())
    end)

    it("sums a gradient over many uses", function()
      local g = ty.grad(function(w)
        local total = ty.zeros {}
        for _ = 1, 2560 do
          total = total + w:reshape({}):to "f32"
        end
        return total
      end)(ones { 1 })
      assert.same({ dtype, 2560 }, { g.dtype, g:item() })
    end)

    it("sums a gradient over many iterations, captured or carried", function()
      local xs = ones { 4096, 1 }
      local function captured(w)
        local _, ys = ty.scan(function(c, x) return c, x * w end, ty.zeros { 1 }, xs)
        return ys:to("f32"):sum()
      end
      local function carried(w)
        local _, ys = ty.scan(function(c, x) return c, x * c end, w, xs)
        return ys:to("f32"):sum()
      end
      assert.equal(4096, ty.grad(captured)(ones { 1 }):item())
      assert.equal(4096, ty.grad(carried)(ty.param(ones { 1 })):item())
    end)

    it("keeps the statistics of batches in f32, also after m:to", function()
      for _, norm in ipairs { nn.BatchNorm1d(1, { dtype = dtype }), nn.BatchNorm1d(1):to(dtype) } do
        local y = norm(ty.tensor({ { 400 }, { -400 } }, dtype))
        assert.same({ dtype, { { 1 }, { -1 } } }, { y.dtype, y:totable() })
        assert.near(0.9 + 32000, norm.running_var:item(), 0.01)
        assert.equal(dtype, norm:eval()(y).dtype)
      end
    end)
  end)
end
