-- When a run frees, reuses and keeps memory. Updates of variables in place are specified with them.
local files = require "spec.support.files"
local ty = require "tycho"

local SIZE = 1 << 18
local BYTES = SIZE * 4

---The tensors of SIZE floats that `fn` allocates, to the nearest one.
local function allocated_by(fn, ...)
  local before = ty.memory().allocated
  fn(...)
  return math.floor((ty.memory().allocated - before) / BYTES + 0.5)
end

local function live()
  collectgarbage()
  collectgarbage()
  return ty.memory().live / BYTES
end

local function chain(step, length)
  return ty.program(function()
    local x = ty.data("x", { SIZE })
    for _ = 1, length do
      x = step(x)
    end
    return x:max()
  end)
end

describe("the memory of a run", function()
  local feed = { x = ty.ones { SIZE } + 0 }

  it("is reused after each last use, and a warm run needs none", function()
    local prog = chain(function(x) return x:cumsum(1) end, 12)
    assert.equal(2, allocated_by(prog.run, prog, feed))
    assert.equal(0, allocated_by(prog.run, prog, feed))
  end)

  it("is written in place by an element-wise op that is the last to read it", function()
    local prog = chain(ty.sin, 12):optimize { without = { "fuse" } }
    assert.equal(1, allocated_by(prog.run, prog, feed))
    assert.equal(1, feed.x:min():item())
  end)

  it("is freed in mid-run where sizes depend on data", function()
    local during
    local probe = ty.custom_op {
      name = "probe",
      infer = function(x) return x.shape, x.dtype end,
      kernel = function(x)
        during = live()
        return x
      end,
    }
    local prog = ty.program(function()
      local x = ty.data("x", { SIZE })
      for _ = 1, 12 do
        x = x[x:gt(0)] + 1
      end
      return probe(x:max())
    end)
    local before = live()
    assert.equal(13, prog:run(feed):item())
    assert.is_true(during - before < 2, during - before)
  end)

  it("goes after a failure as after a success, and with its program", function()
    local before = live()
    local prog = ty.program(function()
      local x = ty.data("x", { SIZE })
      local picked = x[x:gt(0)]
      return picked * 2, picked:take(1, ty.data("i", {}, "i64"))
    end)
    assert.is_false((pcall(prog.run, prog, { x = feed.x, i = 0 })))
    assert.is_true(live() - before < 0.5)
    prog = chain(function(x) return x:cumsum(1) end, 3)
    prog:run(feed)
    assert.is_true(live() - before > 1.5)
    prog = nil -- luacheck: ignore
    assert.is_true(live() - before < 0.5)
  end)

  it("keeps a fetched value from the ops after it, and from later runs", function()
    local prog = ty.program(function()
      local early = (ty.data("x", { 3 }) * 2):named "early"
      early[{ { 2, 3 } }]:named "view"
      return (early + 1):cumsum(1):neg():named "late"
    end)
    for _, p in ipairs { prog, prog:optimize { without = { "fuse" } } } do
      for _, names in ipairs { { "early", "late" }, { "view", "late" } } do
        local first = p:run({ x = { 1, 2, 3 } }, { fetch = names })
        p:run({ x = { 7, 8, 9 } }, { fetch = names })
        assert.same(first.early and { 2, 4, 6 } or { 4, 6 }, first[names[1]]:totable())
        assert.same({ -3, -8, -15 }, first.late:totable())
      end
    end
  end)
end)

describe("a value that follows from weights alone", function()
  local w, prog

  before_each(function()
    w = ty.param(ty.ones { SIZE })
    prog = ty.program(function()
      local scaled = w * 2 + 1
      return scaled, scaled:take(1, ty.data("i", { -1 }, "i64")):sum()
    end)
  end)

  local function total(options) return select(2, prog:run({ i = { 1 } }, options)):item() end

  it("is computed once", function()
    assert.equal(1, allocated_by(total))
    assert.equal(0, allocated_by(total))
  end)

  it("is renewed however the variable changes, and an earlier result stays", function()
    local earlier = prog:run { i = { 1 } }
    w:assign(w + 1)
    assert.equal(5, total())
    local update = ty.program(function() w:assign(w + 1) end)
    for step = 1, 3 do
      update:run()
      assert.equal(5 + 2 * step, total())
    end
    assert.equal(3, earlier:max():item())
  end)

  it("is renewed after an update of some rows", function()
    local embedding = ty.nn.Embedding(3, 1, { sparse = true })
    embedding.weight:assign(ty.ones { 3, 1 })
    local optimizer = ty.optim.SGD(embedding, { lr = 1 })
    local doubled = ty.program(function() return embedding.weight * 2 end)
    local train = ty.program(
      function() optimizer:step(ty.gradients(embedding(ty.tensor { 2 }):sum(), embedding)) end
    )
    for step = 0, 2 do
      assert.same({ { 2 }, { 2 - 2 * step }, { 2 } }, doubled:run():totable())
      train:run()
    end
  end)

  it("is renewed for other sizes, and has one copy for them all", function()
    total()
    local before = live()
    for count = 2, 6 do
      w:assign(w + 1)
      assert.equal((2 * count + 1) * count, select(2, prog:run { i = ty.range(1, count) }):item())
    end
    assert.equal(13, total())
    assert.is_true(live() - before < 1.5)
  end)

  it("is renewed for each scope", function()
    local scope = ty.scope()
    scope:set(next(prog:variables()), ty.zeros { SIZE })
    assert.same({ 3, 1, 3 }, { total(), total { scope = scope }, total() })
  end)
end)

