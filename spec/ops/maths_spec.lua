-- The precision of the vector functions, and of the 16-bit floats.
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

local NAN, INF = 0 / 0, math.huge

-- Floats that are evenly spaced in their bits, so that every binade is sampled.
local function floats_up_to(limit)
  local last = string.unpack("i4", string.pack("f", limit))
  local bits = ty.range(0, last, 4099, "i32")
  local positive = ty.frombytes(bits:tobytes(), bits.shape, "f32")
  return ty.concat { positive, -positive, ty.linspace(-limit, limit, 200001) }
end

local function worst_ulps(got, exact)
  local exponent = (exact:abs():log() / math.log(2)):floor():maximum(-126)
  return ((got:to "f64" - exact):abs() / 2 ^ (exponent - 23)):max():item()
end

describe("in f32", function()
  local bounds = { { "exp", 88.7, 2, 2 }, { "tanh", 10, 6, 8 }, { "erf", 5, 6, 8 } }
  for _, bound in ipairs(bounds) do
    local name, limit, ulps, plain_ulps = table.unpack(bound)
    it(("%s is within %d ulp, and %d in plain C"):format(name, ulps, plain_ulps), function()
      local x = floats_up_to(limit)
      local exact = ty[name](x:to "f64")
      ways.on_each_isa(function(isa)
        local worst = worst_ulps(ty[name](x), exact)
        assert.is_true(
          worst <= (isa == "plain" and plain_ulps or ulps),
          ("%s: %.2f ulp"):format(isa, worst)
        )
      end)
    end)
  end

  it("exp goes through the subnormals to 0", function()
    local x = ty.linspace(-110, -85, 5001)
    ways.on_each_isa(function() assert.is_true(worst_ulps(x:exp(), x:to("f64"):exp()) <= 2) end)
  end)
end)

describe("the vector functions", function()
  local function check(name, inputs, wanted)
    ways.on_each_isa(function(isa)
      for _, dtype in ipairs { "f32", "f64" } do
        values.expect(wanted, ty[name](ty.tensor(inputs, dtype)), 0, name .. dtype .. isa)
      end
    end)
  end

  it("reach their limits exactly, and pass NaN on", function()
    local ends = { -INF, -1e30, 0, 1e30, INF, NAN }
    check("exp", ends, { 0, 0, 1, INF, INF, NAN })
    check("tanh", ends, { -1, -1, 0, 1, 1, NAN })
    check("erf", ends, { -1, -1, 0, 1, 1, NAN })
    check("sigmoid", ends, { 0, 0, 0.5, 1, 1, NAN })
    check("sign", ends, { -1, -1, 0, 1, 1, NAN })
    check("softplus", { -INF, 1000, INF, NAN }, { 0, 1000, INF, NAN })
    check("log", { -1, 0, 1, INF }, { NAN, -INF, 0, INF })
  end)

  it(
    "round halves to even",
    function()
      check("round", { -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 2 ^ 40 }, { -2, -2, 0, 0, 2, 2, 2 ^ 40 })
    end
  )

  it("are finite for as long as the result is", function()
    local cases = { f32 = { 89.25, 2 ^ 127.9, 3e-7 }, f64 = { 710.25, 2 ^ 1023.9, 1e-15 } }
    ways.on_each_isa(function()
      for dtype, case in pairs(cases) do
        local large, huge, tolerance = table.unpack(case)
        local x = ty.tensor({ large, -large, 800 }, dtype)
        local half = math.exp(large / 2) / 2 * math.exp(large / 2)
        values.expect({ half, -half, INF }, x:sinh(), tolerance)
        values.expect({ half, half, INF }, x:cosh(), tolerance)
        values.expect({ math.log(huge), INF }, ty.tensor({ huge, INF }, dtype):log1p(), tolerance)
      end
    end)
  end)

  it("give an element the same bits wherever it lies", function()
    ty.seed(1)
    local x = ty.randn { 40 }
    ways.on_each_isa(function()
      for _, name in ipairs { "exp", "tanh", "erf", "sigmoid", "sin", "softplus" } do
        local all = ty[name](x)
        for first = 2, 40 do
          values.expect(all[{ { first, 40 } }], ty[name](x[{ { first, 40 } }]), 0, name)
        end
      end
    end)
  end)
end)

