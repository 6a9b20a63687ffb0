-- A function of ty.jit does what its Lua does, whatever changes between calls.
local assert = require "tycho.busted"
local jit = require "spec.support.jit"
local ty = require "tycho"

local nn, T = ty.nn, ty.tensor

describe("ty.jit is never stale:", function()
  it("an upvalue, a field, a global and a captured tensor take effect on the next call", function()
    local env = { ty = ty, fields = { shift = 1 }, power = 2, scale = 1, bias = T(0.0) }
    local source = "return function(x) return (x * scale + fields.shift) ^ power + bias end"
    local inner, sign = load(source, "=stale", "t", env)(), 1
    local f = ty.jit(function(x) return sign > 0 and inner(x) or -inner(x) end)
    local function expect(wanted)
      jit.thrice(function() assert.equal(wanted, f(T(2.0)):item()) end)
    end
    expect(9)
    env.scale = 2
    expect(25)
    env.fields.shift = -1
    expect(9)
    env.power = 3
    expect(27)
    env.bias = T(1.0)
    expect(28)
    sign = -1
    expect(-28)
  end)

  it("m:eval() and opt.lr take effect on the next call", function()
    local drop, w = nn.Dropout(0.5), ty.param(T(0.0))
    local opt = ty.optim.SGD({ w }, { lr = 1 })
    local step = ty.jit(function()
      opt:step(ty.gradients(w * 2, { w }))
      return drop(ty.ones { 64 }):min()
    end)
    jit.thrice(function() assert.equal(0, step():item()) end)
    drop:eval()
    opt.lr = 0.25
    assert.equal(1, step():item())
    assert.equal(-6.5, w:item())
  end)

  for _, dtype in ipairs { "f16", "bf16", "f32", "f64", "i32", "i64" } do
    it("a number that changes meets " .. dtype .. " as it does eagerly", function()
      jit.agrees(function(wrap)
        local f = wrap(function(x, n) return { x * n, n - x, x:gt(n), x:maximum(n), x ^ n } end)
        local all = {}
        for i, n in ipairs { 2, 3, 0.5, 1, 0, 0.1, -1.0, 2 } do
          all[i] = f(T({ 1, 2, 3 }, dtype), n)
        end
        return all
      end)
    end)
  end

  it("a variable that has another dtype now refuses the old one", function()
    local m = nn.Linear(1, 1)
    local set = ty.jit(function(x) m.bias:assign(x) end)
    jit.thrice(function() set(T { 1.0 }) end)
    m:to "f64"
    assert.fails_with({ kind = "InvalidArgument", message = "f64" }, set, T { 2.0 })
    set(T({ 3.0 }, "f64"))
    assert.same({ "f64", 3 }, { m.bias.dtype, m.bias:item() })
  end)

  it("a result is not overwritten by the next call", function()
    local v = ty.state(ty.zeros { 100 })
    local f = ty.jit(function(x) return x * 2, v:detach(), v:assign(v + 1):detach() end)
    local results = {}
    for i = 1, 4 do
      results[i] = { f(ty.full({ 100 }, i + 0.0)) }
    end
    for i, r in ipairs(results) do
      assert.same({ 2 * i, i - 1, i }, { r[1][9]:item(), r[2][9]:item(), r[3][9]:item() })
    end
  end)

  it("one tensor passed twice, and then two, give right values and gradients", function()
    local f = ty.jit(function(a, b) return { a * b, ty.gradients(a * b, a) } end)
    local x, y = T(3.0), T(5.0)
    jit.thrice(function()
      assert.all_close({ 9, 6 }, ty.stack(f(x, x)))
      assert.all_close({ 15, 5 }, ty.stack(f(x, y)))
    end)
  end)

  it("sizes may become 1 or 0, and stop being equal", function()
    jit.agrees(function(wrap)
      local function loss(a, b) return ((a + b):sin() * a):sum(1):tanh():sum() end
      local f = wrap(function(a, b)
        local grads = ty.grad(function(both) return loss(both[1], both[2]) end) { a, b }
        return { a * b, (a + b):flatten():softmax(1), ty.concat({ a, a }, 1):cumsum(1), grads }
      end)
      local all = {}
      for i = 1, 60 do
        local rows, columns = ty.randint(0, 4, {}):item(), ty.randint(1, 4, {}):item()
        local function size(n) return ty.rand({}):item() < 0.3 and 1 or n end
        all[i] = f(
          ty.randn({ size(rows), size(columns) }, "f64"),
          ty.randn({ size(rows), size(columns) }, "f64")
        )
      end
      return all
    end)
  end)

  it("a call may change its way in the middle, after a read", function()
    jit.agrees(function(wrap)
      local total = ty.state(T(0.0))
      local f = wrap(function(x)
        local y = x:exp()
        for _ = 1, 3 do
          total:assign(total + y:sum())
          y = (y:sum():item() * 7) % 2 < 1 and y:sin() + x or y:cos() * ty.rand { 2 }
        end
        return y
      end)
      local all = { total }
      for i = 2, 40 do
        all[i] = f(ty.randn { 2 })
      end
      return all
    end)
  end)
end)