describe("a run that gives a variable the value that it has", function()
  -- Another context may share the buffer, and be in the middle of a product with that form.
  it("leaves its packed form alone", function()
    local weight, x = ty.state(ty.ones { 256, 256 }), ty.ones { 16, 256 }
    local product = ty.program(function() return ty.data("x", x.shape):matmul(weight) end)
    local update = ty.program(function()
      ty.cond(ty.data("wanted", {}, "bool"), function() weight:assign(weight * 2) end)
    end)
    local doubling = ty.program(function() weight:assign(weight * 2) end)
    product:run { x = x }
    product:run { x = x }
    update:run { wanted = false }
    local before = ty.memory().allocated
    product:run { x = x }
    assert.is_true(ty.memory().allocated - before < 256 * 256 * 4)
    doubling:run()
    assert.equal(512, product:run({ x = x }):min():item())
  end)
end)

describe("a value that concat makes longer", function()
  local append = ty.program(
    function() return ty.concat({ ty.data("past", { -1, 2 }), ty.data("new", { 1, 2 }) }, 1) end
  )

  local function with(past, value) return append:run { past = past, new = { { value, -value } } } end

  it("is copied only now and then", function()
    local grown = ty.zeros { SIZE // 2, 2 }
    local copies = allocated_by(function()
      for i = 1, 100 do
        grown = with(grown, i)
      end
    end)
    assert.equal(1, copies)
    assert.same(ty.range(1, 100):to("f32"):totable(), grown[{ { -100, -1 }, 1 }]:totable())
  end)

  it("can be continued in several ways, and stays as it was", function()
    local past = with(ty.ones { 1000, 2 }, 2)
    local first, second = with(past, 3), with(past, 4)
    local of_a_part = with(first[{ { 1, 1000 } }], 5)
    local of_the_end = with(first[{ { 2, -1 } }], 6)
    local function ending(x) return x[{ { -3, -1 }, 1 }]:totable() end
    assert.same({ 1, 1, 2 }, ending(past))
    assert.same({ 1, 2, 3 }, ending(first))
    assert.same({ 1, 2, 4 }, ending(second))
    assert.same({ 1, 1, 5 }, ending(of_a_part))
    assert.same({ 2, 3, 6 }, ending(of_the_end))
  end)

  it("does not follow the variable that it began with", function()
    local w = ty.param(ty.ones { 1001 } + 0)
    local longer = ty.program(function() return ty.concat({ w, ty.data("x", { 1 }) }, 1) end)
    local update = ty.program(function() w:assign(w + 1) end)
    local result = longer:run { x = { 1 } }
    update:run()
    assert.equal(1002, result:sum():item())
    assert.equal(2003, longer:run({ x = { 1 } }):sum():item())
  end)

  it("may be joined to itself, or along a later axis", function()
    local prog = ty.program(function()
      local x, y = ty.data("x", { 3 }), ty.data("y", { 2, 1 })
      return ty.concat({ x, x }, 1), ty.concat({ y, y }, 2)
    end)
    local twice, wide = prog:run { x = ty.tensor { 1., 2, 3 }, y = ty.tensor { { 1. }, { 2 } } }
    assert.same({ 1, 2, 3, 1, 2, 3 }, twice:totable())
    assert.same({ { 1, 1 }, { 2, 2 } }, wide:totable())
  end)
end)

local MIB = 1 << 20

---Runs a script in a new process, whose pool has no history, and gives the numbers that it prints.
local function numbers_from(script)
  local prelude = [[
    local ty = require "tycho"
    local function use(mib, count)
      local held = {}
      for i = 1, count or 1 do held[i] = ty.ones { math.floor(mib * (1 << 18)) } end
      held = nil
      collectgarbage()
    end
    -- The MiB that `use` does not find in the pool.
    local function missed(mib, count)
      local before, held = ty.memory().pooled, {}
      for i = 1, count do held[i] = ty.ones { mib << 18 } end
      return mib * count - (before - ty.memory().pooled >> 20)
    end
  ]]
  local output = files.run(("%s -e %s"):format(files.tycho, files.quote(prelude .. script)))
  local numbers = {}
  for word in output:gmatch "%S+" do
    numbers[#numbers + 1] = assert(tonumber(word), output)
  end
  return table.unpack(numbers)
end

describe("the pool of freed buffers #rss", function()
  it(
    "gives up stale small buffers for large ones that are in use",
    function() assert.equal(0, numbers_from "use(1, 40); use(6, 2); print(missed(6, 2))") end
  )

  it("follows a size that drifts", function()
    local script = "for mib = 1, 12, 0.25 do use(mib, 2) end print(missed(12, 2))"
    assert.equal(0, numbers_from(script))
  end)

  it("gives back what was needed once, and keeps what a loop needs", function()
    local once, missed = numbers_from [[
      use(48, 2); use(1); print(ty.memory().pooled >> 20)
      for _ = 1, 3 do use(48, 2); use(20, 2); use(1) end
      print(missed(48, 2))]]
    assert.is_true(once <= 32, once)
    assert.equal(0, missed)
  end)

  it("gives back what a loop needed, once other work has gone on for long", function()
    local before, after = numbers_from [[
      for _ = 1, 3 do use(48); use(1) end
      print(ty.memory().pooled >> 20)
      for _ = 1, 400 do use(1, 4) end
      print(ty.memory().pooled >> 20)]]
    assert.is_true(before >= 48, before)
    assert.is_true(after < 8, after)
  end)
end)

describe("cached copies of weights", function()
  local WIDTH = 512 -- so that a layer's weights take 1 MiB as f32
  local feed = { x = ty.ones { 16, WIDTH } }

  -- Each layer doubles its input.
  local function model(layers, dtype)
    local weights = {}
    for i = 1, layers do
      weights[i] = ty.state((ty.ones { WIDTH, WIDTH } * 2):to(dtype))
    end
    return ty.program(function()
      local x = ty.data("x", feed.x.shape)
      for _, weight in ipairs(weights) do
        x = x:matmul(dtype == "f32" and weight or weight:to "f32" * 1.5 / 1.5) / WIDTH
      end
      return x:min()
    end)
  end

  ---The MiB that so many runs allocate.
  local function run(prog, layers, times)
    local before = ty.memory().allocated
    for _ = 1, times do
      assert.equal(2 ^ layers, prog:run(feed):item())
    end
    return (ty.memory().allocated - before) / MIB
  end

  -- Empties the cache.
  before_each(function() ty.config(ty.config { cache_bytes = 0 }) end)

  for dtype, copies in pairs { f32 = 1, i8 = 2 } do
    it(("of %s count as live, and give way to a lower bound"):format(dtype), function()
      local prog = model(4, dtype)
      run(prog, 4, 3)
      local before = live() * BYTES
      assert.equal(4 * copies, ty.memory().cached // MIB)
      local _ <close> = ty.config { cache_bytes = MIB }
      assert.is_true(ty.memory().cached <= MIB)
      assert.is_true(before - ty.memory().live >= (4 * copies - 1) * MIB)
      run(prog, 4, 3)
    end)

    it(
      ("of %s stay within the bound, and are not all made again in each run"):format(dtype),
      function()
        local _ <close> = ty.config { cache_bytes = 8 * MIB, threads = 1 }
        local prog = model(10, dtype)
        run(prog, 10, 3)
        local each = run(prog, 10, 20) / 20
        assert.near(7, ty.memory().cached / MIB, 1)
        assert.is_true(each < 3, each)
      end
    )
  end

  it("of an idle model make way for those of a busy one", function()
    local _ <close> = ty.config { cache_bytes = 4 * MIB, threads = 1 }
    local idle, busy = model(4, "f32"), model(3, "f32")
    run(idle, 4, 3)
    run(busy, 3, 40)
    assert.is_true(run(busy, 3, 10) < 0.5)
    assert.is_true(run(idle, 4, 1) > 0)
  end)
end)
