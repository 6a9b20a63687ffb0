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

  -- The same functions of f64 come from SLEEF.
  local ranges = { expm1 = 88, sinh = 89, cosh = 89, sin = 1e30, cos = 1e30, tan = 1e30 }
  ranges.asin, ranges.acos, ranges.atan, ranges.log, ranges.log1p = 1, 1, 3e38, 3e38, 3e38
  for name, limit in pairs(ranges) do
    it(name .. " is within 1 ulp", function()
      local x = ty.concat { floats_up_to(limit), ty.linspace(-0.999, math.min(limit, 9), 100001) }
      x = x[ty[name](x:to "f64"):isfinite()]
      local exact = ty[name](x:to "f64")
      ways.on_each_isa(function(isa)
        local worst = worst_ulps(ty[name](x), exact)
        assert.is_true(worst <= 1, ("%s: %.2f ulp"):format(isa, worst))
      end)
    end)
  end

  it("pow and atan2 are within 1 ulp", function()
    ty.seed(2)
    local a, b = (ty.randn { 100000 } * 4):exp(), ty.randn { 100000 }
    local near_1, large = 1 + b / 1000, b * 3000
    ways.on_each_isa(function()
      for _, case in ipairs { { ty.pow, a, b }, { ty.pow, near_1, large }, { ty.atan2, b, a - 1 } } do
        local fn, x, y = table.unpack(case)
        assert.is_true(worst_ulps(fn(x, y), fn(x:to "f64", y:to "f64")) <= 1)
      end
      for _, power in ipairs { 0.5, -0.5, -1 } do
        assert.is_true(worst_ulps(a ^ power, (a:to("f64"):log() * power):exp()) <= 1)
      end
    end)
  end)

  it("exp goes through the subnormals to 0", function()
    local x = ty.linspace(-110, -85, 5001)
    ways.on_each_isa(function() assert.is_true(worst_ulps(x:exp(), x:to("f64"):exp()) <= 2) end)
  end)
end)

describe("in f64", function()
  local function worst_error(got, wanted) return ((got - wanted) / wanted):abs():max():item() end
  local function of_lua(x, fn)
    return values.generate(x.shape, "f64", function(i) return fn(x[i]:item()) end)
  end

  -- All its terms are positive, so it loses little.
  local function erf_by_series(x)
    local term, sum = x, x
    for n = 1, 200 do
      term = term * 2 * x * x / (2 * n + 1)
      sum = sum + term
    end
    return 2 / math.sqrt(math.pi) * math.exp(-x * x) * sum
  end

  it("exp, tanh and erf agree with Lua's arithmetic", function()
    local wide, x = ty.linspace(-708, 709, 4000, "f64"), ty.linspace(-6.5, 6.5, 2000, "f64")
    local exp, erf = of_lua(wide, math.exp), of_lua(x, erf_by_series)
    ways.on_each_isa(function()
      assert.is_true(worst_error(wide:exp(), exp) <= 2 ^ -52)
      assert.is_true(worst_error(x:tanh(), x:sinh() / x:cosh()) <= 2 ^ -50)
      assert.is_true(worst_error(x:erf(), erf) <= 2 ^ -46)
      values.expect({ 2 ^ -1074, 0 }, ty.tensor({ -745, -746 }, "f64"):exp())
    end)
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

  local ODD =
    { 0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 2 ^ -140, 2 ^ 100, -2 ^ 100, INF, -INF, NAN }

  -- Zeros count as their inverses, which shows their signs.
  local function check_pairs(fn, of_lua, numbers, tolerance)
    local function signed(x) return ty.where(x:eq(0), 1 / x, x) end
    for _, dtype in ipairs { "f32", "f64" } do
      local x, count = ty.tensor(numbers, dtype), #numbers
      local wanted = values.generate(
        { count, count },
        dtype,
        function(i) return of_lua(x[(i - 1) // count + 1]:item(), x[(i - 1) % count + 1]:item()) end
      )
      ways.on_each_isa(
        function(isa)
          values.expect(signed(wanted), signed(fn(x:unsqueeze(2), x)), tolerance, dtype .. isa)
        end
      )
    end
  end

  it("treat zeros, infinities and negative bases as Lua does", function()
    check_pairs(ty.pow, function(a, b) return a ^ b end, ODD, 2e-7)
    check_pairs(ty.atan2, math.atan, ODD, 2e-7)
    values.expect({ INF, INF, NAN }, 1 / ty.tensor { -0.0, 0, -4 } ^ 0.5)
    values.expect({ INF, 3 }, ty.tensor { -INF, 9 } ^ 0.5)
    for _, name in ipairs { "sin", "tan", "asin", "atan", "sinh", "expm1", "log1p" } do
      values.expect({ -INF, INF, NAN }, 1 / ty[name](ty.tensor { -0.0, 0, NAN }), 0, name)
    end
    check("log1p", { -2, -1, INF }, { NAN, -INF, INF })
    check("expm1", { -INF, INF }, { -1, INF })
    check("asin", { -2, INF }, { NAN, NAN })
    check("acos", { 1, 2 }, { 0, NAN })
    check("cos", { 0, INF }, { 1, NAN })
  end)

  it("give the exact remainder, however large the quotient", function()
    local numbers = { 0.1, 0.3, -0.7, 1e-3, 12345.678, -1e7, 3e9, 1e17, table.unpack(ODD) }
    check_pairs(ty.mod, function(a, b) return a % b end, numbers, 0)
  end)

  it("have the same bits in generated code", function()
    local _ <close> = ty.config { native = "wait" }
    local function all(x, y)
      local angles = x:sin() + x:cos() * x:tan() + y:asin() - y:acos() + x:atan() + x:atan2(y)
      local powers = y:log() + y:log1p() + x:expm1() - x:sinh() * x:cosh() + y ^ x + x % y
      return ((angles:to "f16" * 3):to "f32" + powers):to "bf16" + x:softplus():to "bf16"
    end
    local x, y = ty.linspace(-5, 5, 77), ty.linspace(0.01, 1, 77)
    ways.on_each_isa(function() values.expect(all(x, y), ways.program(all, x, y)) end)
  end)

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
