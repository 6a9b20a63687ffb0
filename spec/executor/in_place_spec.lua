-- Writes in place: nobody can tell, but for the memory that they do not take.
local device = require "spec.support.device"
local random_writes = require "spec.support.random_writes"
local ty = require "tycho"
local ways = require "spec.support.ways"

local R, C = random_writes.ROWS, random_writes.COLUMNS
local COUNT = tonumber(os.getenv "RANDOM_PROGRAMS") or 25

local COMPILERS = {
  eagerly = function(f) return f end,
  ["in ty.jit"] = function(f) return ty.jit(f) end,
  ["in a program"] = function(f, ...) return ways.compile(f, { ... }) end,
}

local function assert_holds(expected, x)
  assert.is_true(x:to("cpu"):eq(ty.tensor(expected, "f32")):all():item())
end

-- The last argument is a row that is read after all writes. If it is outside, the call fails.
local function check_random(seed, name, place)
  local plan = random_writes.generate(seed)
  local first = ty.range(1, R * C):reshape({ R, C }):to "f32"
  local x, v = (first + 0):to(place), ty.state((-first):to(place))
  local x_model, v_model, older = x:totable(), v:totable(), {}
  local function write_and_read(value, i, last)
    local results = { plan.run(v, value, i) }
    return v:index_add(1, last, results[1][1])[1], table.unpack(results)
  end
  local f = COMPILERS[name](write_and_read, x, ty.tensor(1), ty.tensor(1))
  for _ = 1, 8 do
    local i = math.random(R)
    if name == "in a program" and math.random(3) == 1 then
      assert.has_error(function() f(x, ty.tensor(i), ty.tensor(R + 1)) end)
    else
      if math.random(3) == 1 then older[x] = x_model end
      if math.random(5) == 1 then older[v:detach()] = v_model end
      local results = { select(2, f(x, ty.tensor(i), ty.tensor(2))) }
      local expected
      v_model, expected = plan.model(v_model, x_model, i)
      x, x_model = results[1], expected[1]
      for k = 2, #results do
        older[results[k]] = expected[k]
      end
    end
    if math.random(4) == 1 then collectgarbage() end
  end
  assert_holds(v_model, v)
  assert_holds(x_model, x)
  for tensor, expected in pairs(older) do
    assert_holds(expected, tensor)
  end
end

---The bytes that 20 further calls allocate, after the first few.
local function bytes_of(step, place)
  local function allocated() return ty.memory(place).allocated end
  for i = 1, 6 do
    step(i)
  end
  local before = allocated()
  for i = 7, 26 do
    step(i)
  end
  return allocated() - before
end

local function describe_place(place, count)
  for name, compile in pairs(COMPILERS) do
    for seed = 1, count do
      it(
        ("leave older values as they were %s, for seed %d"):format(name, seed),
        function() check_random(seed, name, place) end
      )
    end

    local T, BYTES = 4096, 4096 * 8 * 16 * 4
    local function zeros(length) return ty.zeros({ 2, 4, length, 16 }):to(place) end
    local WRITES = {
      ["put at a position"] = function(x, new, t) return x:put({ {}, {}, t }, new[{ {}, {}, 1 }]) end,
      ["put in a range"] = function(x, new, t) return x:put({ {}, {}, { t, t }, {} }, new) end,
      ["put in one head"] = function(x, new, t) return x:put({ 2, 3, t }, new[{ 1, 1, 1 }]) end,
      index_add = function(x, new, t) return x:index_add(3, t:reshape({ 1 }):to(x.place), new) end,
      ["put in a branch"] = function(x, _, t)
        return ty.cond(
          t:gt(0),
          function() return x:put({ {}, {}, t }, 1) end,
          function() return x end
        )
      end,
    }
    for how, write in pairs(WRITES) do
      it(("copy no variable for %s, %s"):format(how, name), function()
        local v, new = ty.state(zeros(T)), zeros(1) + 1
        local f = compile(function(part, t) v:assign(write(v, part, t)) end, new, ty.tensor(1))
        assert.is_true(bytes_of(function(t) f(new, ty.tensor(t)) end, place) < BYTES / 2)
        assert.equal(26, v[{ 2, 3, {}, 5 }]:sum():item())
      end)

      it(("copy no tensor that is replaced, for %s, %s"):format(how, name), function()
        local x, new = zeros(T) + 0, zeros(1) + 1
        local f = compile(write, x, new, ty.tensor(1))
        assert.is_true(bytes_of(function(t) x = f(x, new, ty.tensor(t)) end, place) < BYTES / 2)
        assert.equal(26, x[{ 2, 3, {}, 5 }]:sum():item())
      end)
    end

    it("append without copying what is there, on an inner axis, " .. name, function()
      local function append(x, new) return ty.concat({ x, new }, 3) end
      local x, versions = zeros(T), {}
      local f = name == "in a program" and ways.compile(append, { x, x }, true) or compile(append)
      local function step(t)
        x = f(x, zeros(1) + t)
        versions[t] = x
      end
      assert.is_true(bytes_of(step, place) < BYTES / 2)
      local other = f(versions[24], zeros(1) - 1)
      assert.same({ 23, 24, 25, 26 }, x[{ 2, 4, { -4, -1 }, 16 }]:totable())
      assert.same({ 23, 24, -1 }, other[{ 2, 4, { -3, -1 }, 16 }]:totable())
      assert.equal(2 * 4 * 16 * (20 * 21 / 2), versions[20]:sum():item())
    end)
  end

  it("update the weights of a training step where they are", function()
    local w = ty.param(ty.ones({ 256, 256 }):to(place))
    local step = ty.jit(function() w:assign(w * 0.5 + 1) end)
    assert.is_true(bytes_of(function() step() end, place) < 256 * 256 * 4)
    assert.near(2, w:mean():item(), 1e-6)
  end)
