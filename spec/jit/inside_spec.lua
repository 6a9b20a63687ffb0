-- The rest of the library, called inside ty.jit.
local assert = require "tycho.busted"
local files = require "spec.support.files"
local jit = require "spec.support.jit"
local ty = require "tycho"

local nn, T = ty.nn, ty.tensor

describe("inside ty.jit", function()
  it("programs are built and run, and share variables with the call", function()
    jit.agrees(function(wrap)
      local v = ty.state(T(1.0))
      local f = wrap(function(x)
        local y = x:exp()
        v:assign(v + y)
        local prog = ty.program(function() return v:assign(v * ty.data("x", {})) + y end)
        return prog:run { x = y / 2 } + v
      end)
      return { f(T(0.5)), f(T(0.25)), f(T(0.75)), v }
    end)
  end)

  it("modules are made, converted, trained and loaded", function()
    jit.agrees(function(wrap)
      local f = wrap(function(x)
        local model = nn.Sequential { nn.Linear(2, 3), nn.BatchNorm1d(3), ty.tanh }
        local opt, first = ty.optim.SGD(model, { lr = 0.1, momentum = 0.5 }), model:state_dict()
        local function step(data)
          opt:step(ty.grad(function(m) return (m(data) ^ 3):sum() end)(model))
          return model(data)
        end
        local narrow = step(x)
        model:to "f64"
        local wide = step(x:to "f64")
        model:to("f32"):load_state_dict(first)
        return { narrow, wide, model(x) }
      end)
      return { f(ty.randn { 4, 2 }), f(ty.randn { 4, 2 }), f(ty.randn { 5, 2 }) }
    end)
  end)

  it("sparse gradients train an embedding", function()
    jit.agrees(function(wrap)
      local model = nn.Embedding(6, 2, { sparse = true })
      local opt = ty.optim.SGD(model, { lr = 0.1 })
      local f = wrap(function(rows)
        local loss, grads = ty.value_and_grad(function(m) return (m(rows) ^ 2):sum() end)(model)
        loss:item()
        opt:step(grads)
        return grads
      end)
      return { f(T { 1, 2 }), f(T { 3, 3 }), f(T { 1, 5, 6 }), f(T { 2 }), model }
    end)
  end)

  it("batches are iterated over and read, each once", function()
    jit.agrees(function(wrap)
      local data = { x = ty.range(1, 7):to "f32" }
      local f = wrap(function(scale)
        local all = {}
        for batch in ty.batches({ x = data.x * scale }, { size = 3, shuffle = true }) do
          all[#all + 1] = batch.x + ty.rand {}
        end
        return all
      end)
      return { f(1), f(2), f(3) }
    end)
    local batches = ty.batches({ x = ty.range(1, 5) }, { size = 2 })
    local f = ty.jit(function()
      local x = ty.read(batches).x
      x:sum():item()
      return x * 2
    end)
    jit.thrice(function()
      assert.same({ { 2, 4 }, { 6, 8 }, { 10 } }, { f():totable(), f():totable(), f():totable() })
      assert.fails_with({ kind = "EOF" }, f)
    end)
  end)

  it("tensors and checkpoints are saved and loaded with their pending values", function()
    local stem = os.tmpname()
    finally(function()
      for _, extension in ipairs { "", ".npy", ".safetensors" } do
        os.remove(stem .. extension)
      end
    end)
    jit.agrees(function(wrap)
      local v = ty.state(T { 1.0 })
      local f = wrap(function(x)
        v:assign(v + ty.rand { 1 })
        ty.save(stem .. ".npy", v * x)
        ty.save_checkpoint(stem .. ".safetensors", { v = v })
        local later = v:assign(v * ty.rand { 1 }):detach()
        ty.load_checkpoint(stem .. ".safetensors", { v = v })
        return { ty.load(stem .. ".npy"), later, v + ty.rand { 1 } }
      end)
      return { f(T(2.0)), f(T(3.0)), f(T(4.0)) }
    end)
  end)

  it("a custom op's kernel runs once a call, though reads come between its uses", function()
    local counted, count = jit.counter()
    local f = ty.jit(function(x)
      local y = counted(x)
      y:exp():item()
      return y + 1
    end)
    jit.thrice(function(call)
      assert.equal(2, f(T(1.0)):item())
      assert.equal(call, count.n)
    end)
  end)

  it("a kernel may call the function that it is in", function()
    local f
    local op = ty.custom_op {
      name = "again",
      infer = function(x) return x.shape, x.dtype end,
      kernel = function(x) return x:item() < 3 and f(x) or x end,
    }
    f = ty.jit(function(x) return op(x + 1) * 2 end)
    jit.thrice(function() assert.equal(24, f(T(0)):item()) end)
  end)

  it("the profiler gives each line its time, forward and backward", function()
    local folder <close> = files.folder()
    folder:write(
      "s.lua",
      [[local ty = require "tycho"
      local f = ty.jit(function(x)
        local y = x:matmul(x)
        return ty.gradients(y:sin():sum(), x)
      end)
      for _ = 1, 3 do f(ty.ones { 64, 64 }) end]]
    )
    local output = folder:run(files.tycho .. " profile s.lua")
    assert.matches("%d .?s [^\n]*%d .?s [^\n]* s%.lua:3 ", output)
  end)

  it("print, comparisons and ty.allclose read values", function()
    local f = ty.jit(function(x)
      local y = x + 1
      return tostring(y), y < 3, y == T(2.0), ty.allclose(y * 2, T(4.0))
    end)
    assert.same({ "f32[] 2", true, true, true }, { f(T(1.0)) })
    assert.same({ "f32[] 3", false, false, false }, { f(T(2.0)) })
  end)
end)