describe("a function of ty.jit", function()
  it("takes and gives any Lua values, and runs its Lua on every call", function()
    local count = 0
    local f = ty.jit(function(...)
      count = count + 1
      return ...
    end)
    jit.thrice(
      function() assert.same({ n = 4, "a", nil, { 1 } }, table.pack(f("a", nil, { 1 }, nil))) end
    )
    assert.equal(3, count)
  end)

  it("refuses what is no function, and an unknown option", function()
    assert.fails_with({ message = "must be a function" }, ty.jit, 3)
    assert.fails_with({ text = "rules" }, ty.jit, print, { rule = {} })
  end)

  it("nests, recurses, and works inside ty.program and ty.grad", function()
    local power
    power = ty.jit(function(x, n) return n == 1 and x or x * power(x, n - 1) end)
    assert.equal(8, power(T(2.0), 3):item())
    assert.equal(12, ty.grad(power)(T(2.0), 3):item())
    local prog = ty.program(function() return power(ty.data("x", {}), 3) end)
    assert.equal(27, prog:run({ x = 3 }):item())
  end)

  it("draws eager's random numbers, across reads, seeds and unused draws", function()
    jit.agrees(function(wrap)
      local f = wrap(function(seed)
        local a = ty.rand { 3 }
        ty.randn { 5 }
        local state = ty.get_rng_state()
        local b = (a + ty.rand { 3 }):sum():item()
        if seed then ty.seed(seed) end
        local c = ty.randperm(4)
        if not seed then ty.set_rng_state(state) end
        return { a, b, c, ty.dropout(a, 0.5) }
      end)
      return { f(), f(), f(7), ty.rand { 2 }, f(8), f(), ty.get_rng_state() }
    end)
  end)

  it("has sizes that depend on data as numbers", function()
    jit.agrees(function(wrap)
      local f = wrap(function(x)
        local kept = x[{ x:gt(0) }] * 2
        local parts = (kept + 1):split({ 1, #x:gt(0):nonzero() - 1 }, 1)
        return { kept, kept:numel(), kept.shape, parts, ty.ones { #kept } + kept }
      end)
      return { f(T { 1.0, -1, 2 }), f(T { 1.0, 3, 2 }), f(T { -1.0, -3, 2 }), f(T { 1.0, -1, 2 }) }
    end)
  end)

  it("takes, gives and keeps across reads sparse values and arrays", function()
    jit.agrees(function(wrap)
      local f = wrap(function(s, list, x)
        local made, longer = (s:to_dense() * 2):to_csr(), list:push(x)
        local n = longer:length():item() + made:to_dense():sum():item()
        return made, longer:push(made:matmul(x:unsqueeze(2)):flatten() + n), s
      end)
      local all, list = {}, ty.array { 3 }
      for i = 1, 5 do
        local dense = ty.randn({ 3, 3 }):relu()
        local made, longer, same = f(dense:to_coo(), list, ty.randn { 3 })
        all[i], list = { made:to_dense(), longer:stack(), same:to_dense() }, longer
      end
      return all
    end)
  end)

  it("gives arrays the sizes of this call", function()
    local f = ty.jit(function(x)
      local list = ty.array(x.shape):push(x)
      tostring(list)
      return list:push(list:get(1) + x), ty.array(x.shape):push(x):pop()
    end)
    for n = 2, 5 do
      local longer, empty = f(ty.ones { n })
      assert.same({ { n }, { n } }, { longer.shape, empty.shape })
      assert.equal(3 * n, longer:stack():sum():item())
    end
  end)

  it("applies its rules", function()
    local rule = ty.rule {
      name = "marked",
      match = function(x) return x:exp():log() end,
      rewrite = function(x) return -x end,
    }
    local f = ty.jit(function(x) return x:exp():log() end, { rules = { rule } })
    for n = 1, 4 do
      assert.all_close(-ty.ones { n }, f(ty.ones { n }))
    end
  end)
end)

describe("a tensor made inside ty.jit", function()
  it("outlives the call if it is returned, in tables too, or kept", function()
    local kept
    local f = ty.jit(function(x)
      kept = ty.keep { x + 1 }
      local cycle = { deep = { x + 2 }, [x + 3] = true }
      cycle.self = cycle
      return cycle
    end)
    jit.thrice(function(i)
      local given = f(T(i))
      assert.same({ i + 1, i + 2 }, { kept[1]:item(), given.deep[1]:item() })
      for key in pairs(given) do
        if type(key) ~= "string" then assert.equal(i + 3, key:item()) end
      end
    end)
    assert.equal(1, ty.keep(T(1)):item())
  end)

  it("is else an error that names its line, even if it was read", function()
    local lost
    local line = jit.line(2)
    local f = ty.jit(function(x)
      lost = x + 1
      return lost:item()
    end)
    local wanted = { kind = "PreconditionNotMet", message = ":" .. line, hint = "ty.keep" }
    jit.thrice(function()
      f(T(1.0))
      for _, use in ipairs { ty.exp, tostring, ty.param, ty.jit(ty.exp), T(1).item, T(1).detach } do
        assert.fails_with(wanted, use, lost)
      end
      assert.fails_with(wanted, function() return lost.shape end)
      assert.fails_with(wanted, ty.program, function() return lost + 1 end)
    end)
  end)
end)
