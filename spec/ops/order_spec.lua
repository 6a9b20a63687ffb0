-- Running sums, sorting, norms and weighted draws.
local outcome = require "spec.support.outcome"
local slopes = require "spec.support.slopes"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local gives, refuses = outcome.gives, outcome.refuses

local NAN, INF = 0 / 0, math.huge

local function f64(data) return ty.tensor(data, "f64") end

describe("cumsum", function()
  it("sums along any axis, and widens integers", function()
    local x = values.counting({ 2, 3 }, "u8") * 40
    gives({ { 40, 120, 240 }, { 160, 360, 600 } }, function(a) return a:cumsum(2) end, x)
    local wide = values.counting { 2, 130 }
    gives(ty.stack { wide[1], wide[1] + wide[2] }, function(a) return a:cumsum(1) end, wide)
  end)

  it(
    "loses nothing to the precision of f32",
    function() assert.equal(2 ^ 24 + 2, ty.tensor({ 2 ^ 24, 1, 1 }):cumsum(1)[3]:item()) end
  )
end)

describe("sorting", function()
  it("agrees with a stable sort in Lua, on each lane of a middle axis", function()
    math.randomseed(2)
    local x = values.generate({ 2, 300, 3 }, "i32", function() return math.random(-20, 20) end)
    for _, descending in ipairs { false, true } do
      local sorted, indices = x:sort(2, { descending = descending })
      local _, first = x:topk(17, 2, { largest = descending })
      values.expect(indices[{ {}, { 1, 17 }, {} }], first)
      local lane, order = x[{ 2, {}, 3 }]:totable(), ty.range(1, 300):totable()
      table.sort(order, function(i, j)
        if lane[i] == lane[j] then return i < j end
        return lane[i] > lane[j] == descending
      end)
      values.expect(order, indices[{ 2, {}, 3 }])
      values.expect(x[{ 2, {}, 3 }][ty.tensor(order)], sorted[{ 2, {}, 3 }])
    end
  end)

  it("puts NaN above infinity, and holds the zeros equal, in each float dtype", function()
    for _, dtype in ipairs { "f16", "bf16", "f32", "f64" } do
      local x = ty.tensor({ NAN, 0.0, INF, -0.0, -INF, -1, -2 }, dtype)
      gives({ 5, 7, 6, 2, 4, 3, 1 }, ty.argsort, x)
      gives(ty.tensor({ NAN, INF }, dtype), function(a) return (a:topk(2)) end, x)
    end
  end)

  it("tells large integers apart, and takes bool and a base", function()
    gives(
      { 3, 2, 1 },
      ty.argsort,
      ty.tensor { math.maxinteger, math.maxinteger - 1, math.mininteger }
    )
    gives(
      { 1, 0 },
      function(x) return select(2, x:sort { base = 0 }) end,
      ty.tensor { true, false }
    )
  end)

  it("refuses a k that the axis cannot give", function()
    local function four(x) return x:topk(4) end
    refuses("k is 4, but axis 1 of f32[3] has only 3", four, ty.ones { 3 })
    assert.fails_with({ kind = "InvalidArgument" }, ways.dynamic, four, ty.ones { 3 })
    refuses("k must not be negative", function(x) return x:topk(-1) end, ty.ones { 3 })
  end)

  it("passes over an empty tensor of any length at once", function()
    local x = ty.zeros { 1 << 40, 0 }
    assert.has_shape(x.shape, x:sort(1))
    assert.has_shape(x.shape, x:cumsum(2))
    assert.has_shape({ 0, 2 }, x:nonzero())
  end)
end)

describe("nonzero", function()
  it("gives as many rows as the data asks for, on each run", function()
    local function doubled(x) return x:nonzero() * 2 end
    local run = ways.compile(doubled, { ty.zeros { 2, 2 } })
    assert.same({ { 2, 4 }, { 4, 2 } }, run(ty.tensor { { 0, NAN }, { 3, -0.0 } }):totable())
    assert.has_shape({ 0, 2 }, run(ty.zeros { 2, 2 }))
    assert.same({ { 1 } }, ty.tensor({ 0, 7 }):nonzero({ base = 0 }):totable())
    assert.has_shape({ 1, 0 }, ty.tensor(1):nonzero())
  end)
end)

