local core = require "tycho.core"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

local WORD = 0xFFFFFFFF

local function philox(a, b, c, d, key0, key1)
  for _ = 1, 10 do
    local left, right = a * 0xD2511F53, c * 0xCD9E8D57
    a, b, c, d = right >> 32 ~ b ~ key0, right & WORD, left >> 32 ~ d ~ key1, left & WORD
    key0, key1 = (key0 + 0x9E3779B9) & WORD, (key1 + 0xBB67AE85) & WORD
  end
  return a, b, c, d
end

local function words(count) return ty.randint(math.mininteger, math.maxinteger, { count }) end

local DRAWS = {
  rand = function() return ty.rand { 3, 11 } end,
  randn = function() return ty.randn({ 33 }, "f64") end,
  randint = function() return ty.randint(-50, 50, { 33 }, "i8") end,
  randperm = function() return ty.randperm(33) end,
  multinomial = function() return ty.ones({ 33 }):multinomial(20) end,
  dropout = function() return ty.ones({ 99 }):dropout() end,
}

describe("random numbers", function()
  before_each(function() ty.seed(7) end)

  it("have a case here for each op that draws", function()
    local of_state = { seed = true, get_rng_state = true, set_rng_state = true }
    for _, op in ipairs(core.op_table()) do
      if op.module and op.family == "Random numbers" then
        assert.is_truthy(DRAWS[op.name] or of_state[op.name], op.name)
      end
    end
  end)

  it("follow from Philox's words in the same way on every instruction set", function()
    local function unit(high, low) return ((high << 32 | low) >> 11) * 2.0 ^ -53 end
    local uniform, normal = {}, {}
    for i = 0, 2500 do
      local a, b, c, d = philox(i, 0, 0, 0, 7, 0)
      local radius, angle = math.sqrt(-2 * math.log(1 - unit(b, a))), 2 * math.pi * unit(d, c)
      uniform[2 * i + 1], uniform[2 * i + 2] = unit(b, a), unit(d, c)
      normal[2 * i + 1], normal[2 * i + 2] = radius * math.cos(angle), radius * math.sin(angle)
    end
    uniform[5002], normal[5002] = nil, nil
    local function first(draw, dtype)
      ty.seed(7)
      return draw({ 5001 }, dtype)
    end
    uniform = ty.tensor(uniform, "f64")
    ways.on_each_isa(function()
      for dtype, bits in pairs { f64 = 53, f32 = 24, f16 = 11, bf16 = 8 } do
        values.expect(((uniform * 2 ^ bits):floor() / 2 ^ bits):to(dtype), first(ty.rand, dtype))
        values.expect(ty.tensor(normal, "f64"):to(dtype), first(ty.randn, dtype))
      end
    end)
  end)

  it("in f32 are the rounded ones of f64, also next to a tie", function()
    local narrow = ty.randn { 3000000 }
    ty.seed(7)
    assert.is_true(narrow == ty.randn({ 3000000 }, "f64"):to "f32")
  end)

  it("are those of Philox 4x32-10", function()
    -- The known answers that its authors publish vouch for the plain Lua version.
    assert.same({ 0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8 }, { philox(0, 0, 0, 0, 0, 0) })
    assert.same(
      { 0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1 },
      { philox(0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0) }
    )
    for _, seed in ipairs { 0, 0x299F31D0A4093822 } do
      ty.seed(seed)
      for draw = 0, 2 do
        local wanted = {}
        for i = 0, 4 do
          local a, b, c, d = philox(i, 0, draw, 0, seed & WORD, seed >> 32)
          wanted[2 * i + 1] = ((b << 32 | a) >> 11) * 2.0 ^ -53
          wanted[2 * i + 2] = ((d << 32 | c) >> 11) * 2.0 ^ -53
        end
        values.expect(wanted, ty.rand({ 10 }, "f64"))
      end
    end
  end)

  for _, name in ipairs { "rand", "randn", "randint", "randperm", "multinomial", "dropout" } do
    local draw = DRAWS[name]
    it(name .. " draws afresh on each call and run, and the same in a program", function()
      local wanted = { draw(), draw(), draw(), draw() }
      for i = 2, 4 do
        assert.not_equal(wanted[i - 1]:tobytes(), wanted[i]:tobytes())
      end
      local program = ty.program(function() return draw(), draw() end)
      ty.seed(7)
      for run = 0, 1 do
        local first, second = program:run()
        values.expect(wanted[2 * run + 1], first)
        values.expect(wanted[2 * run + 2], second)
      end
    end)

    it(name .. " depends on the seed, and repeats from a saved state", function()
      local first, state = draw(), ty.get_rng_state()
      local second = draw()
      ty.seed(8)
      assert.not_equal(first:tobytes(), draw():tobytes())
      ty.set_rng_state(state)
      values.expect(second, draw())
    end)
  end

  it("are the same in a program that leaves a draw unused, or has run-time sizes", function()
    local function fn(x)
      ty.rand { 3 }
      return ty.randn { x:size(1), 2 } + ty.randperm(x:size(1)):unsqueeze(2)
    end
    local wanted = fn(ty.zeros { 5 })
    for _, way in ipairs(ways.programs) do
      ty.seed(7)
      values.expect(wanted, way.run(fn, ty.zeros { 5 }))
    end
  end)

  -- Each bound is about five standard errors.
  it("from rand have the moments of a uniform distribution, and never reach 1", function()
    for _, dtype in ipairs { "f16", "bf16", "f32", "f64" } do
      local x = ty.rand({ 100000 }, dtype):to "f64"
      assert.near(0.5, x:mean():item(), 0.007)
      assert.near(1 / 12, x:var():item(), 0.0012)
      assert.is_true(x:min():item() >= 0 and x:max():item() < 1)
    end
  end)

  it(
    "from randn have the moments of a normal distribution, and neighbours are unrelated",
    function()
      local x = ty.randn({ 100000, 2 }):to "f64"
      assert.near(0, x:mean():item(), 0.011)
      assert.near(1, (x ^ 2):mean():item(), 0.016)
      assert.near(0, (x ^ 3):mean():item(), 0.045)
      assert.near(3, (x ^ 4):mean():item(), 0.11)
      assert.near(0, x:prod(2):mean():item(), 0.016)
    end
  )

  it("from randint cover both ends evenly, also of the widest range", function()
    local counts = (ty.randint(-2, 3, { 60000 }) + 3):one_hot(6):sum(1)
    values.expect({ 1e4, 1e4, 1e4, 1e4, 1e4, 1e4 }, counts, 0.045)
    values.expect({ 4, 4 }, ty.randint(4, 4, { 2 }))
    assert.near(0.5, words(10000):lt(0):mean():item(), 0.025)
  end)

  it("from randperm put each index in each place equally often", function()
    local counts = 0
    for _ = 1, 3000 do
      counts = counts + ty.randperm(3):one_hot(3)
    end
    values.expect({ 3000, 3000, 3000 }, counts:sum(1))
    values.expect(ty.full({ 3, 3 }, 1000), counts, 0.13)
    values.expect({ 0 }, ty.randperm(1, { base = 0 }))
    values.expect({}, ty.randperm(0))
  end)

  it("from dropout keep the mean, and the gradient has the same mask", function()
    local y, slope = ways.dynamic(function(x)
      local dropped = x:dropout(0.75)
      return dropped, ty.gradients(dropped:sum(), x)
    end, ty.ones { 40000 })
    assert.is_true((y:eq(0) | y:eq(4)):all():item())
    assert.near(1, y:mean():item(), 0.045)
    values.expect(y, slope)
    values.expect({ 0, 0 }, ty.ones({ 2 }):dropout(1))
    values.expect({ 1, 1 }, ty.ones({ 2 }):dropout(0))
  end)
end)