for _, format in ipairs { { "f16", 10, 15 }, { "bf16", 7, 127 } } do
  local dtype, digits, bias = table.unpack(format)
  local infinity = (2 * bias + 1) << digits

  local function decode(bits)
    local exponent, fraction = bits >> digits, bits & ((1 << digits) - 1)
    if exponent == 0 then return fraction * 2.0 ^ (1 - bias - digits) end
    return (fraction + (1 << digits)) * 2.0 ^ (exponent - bias - digits)
  end

  local function from_bits(count, pattern)
    local bytes = {}
    for i = 1, count do
      bytes[i] = string.pack("I2", pattern(i - 1))
    end
    return ty.frombytes(table.concat(bytes), { count }, dtype)
  end

  describe(dtype, function()
    it("widens every number exactly, and narrows it back", function()
      local halves = from_bits(infinity, function(bits) return bits end)
      local negatives = from_bits(infinity, function(bits) return bits | 0x8000 end)
      local exact = values.generate({ infinity }, "f64", function(i) return decode(i - 1) end)
      ways.on_each_isa(function()
        for _, wide in ipairs { "f32", "f64" } do
          values.expect(exact:to(wide), halves:to(wide))
          values.expect(-exact:to(wide), negatives:to(wide))
          values.expect(halves, exact:to(wide):to(dtype))
          values.expect(negatives, (-exact):to(wide):to(dtype))
        end
      end)
    end)

    it("rounds to the nearest, halves to even, and past the largest to infinity", function()
      local rules = {
        [0.49] = function(bits) return bits end,
        [0.5] = function(bits) return bits + bits % 2 end,
        [0.51] = function(bits) return bits + 1 end,
      }
      for part, rule in pairs(rules) do
        local function between(i) return decode(i - 1) * (1 - part) + decode(i) * part end
        local x, wanted = values.generate({ infinity }, "f32", between), from_bits(infinity, rule)
        ways.on_each_isa(function() values.expect(wanted, x:to(dtype)) end)
      end
    end)

    it("keeps NaN and the infinities, and converts to and from integers", function()
      values.expect({ NAN, INF, -INF }, ty.tensor({ NAN, INF, -INF }):to(dtype):to "f64")
      local low_nan = ty.frombytes(string.pack("I4", 0x7F800001), { 1 }, "f32")
      values.expect({ NAN }, low_nan:to(dtype))
      values.expect({ -3, 0, 96 }, ty.tensor({ -3.5, 0.25, 96 }, dtype):to "i32")
      values.expect({ true, false, false }, ty.tensor({ 0.25, 0, -0.0 }, dtype):to "bool")
      values.expect({ -3, 96 }, ty.tensor({ -3, 96 }, "i8"):to(dtype))
    end)

    it("sums in f32", function()
      values.expect(ty.tensor(4096, dtype), ty.ones({ 4096 }, dtype):sum())
      values.expect(ty.tensor(256, dtype), ty.full({ 4096 }, 256, dtype):mean())
    end)

    it("equals the Lua number that it was made from", function()
      local x = ty.tensor({ 0.1, 0.3 }, dtype)
      for _, way in ipairs(ways.all) do
        values.expect({ true, false }, way.run(function(t) return t:eq(0.1) end, x))
        values.expect({ true, true }, way.run(function(t) return t:le(0.3) & t:ge(0.1) end, x))
        values.expect({ false, true }, way.run(function(t) return ty.lt(0.1, t) end, x))
      end
    end)

    it("has gradients of its own dtype", function()
      local function slope(x) return ty.gradients((x * x:sum(1)):sum() + x[1][2], x) end
      local x = ty.tensor({ { 1, 2 }, { 3, 4 } }, dtype)
      for _, way in ipairs(ways.programs) do
        values.expect(ty.tensor({ { 8, 13 }, { 8, 12 } }, dtype), way.run(slope, x))
      end
    end)
  end)
end