describe("norm", function()
  local NORMS = {
    [0] = 2,
    [1] = 7,
    [2] = 5,
    [3] = 91 ^ (1 / 3),
    [0.5] = (3 ^ 0.5 + 2) ^ 2,
    [INF] = 4,
    [-INF] = 0,
    [-1] = 0,
  }

  it("takes any p", function()
    for p, wanted in pairs(NORMS) do
      local function norm(x) return x:norm { p = p, axes = 2, keepdims = true } end
      gives(f64 { { wanted } }, norm, f64 { { 3, 0, -4 } })
      slopes(norm, f64 { { 0.3, 1.1, -0.7 } })
    end
  end)

  it("has a gradient of 0 at 0, and passes NaN", function()
    for p in pairs(NORMS) do
      local function gradient(x) return ty.gradients(x:norm { p = p }, x) end
      values.expect({ 0, 0 }, ways.program(gradient, ty.zeros { 2 }))
    end
    values.expect({ NAN }, ty.tensor({ NAN, 1 }):norm())
  end)
end)

describe("logsumexp", function()
  it("is right for huge, infinite and empty rows", function()
    local function rows(x) return x:logsumexp(2) end
    local x = f64 { { 1000, 1000 }, { -INF, -INF }, { INF, 1 }, { NAN, 1 } }
    gives(f64 { 1000 + math.log(2), -INF, INF, NAN }, rows, x)
    gives({ -INF, -INF }, rows, ty.zeros { 2, 0 })
  end)
end)

describe("multinomial", function()
  local WEIGHTS = ty.tensor { 1, 0, 2, 5, 2 }

  local function expect_shares(wanted, draws) values.expect(wanted, draws:one_hot(5):mean(1), 0.015) end

  it("draws in proportion to the weights", function()
    ty.seed(1)
    expect_shares({ 0.1, 0, 0.2, 0.5, 0.2 }, WEIGHTS:multinomial(20000, { replacement = true }))
  end)

  it("draws from what is left, without replacement", function()
    ty.seed(1)
    local draws = WEIGHTS:expand({ 20000, 5 }):multinomial(4)
    assert.is_true(draws:sort():eq(ty.tensor { 1, 3, 4, 5 }):all():item())
    local first, second = { 0.1, 0, 0.2, 0.5, 0.2 }, { 0, 0, 0, 0, 0 }
    for i, p in ipairs(first) do
      for k, q in ipairs(first) do
        if i ~= k then second[k] = second[k] + p * q / (1 - p) end
      end
    end
    expect_shares(second, draws[{ {}, 2 }])
  end)

  it("draws the same from a seed in each way, and afresh on each run", function()
    local function draw(weights) return weights:multinomial(30, { replacement = true }) end
    ty.seed(5)
    local first, second = draw(WEIGHTS), draw(WEIGHTS)
    assert.is_false(first == second)
    local run = ways.compile(draw, { WEIGHTS }, true)
    ty.seed(5)
    values.expect(first, run(WEIGHTS))
    values.expect(second, run(WEIGHTS))
    assert.same({ 0 }, ty.ones({ 1 }):multinomial(1, { base = 0 }):totable())
  end)

  it("refuses weights that are no distribution", function()
    local function two(weights) return weights:multinomial(2) end
    refuses("the one at [2] is -1", two, ty.tensor { 1, -1, 1 })
    refuses("must be finite", two, ty.tensor { 1, NAN, 1 })
    refuses("row 2 has no positive weight", two, ty.tensor { { 1, 1 }, { 0, 0 } })
    refuses("no positive weight", two, ty.zeros { 0 })
    refuses("positive weights for only 1", two, ty.tensor { 0, 1 })
    refuses("overflows", two, f64 { 1e308, 1e308 })
  end)
end)