end

describe("writes in place", function()
  describe_place("cpu", COUNT)

  it("take time in the rows of a loop, and so does the gradient of reading them", function()
    local x = ty.ones { 2000, 64 }
    local function over_rows(turn, start)
      return (select(2, ty.while_loop(function(i) return i:le(2000) end, turn, 1, start)))
    end
    local function fill(y)
      return over_rows(function(i, s) return i + 1, s:put(i, s[i] * i) end, y):sum()
    end
    local function read(y)
      return over_rows(
        function(i, s) return i + 1, s + y[i]:sum() + y[{ { i, i }, 2 }]:sum() end,
        0.0
      )
    end
    for f, sum in pairs { [fill] = 64 * 2000 * 2001 / 2, [read] = 2000 * 65 } do
      local before = ty.memory().allocated
      assert.near(sum, ty.grad(f)(x):sum():item(), sum * 1e-6)
      assert.is_true(ty.memory().allocated - before < 50 * 2000 * 64 * 4)
    end
  end)

  it("take time in the part that a gradient's index picks on two axes, or in bf16", function()
    for dtype, pick in pairs {
      f32 = function(x, i) return x[{ 2, i }] end,
      bf16 = function(x, i) return x[{ {}, i }] end,
    } do
      local function total(x)
        local function add(i, s) return i + 1, s + pick(x, i):to("f32"):sum() end
        return (select(2, ty.while_loop(function(i) return i:le(1000) end, add, 1, 0.0)))
      end
      local x, before = ty.ones({ 2, 1000, 64 }, dtype), ty.memory().allocated
      local gradient = ty.grad(total)(x):to "f32"
      assert.is_true(ty.memory().allocated - before < 50 * 2000 * 64 * 4)
      assert.equal(dtype == "f32" and 64000 or 128000, gradient:sum():item())
    end
  end)

  it("go on when ty.jit reads a value after them, and leave it the old ones", function()
    local v, x = ty.state(ty.zeros { 4096, 64 }), ty.zeros { 4096, 64 }
    local f = ty.jit(function(old, i)
      local new = old:put(i, i)
      v:assign(v:put(i, new[i]))
      assert.equal(i, v[{ i, 1 }]:item())
      return new, i == 30 and old:sum() or nil
    end)
    assert.is_true(bytes_of(function(i) x = f(x, i) end) < 4096 * 64 * 4)
    assert.equal(64 * 26 * 27 / 2, select(2, f(x, 30)):item())
  end)

  it("make one copy for all the rows that were taken before", function()
    local x, rows = ty.ones { 256, 1024 } + 0, {}
    for i = 1, 256 do
      rows[i] = x[i]
    end
    assert.equal(255 * 1024, x:put(1, 0):sum():item())
    local before = ty.memory().allocated
    for _, row in ipairs(rows) do
      assert.equal(1024, row:sum():item())
    end
    assert.is_true(ty.memory().allocated - before < 2 * 256 * 1024 * 4)
  end)

  it("keep no more than a copy's worth for an old value that stays", function()
    local first = ty.zeros { 1000, 16 } + 0
    local x = first
    collectgarbage()
    local before = ty.memory().live
    for i = 1, 20000 do
      x = x:put(i % 1000 + 1, i)
    end
    collectgarbage()
    assert.is_true(ty.memory().live - before < 4 * 1000 * 16 * 4)
    assert.equal(0, first:abs():sum():item())
    assert.equal(20000, x[{ 1, 1 }]:item())
  end)

  it("do not change a variable that is not assigned, nor another with the same value", function()
    local shared = ty.zeros { 1000, 16 } + 0
    local v, twin = ty.state(shared), ty.state(shared)
    local changed = v:put(1, 5)
    assert.equal(5 * 16, (changed - v):sum():item())
    v:assign(v:put(2, 1))
    assert.has_error(function() v:assign(v[{ { 1, 900 }, {} }]:put(3, 7)) end)
    assert.same({ 16, 0, 0 }, { v:sum():item(), twin:sum():item(), shared:sum():item() })
  end)

  it("refuse a bad index at once, on the line of the write", function()
    local x = ty.zeros { 1000, 16 } + 0
    local _, fault = pcall(function() return (x:put(ty.tensor { 1, 1001 }, 1)) end)
    assert.equal("OutOfRange", fault.kind)
    assert.equal(debug.getinfo(1, "l").currentline - 2, fault.line)
  end)

  it("keep a long sum into one row of a large table precise", function()
    local n = 20000
    local sums = ty.ones({ 100000, 2 })
      :index_add(1, ty.full({ n }, 7, "i64"), ty.full({ n, 2 }, 0.1))
    assert.near(1 + n * 0.1, sums[{ 7, 2 }]:item(), 1e-3)
  end)
end)

describe(
  "writes in place on a device #gpu",
  function() describe_place(device.place, COUNT // 5) end
)
