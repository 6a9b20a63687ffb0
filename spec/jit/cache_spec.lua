-- What ty.jit compiles and keeps, and what ty.stats says of it.
local assert = require "tycho.busted"
local jit = require "spec.support.jit"
local process = require "spec.support.process"
local ty = require "tycho"

local nn, T = ty.nn, ty.tensor

local function trainer()
  local model = nn.Sequential { nn.Linear(3, 4), ty.relu, nn.Linear(4, 2) }
  local opt = ty.optim.Adam(model)
  local step = ty.jit(function(x)
    local loss = nn.cross_entropy(model(x), x:argmax(2) % 2 + 1)
    opt:step(ty.gradients(loss, model))
    return loss
  end)
  return step, opt
end

describe("ty.stats", function()
  it("counts calls, compiles and breaks, and names their lines", function()
    local line = jit.line(2)
    local f = ty.jit(function(x, n)
      local y = x:exp()
      y:sum():item()
      return x * n
    end)
    assert.same({ 0, 0, 0 }, { ty.stats(f).calls, ty.stats(f).compiles, ty.stats(f).breaks })
    f(T { 1.0 }, 2)
    f(T { 2.0 }, 2)
    f(T { 2.0 }, 3)
    local file = "spec/jit/cache_spec.lua"
    assert.same({
      calls = 3,
      records = 1,
      record_lines = { { file = file, line = line, reason = "the first call", count = 1 } },
      compiles = 3,
      breaks = 3,
      break_lines = { { file = file, line = line + 1, reason = "a value was read", count = 3 } },
      compile_lines = {
        { file = file, line = line, reason = "the first call", count = 1 },
        { file = file, line = line + 2, reason = "the first call", count = 1 },
        { file = file, line = line + 2, reason = "a number changed", count = 1 },
      },
    }, ty.stats(f))
    f(T { 1.0, 2.0 }, 3)
    assert.equal("a size changed", ty.stats(f).compile_lines[4].reason)
  end)

  it("gives the reason for which a call was recorded and compiled", function()
    local v, w = ty.param(T { 1.0, 2 }), ty.param(T { 3.0, 4 })
    local f = ty.jit(function(x, weight, axis, is_more)
      local y = (x:exp():to "f32" * weight):sum(axis)
      return is_more and y:exp() or y
    end)
    local x = ty.ones { 2, 2 }
    for _, case in ipairs {
      { "the first call", x, v, 1 },
      { "new code ran", x, v, 1, true },
      { "an option changed", x, v, 2 },
      { "a dtype, a rank or a place changed", x:to "f64", v, 1 },
      { "another variable was used", x:to "f64", w, 1 },
    } do
      f(table.unpack(case, 2))
      local records, compiles = ty.stats(f).record_lines, ty.stats(f).compile_lines
      assert.same({ case[1], case[1] }, { records[#records].reason, compiles[#compiles].reason })
    end
    assert.equal(5, ty.stats(f).records)
  end)

  it("is named once on standard error by a function that keeps compiling", function()
    local said = process.lua [[
      local f = ty.jit(function(x) return x * ty.param(ty.ones { 2 }) end)
      local steady = ty.jit(function(x) return x:exp() end)
      for n = 1, 60 do f(ty.ones { 2 }); steady(ty.ones { n }) end]]
    assert.matches("^tycho: [^\n]*:2: [^\n]* 20 times, because another variable[^\n]*\n?$", said)
  end)

  it("counts no break for control flow, or for a size that is known", function()
    local f = ty.jit(function(x)
      local last, rows = ty.scan(function(sum, row) return sum + row, sum end, x[1], x)
      local columns = x:nonzero():size(2)
      return ty.cond(
        last:sum():gt(0),
        function() return rows * columns end,
        function() return x end
      )
    end)
    assert.all_close({ { 2, 2 }, { 4, 4 } }, f(ty.ones { 2, 2 }))
    assert.equal(0, ty.stats(f).breaks)
  end)

  it("counts only calls with jit off, and refuses other functions", function()
    local _ <close> = ty.config { jit = false }
    local f = ty.jit(function(x) return x:exp():item() end)
    f(T(1.0))
    assert.same({ 1, 0, 0 }, { ty.stats(f).calls, ty.stats(f).compiles, ty.stats(f).breaks })
    assert.fails_with({ message = "a function that ty.jit gave" }, ty.stats, print)
  end)
end)

describe("ty.jit compiles a handful of times", function()
  local function at_most(count, f)
    assert.is_true(ty.stats(f).compiles <= count, ty.stats(f).compiles)
  end

  it("for a thousand learning rates", function()
    local step, opt = trainer()
    for i = 1, 1000 do
      opt.lr = 1e-3 / i
      step(ty.ones { 2, 3 })
    end
    at_most(3, step)
  end)

  it("for a hundred batch sizes", function()
    local step = trainer()
    for rows = 1, 100 do
      step(ty.ones { rows, 3 })
    end
    at_most(5, step)
  end)

  local x = ty.randn { 40, 6 }
  local function slope(f)
    return ty.grad(function(v) return (f(v) ^ 3):sum() end)(x)
  end
  for name, f in pairs {
    ["the ends of randint"] = function(n) return ty.randint(-n, n * n, { n }, "i32") end,
    ["the k of topk"] = function(n) return x:topk(n, 1) end,
    ["the k of topk, with its gradient"] = function(n)
      return slope(function(v) return v:topk(n, 1) end)
    end,
    ["the eps of layer_norm"] = function(n) return x:layer_norm(x[1], { eps = n / 8 }) end,
    ["the step of a range of indices"] = function(n)
      return slope(function(v) return v[{ { 40, 1, step = -n } }] end)
    end,
    ["the bounds of clamp"] = function(n) return x:clamp(-n / 40, n / 50) end,
    ["the rate of dropout"] = function(n) return x:dropout(n / 41) end,
    ["the classes of one_hot"] = function(n) return T({ 1 }):one_hot(n) end,
    ["the diagonal of tril"] = function(n) return x:tril(n - 20) end,
    ["the arguments of linspace"] = function(n) return ty.linspace(0, n, n) end,
    ["the widths of pad"] = function(n) return x:pad({ n, 1 }, { value = n }) end,
    ["the repeats of tile"] = function(n) return x:tile { 1, n } end,
  } do
    it("for many values of " .. name, function()
      local compiled = ty.jit(f)
      for n = 1, 30 do
        ty.seed(n)
        local wanted = f(n)
        ty.seed(n)
        assert.all_close(wanted, (compiled(n)))
      end
      at_most(4, compiled)
    end)
  end

  it("for a window that moves", function()
    local f = ty.jit(function(y, i) return y[{ { i, 2 * i } }]:sum() + y[i] end)
    for i = 1, 50 do
      assert.equal(3 * i * (i + 1) // 2 + i, f(ty.range(1, 100), i):item())
    end
    at_most(5, f)
  end)

  it("for tensors that are kept, in whatever order their addresses are", function()
    local all = {}
    local f = ty.jit(function(y) all[#all + 1] = { ty.keep(y + 1, y * 2, y - 3, y:exp()) } end)
    for _ = 1, 30 do
      f(T(1.0))
    end
    at_most(1, f)
  end)

  it("for a loop with a read in each turn, from the first call on", function()
    local f = ty.jit(function(y)
      for _ = 1, 50 do
        y = y:sin()
        y:sum():item()
      end
    end)
    jit.thrice(function() f(ty.ones { 3 }) end)
    at_most(8, f)
  end)
end)

describe("the cache of ty.jit", function()
  it("learns to keep what is needed after a read", function()
    local seen = 0
    local probe = ty.rule {
      name = "probe",
      match = function(x) return x:tan() end,
      where = function()
        seen = seen + 1
        return false
      end,
      rewrite = function(x) return x end,
    }
    local f = ty.jit(function(x, is_new)
      local y = x:tan()
      y:sum():item()
      return y:exp() * (is_new and 3 or 2)
    end, { rules = { probe } })
    jit.thrice(function() f(T { 0.5 }) end)
    local compiles = ty.stats(f).compiles
    seen = 0
    assert.all_close({ math.exp(math.tan(0.5)) * 3 }, f(T { 0.5 }, true))
    assert.same({ compiles + 1, 0 }, { ty.stats(f).compiles, seen })
  end)

  it("evicts, and goes on compiling", function()
    local f = ty.jit(function(x, n)
      for _ = 1, n do
        x = x + 1
      end
      return x
    end)
    for n = 1, 80 do
      assert.equal(n, f(T(0), n):item())
    end
    jit.thrice(function() assert.equal(1, f(T(0), 1):item()) end)
    assert.equal(81, ty.stats(f).compiles)
  end)

  it("stays flat over thousands of calls with new sizes, variables and errors #rss", function()
    local growth = process.lua [[
      ty.config { native = false }
      local f = ty.jit(function(x, n)
        local w = ty.param(ty.ones { 2 })
        local y = (x:to_csr():to_dense() * w):tanh():sum()
        pcall(ty.reshape, x, { 7, 0 })
        return y:item() > n % 7 and ty.gradients(y, w) or y * n
      end)
      local function peak(from, to)
        for n = from, to do f(ty.ones { n, 2 }, n) end
        return tonumber(io.open("/proc/self/status"):read("a"):match "VmHWM:%s*(%d+) kB")
      end
      local first = peak(1, 1000)
      io.write(peak(1001, 3000) - first)
    ]]
    assert.is_true(tonumber(growth:match "%d+$") < 16 * 1024, growth)
  end)
end)

describe("the cache of a function", function()
  it("lets go of the models that the script has dropped, and only of those", function()
    local function loss(model) return model(ty.ones { 512 }):sum() end
    local jitted, kept = ty.jit(loss), nn.Linear(512, 1)
    local function live()
      for _ = 1, 3 do
        collectgarbage()
      end
      return ty.memory().live
    end
    jitted(kept)
    local before = live()
    for _ = 1, 10 do
      ty.grad(loss)(nn.Linear(512, 512))
      jitted(nn.Linear(512, 512))
    end
    assert.is_true(live() - before < 1 << 20)
    local compiles = ty.stats(jitted).compiles
    jitted(kept)
    assert.equal(compiles, ty.stats(jitted).compiles)
  end)
end)
