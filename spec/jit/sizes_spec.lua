-- A function of ty.jit at sizes and numbers that it has not seen.
local assert = require "tycho.busted"
local jit = require "spec.support.jit"
local process = require "spec.support.process"
local ty = require "tycho"

local nn = ty.nn

local SIZES = { 5, 7, 9, 4, 12, 1, 6, 7, 70, 2, 1, 3, 11, 10, 8, 13, 14, 15, 16, 5 }

describe("ty.jit records only a few of twenty sizes, and gives eager results", function()
  local w, ids = ty.param(ty.randn { 6, 6 }), ty.tensor { 1, 1 }
  for name, f in pairs {
    ["a mean, which divides by a size"] = function(x) return x:mean(1) + x:var(1):isnan() end,
    ["a shape that Lua computes"] = function(x, n) return x:reshape { n * 2, 3 } * x:size(1) end,
    ["a batched product"] = function(x, n) return x:expand({ n, n, 6 }):matmul(w):tanh() end,
    ["a position"] = function(x, n) return x[n] * x[-n] + x[{ n, 2 }] end,
    ["a range"] = function(x, n) return x * ty.range(n, 2 * n - 1):unsqueeze(2) end,
    ["a write"] = function(x, n) return x:put(n, x[1] * 2) end,
    ["joins and pads"] = function(x, n) return ty.concat({ x, x }, 1):pad { n, 2 } end,
    ["attention"] = function(x) return ty.attention(x[{ { -1, -1 } }], x, x, { causal = true }) end,
    ["options"] = function(x, n) return x:topk(n // 2 + 1, 1):clamp(-1 / n, 1 / n) end,
    ["zeros like a tensor"] = function(x) return x:zeros_like():exp() + w:sum() * x[1] end,
    ["a gather"] = function(x) return x[ids] + x:softmax(1):max(1) end,
    ["a size that depends on data"] = function(x) return x[x:gt(0)]:sum() * x end,
    ["random numbers"] = function(x, n) return x:dropout(0.5) + ty.randn { n, 6 } end,
    ["a read in the middle"] = function(x, n)
      local y = x:exp()
      return y * (y:sum():item() > 0 and n)
    end,
  } do
    it("for " .. name, function()
      local function both(x, n)
        local y = f(x, n)
        return y, ty.gradients((y * y):sum(), { x, w }, { allow_unused = true })
      end
      local compiled = ty.jit(both)
      for _, n in ipairs(SIZES) do
        local x = ty.randn { n, 6 }
        ty.seed(n)
        local eager = f(x, n)
        ty.seed(n)
        local _, wanted = ty.jit(both)(x, n)
        ty.seed(n)
        local y, gradients = compiled(x, n)
        assert.all_close(eager, y)
        assert.all_close(wanted[1], gradients[1])
        assert.all_close(wanted[2], gradients[2])
      end
      assert.is_true(ty.stats(compiled).records <= 5, ty.stats(compiled).records)
    end)
  end
end)

describe("a new size under ty.jit", function()
  it("trains as eager steps do", function()
    local function train(wrap)
      ty.seed(1)
      local model = nn.Sequential { nn.Linear(3, 4), nn.LayerNorm(4), ty.relu, nn.Linear(4, 2) }
      local opt = ty.optim.AdamW(model, { lr = 0.01 })
      local step = wrap(function(x)
        opt:step(ty.grad(function(m) return nn.cross_entropy(m(x), x:argmax(2) % 2 + 1) end)(model))
      end)
      for i, n in ipairs(SIZES) do
        opt.lr = 0.01 / i
        step(ty.randn { n, 3 })
      end
      return model(ty.eye(3)), step
    end
    local given, step = train(ty.jit)
    assert.all_close(train(function(f) return f end), given)
    assert.equal(2, ty.stats(step).records)
  end)

  it("reaches both ways of an `if`", function()
    local f = ty.jit(function(x, is_left)
      local y = x:sum(1) / x:size(1)
      return is_left and y + x:mean(1) or y * x:size(1)
    end)
    for n = 2, 20 do
      assert.all_close({ n % 3 == 0 and 2 or n }, f(ty.ones { n, 1 }, n % 3 == 0))
    end
    assert.equal(2, ty.stats(f).records)
  end)

  it("reaches into a branch and a loop, which also assign", function()
    local count = ty.state(ty.tensor(0.0))
    local f = ty.jit(function(x, factor)
      local total = ty.scan(function(sum, row)
        count:assign(count + x:mean() * x:size(1))
        return sum + row * factor
      end, ty.zeros { 2 }, x)
      return ty.cond(
        total:sum():gt(0),
        function() return total + x:sum() end,
        function() return total end
      )
    end)
    for n = 2, 20 do
      count:assign(0)
      assert.all_close(ty.full({ 2 }, n * n + 2.0 * n), f(ty.ones { n, 2 }, n))
      assert.all_close(n * n, count)
    end
    assert.equal(1, ty.stats(f).records)
  end)

  for name, body in pairs {
    ["a loop carries"] = function(x)
      return (ty.scan(function(sum, row) return sum + row end, x[1], x))
    end,
    ["a tuple holds"] = function(x) return ty.tuple({ x:sum(1), x[1] }):pick(1) + x[1] end,
  } do
    it("stops being recorded once it has seen the sizes that " .. name, function()
      local f, records = ty.jit(body), {}
      for round = 1, 4 do
        for n = 2, 12 do
          assert.all_close(ty.full({ n }, 4.0), f(ty.ones { 3, n }))
        end
        records[round] = ty.stats(f).records
      end
      assert.equal(records[3], records[4])
    end)
  end

  it("still reaches into a loop after a call with wrong sizes", function()
    local f = ty.jit(function(x, y)
      return ty.scan(function(sum, row) return sum + row end, ty.tensor(0.0), x + y)
    end)
    f(ty.ones { 2 }, ty.ones { 2 })
    assert.fails_with({ message = "do not broadcast" }, f, ty.ones { 3 }, ty.ones { 4 })
    for n = 5, 20 do
      assert.all_close(2 * n, (f(ty.ones { n }, ty.ones { n })))
    end
    assert.equal(2, ty.stats(f).records)
  end)

  it("may need other ops", function()
    local f = ty.jit(function(x) return #x:chunk((#x + 1) // 2) + x:sum() end)
    for _, n in ipairs(SIZES) do
      assert.equal((n + 1) // 2 + n, f(ty.ones { n }):item())
    end
  end)

  it("does not keep a size from data equal to another", function()
    local f = ty.jit(function(x, width)
      local rows = x[x:sum(2):gt(0)]
      return rows:reshape({ -1, width }):sum(2):sum() + rows:sum()
    end)
    for _, width in ipairs { 4, 2, 4, 3, 2 } do
      assert.equal(24, f(ty.ones { 3, 4 }, width):item())
    end
  end)

  it("raises an error of shapes at once, at its line, and goes on", function()
    local line, completed = jit.line(2), 0
    local f = ty.jit(function(a, b)
      local sum = a:exp() + b
      completed = completed + 1
      return sum
    end)
    for n = 2, 6 do
      assert.all_close(ty.full({ n }, 2.0), f(ty.zeros { n }, ty.ones { n }))
      local _, err = pcall(f, ty.zeros { n + 1 }, ty.ones { n })
      assert.same({ "InvalidArgument", line, n - 1 }, { err.kind, err.line, completed })
    end
  end)

  it("leaves alone a call that has yielded at another size", function()
    local f = ty.jit(function(x)
      local y = x:exp()
      if coroutine.isyieldable() then coroutine.yield() end
      return (y * 2):mean() * y:size(1)
    end)
    for n = 2, 6 do
      local waiting = coroutine.wrap(f)
      waiting(ty.zeros { n })
      assert.all_close(2 * n + 20, f(ty.zeros { n + 10 }))
      assert.all_close(2 * n, waiting())
    end
  end)
end)

describe("a cache that grows in each run", function()
  local w = ty.randn { 32, 32 } / 6
  local function step(x, cache)
    cache = ty.concat({ cache, x:matmul(w) }, 2)
    return ty.attention(x, cache, cache):matmul(w):tanh(), cache
  end
  local prog = ty.program(
    function() return step(ty.data("x", { 3, 1, 32 }), ty.data("cache", { 3, "time", 32 })) end
  )

  for name, run in pairs {
    ["ty.jit"] = ty.jit(step),
    ["a program"] = function(x, cache) return prog:run { x = x, cache = cache } end,
  } do
    it("gives eager results in " .. name .. ", and leaves earlier caches as they were", function()
      local x, cache, earlier = ty.randn { 3, 1, 32 }, ty.randn { 3, 2, 32 }, {}
      for i = 1, 60 do
        local wanted, longer = step(x, ty.tensor(cache:totable()))
        if i % 20 == 0 then run(x, cache) end -- the same sizes twice
        x, cache = run(x, cache)
        assert.all_close(wanted, x)
        earlier[i] = { longer, cache }
      end
      for _, pair in ipairs(earlier) do
        assert.all_close(pair[1], pair[2])
      end
    end)
  end

  it("gives its sizes to an empty array", function()
    local f = ty.jit(function(x) return ty.array(x.shape):stack(), x * 2 end)
    local alone = ty.jit(
      function(n) return ty.array({ n }):stack(), ty.array({ -1, n }):stack() end
    )
    local scan = ty.program(function()
      local x = ty.data("x", { "n" })
      return select(2, ty.scan(function(sum) return sum, x end, ty.tensor(0), ty.ones { 0 }))
    end)
    for n = 2, 12 do
      local rows, tables = alone(n)
      assert.same({ { 0, n }, { 0, 0, n } }, { rows.shape, tables.shape })
      assert.same({ 0, n }, f(ty.ones { n }).shape)
      assert.same({ 0, n }, scan:run({ x = ty.ones { n } }).shape)
    end
  end)

  it("is bound only a few times", function()
    local log = process.lua [[
      ty.config { log = 1, native = false }
      local f = ty.jit(function(x) return ty.concat { x, x:mean(1, { keepdims = true }) } end)
      local cache = ty.ones { 2 }
      for _ = 1, 50 do cache = f(cache) end]]
    assert.is_true(select(2, log:gsub("bound %d+ instructions", "")) <= 6, log)
  end)

  it("names the line of a position that is out of range", function()
    local line = jit.line(1)
    local f = ty.jit(function(x, at) return x:cumsum(1)[at] end)
    for n = 2, 12 do
      assert.all_close({ n }, f(ty.ones { n }, ty.tensor { n }))
    end
    local _, err = pcall(f, ty.ones { 13 }, ty.tensor { 14 })
    assert.same({ "OutOfRange", line }, { err.kind, err.line })
  end)
end)

describe("a statement that is repeated by its spelling", function()
  it("notices each argument that differs", function()
    local a, b = ty.param(ty.tensor { 1.0, 2 }), ty.param(ty.tensor { 3.0, 5 })
    local function f(v, factor, shape, dtype)
      return ty.ones(shape, dtype) * (v * factor):sum():to(dtype)
    end
    local compiled = ty.jit(f)
    for _, case in ipairs {
      { a, 2, { 2 }, "f32" },
      { b, 2, { 2 }, "f32" },
      { b, 3, { 2 }, "f32" },
      { b, 3, { 3 }, "f32" },
      { b, 3, { 3, 2 }, "f32" },
      { b, 3, { 3, 2 }, "f64" },
      { a, 2.5, { 2 }, "f32" },
    } do
      jit.thrice(function()
        local wanted, given = f(table.unpack(case)), compiled(table.unpack(case))
        assert.same({ wanted.dtype, wanted:totable() }, { given.dtype, given:totable() })
      end)
    end
  end)

  it("takes no small integer for a tensor, nor for an argument that is nil", function()
    local x = ty.tensor { -1.0 }
    local f = ty.jit(function(by, low) return x * (by or x), x:clamp(low, 2000) end)
    for k = 0, 1100 do
      f()
      local product, bounded = f(k, k)
      assert.same({ -k, k }, { product:item(), bounded:item() })
    end
  end)

  it("still refuses a list that has gained a key", function()
    local shape = { 2 }
    local f = ty.jit(function() return ty.ones(shape) end)
    jit.thrice(f)
    shape.rows = 2
    assert.fails_with({ message = "must be a list" }, f)
  end)
end)
