-- Results that fit in their dtype although a step of the plain formula does not, and long sums.
local places = require "spec.support.everywhere"
local ty = require "tycho"
local values = require "spec.support.values"
require "tycho.busted"

local NAN, INF = 0 / 0, math.huge
local SIZES = { f32 = { 1e-36, 1e-25, 1e19, 1e30, 5e37 }, f64 = { 1e-300, 1e-170, 1e170, 3e307 } }

local function at_each_size(fn)
  for dtype, sizes in pairs(SIZES) do
    for _, size in ipairs(sizes) do
      fn(size, function(list) return ty.tensor(list, dtype) * size end)
    end
  end
end

for _, place in ipairs(places) do
  local gives, has_gradient = place.gives, place.has_gradient

  describe("the spread " .. place.name, function()
    it("of equal elements is exactly 0", function()
      for _, x in ipairs {
        ty.full({ 1, 3 }, 1.7e9),
        ty.full({ 1, 3 }, -3e38),
        ty.full({ 1, 70001 }, 0.1),
        ty.full({ 1, 7 }, 0.1, "f64"),
      } do
        gives({ 0 }, ty.var, x)
        gives({ 0 }, ty.std, x)
        gives({ 0 }, function(t) return t:layer_norm():abs():max() end, x)
        gives({ 0 }, function(t) return t:transpose():batch_norm():abs():max() end, x)
        has_gradient(x:zeros_like(), ty.std, x)
      end
    end)

    it("of integers counts differences that f32 would lose", function()
      for _, first in ipairs { 1700000001, -(1 << 62), math.maxinteger - 2 } do
        local x = ty.tensor { first, first + 1, first + 2 }
        gives({ 1 }, ty.var, x)
        gives({ 1 }, ty.std, x)
        gives({ -1.5 ^ 0.5, 0, 1.5 ^ 0.5 }, function(t) return t:layer_norm { eps = 0 } end, x)
      end
      gives({ 2 ^ 127 }, ty.var, ty.tensor { math.mininteger, math.maxinteger })
      gives({ 0.5 }, ty.mean, ty.tensor { (1 << 40) + 1, -(1 << 40) })
      gives({ 0.5 }, ty.var, ty.tensor { true, false })
    end)

    it("of neighbouring floats is not lost in the rounding of their mean", function()
      local x = ty.tensor { 2 ^ 30, 2 ^ 30, 2 ^ 30, 2 ^ 30 + 128 }
      gives({ 64 }, ty.std, x)
      gives({ -3 ^ -0.5, -3 ^ -0.5, -3 ^ -0.5, 3 ^ 0.5 }, ty.layer_norm, x)
    end)

    it("is right for large and small elements, with its gradient", function()
      at_each_size(function(size, scaled)
        gives({ 2 * size }, ty.std, scaled { -1, 1, 3 })
        has_gradient({ -0.5 ^ 0.5, 0.5 ^ 0.5 }, ty.std, scaled { -1, 3 })
      end)
      local x = ty.tensor({ -1e19, 1e19 }):expand { 50, 2 }
      gives({ 1e38 }, function(t) return t:var { correction = 0 } end, x)
    end)

    it("of nothing is NaN, and an infinity or a NaN passes through", function()
      gives({ NAN }, ty.var, ty.zeros { 0 })
      gives({ NAN }, ty.std, ty.tensor { 1, INF })
      gives({ NAN }, ty.std, ty.tensor { 1, NAN })
    end)
  end)

  describe("a mean " .. place.name, function()
    it("is right where the sum overflows, with its gradient", function()
      local x = ty.tensor { { 3e38, 2e38 }, { 1e-37, 3e-37 }, { INF, 1 }, { INF, -INF } }
      gives({ 2.5e38, 2e-37, INF, NAN }, function(t) return t:mean(2) end, x)
      has_gradient({ 0.5, 0.5 }, ty.mean, x[1])
    end)
  end)

  describe("a norm " .. place.name, function()
    it("is right for large and small elements, with its gradient", function()
      at_each_size(function(size, scaled)
        for _, p in ipairs { 2, 3, 10, -2 } do
          local unit = (3 ^ p + 4 ^ p) ^ (1 / p)
          local function norm(x) return x:norm { p = p } end
          gives({ unit * size }, norm, scaled { 3, -4 })
          has_gradient({ (3 / unit) ^ (p - 1), -(4 / unit) ^ (p - 1) }, norm, scaled { 3, -4 })
        end
      end)
      gives({ 2 ^ 0.001 * 7 }, function(x) return x:norm { p = 1000 } end, ty.tensor { 7.0, 7 })
    end)

    it("takes each row at its own size", function()
      local x = ty.tensor { { 3e30, 4e30 }, { 3e-30, 4e-30 }, { 0, 0 }, { INF, 1 }, { NAN, 1 } }
      gives({ 5e30, 5e-30, 0, INF, NAN }, function(t) return t:norm { axes = 2 } end, x)
      gives({ 0 }, ty.norm, ty.zeros { 0 })
      has_gradient({ 0, 0 }, ty.norm, ty.zeros { 2 })
    end)
  end)

  describe("a normalisation " .. place.name, function()
    local exact = { eps = 0 }
    for name, normalise in pairs {
      layer_norm = function(x) return x:layer_norm(exact) end,
      rms_norm = function(x) return x:rms_norm(exact) end,
      batch_norm = function(x) return x:reshape({ 4, 1 }):batch_norm(exact):flatten() end,
    } do
      it("by " .. name .. " does not depend on the size of the elements", function()
        local root = 5 ^ 0.5
        local first = name == "rms_norm" and { 11, -3, 3, 9 } or { 6, -8, -2, 4 }
        at_each_size(function(size, scaled)
          local x = scaled { -3, -1, 1, 3 }
          gives({ -3 / root, -1 / root, 1 / root, 3 / root }, normalise, x)
          if size > 1e37 and size < 1e38 or size > 1e307 then return end -- it is subnormal
          local wanted = ty.tensor(first, "f64") / (20 * root * size)
          has_gradient(wanted, function(t) return normalise(t)[1] end, x)
        end)
      end)
    end
  end)

  describe("a gradient " .. place.name, function()
    it("of logsumexp is 0 for a row of all -inf", function()
      local x = ty.tensor { { -INF, -INF }, { 3, -INF } }
      gives({ -INF, 3 }, function(t) return t:logsumexp(2) end, x)
      has_gradient({ 0, 0, 1, 0 }, function(t) return t:logsumexp(2):logsumexp() end, x)
    end)

    it("of atan2 is 0 at the origin and at infinity, and right far from 1", function()
      local y, x = ty.tensor { 0, 3e30, 3e-30, 1, INF }, ty.tensor { 0, 4e30, 4e-30, INF, 1 }
      has_gradient({ 0, 1.6e-31, 1.6e29, 0, 0 }, ty.atan2, y, x)
      has_gradient({ 0, -1.2e-31, -1.2e29, 0, 0 }, function(b, a) return a:atan2(b) end, x, y)
    end)

    it(
      "of expm1 is not lost far below 0",
      function() has_gradient({ math.exp(-30) }, ty.expm1, ty.tensor { -30.0 }) end
    )

    it("of gelu by tanh is 0 or 1 far from the origin", function()
      local function gelu(x) return x:gelu { approximate = "tanh" } end
      gives({ 0, 1e30 }, gelu, ty.tensor { -1e30, 1e30 })
      gives({ 0, 1e30 }, ty.gelu, ty.tensor { -1e30, 1e30 })
      has_gradient({ 0, 1 }, gelu, ty.tensor { -1e30, 1e30 })
    end)

    it(
      "of prod is 0 beside a zero, even if the other factors overflow",
      function() has_gradient({ INF, 0, 0 }, ty.prod, ty.tensor { 0, 1e30, 1e30 }) end
    )

    it("of a norm with a negative p is 0 if an element is", function()
      has_gradient({ 0, 0 }, function(x) return x:norm { p = -2 } end, ty.tensor { 0, 1e-30 })
    end)

    it(
      "of huber_loss is its slope at an infinite error",
      function()
        has_gradient({ 0.5, -0.5 }, ty.nn.huber_loss, ty.tensor { INF, -INF }, ty.zeros { 2 })
      end
    )
  end)

  describe("a long sum by index " .. place.name, function()
    local N = 100000
    local tenths, ones = ty.full({ N, 2 }, 0.1), ty.ones({ N }, "i64")

    it("is as precise as sum", function()
      local function added(x, at, terms) return x:index_add(1, at, terms) end
      gives({ N / 10, 0 }, added, ty.zeros { 2 }, ones, tenths[{ {}, 1 }])
      gives({ N / 10, N / 10, 0, 0 }, added, ty.zeros { 2, 2 }, ones, tenths)
      local function scattered(x, at, terms) return x:scatter_add(1, at, terms) end
      gives({ N / 10, N / 10 }, scattered, ty.zeros { 1, 2 }, ty.ones({ N, 2 }, "i64"), tenths)
      has_gradient({ N / 10, 0 }, function(x, at) return x[at] * 0.1 end, ty.zeros { 2 }, ones)
    end)

    it("counts on where adding 1 changes nothing, and keeps an infinity", function()
      local function added(x, at) return x:index_add(1, at, at:to "f32") end
      gives({ 2 ^ 24 + N }, added, ty.tensor { 2 ^ 24 }, ones)
      gives({ INF }, added, ty.tensor { INF }, ones)
    end)

    it("is precise in a large window of avg_pool2d", function()
      gives({ 0.1 }, function(x) return x:avg_pool2d(400) end, ty.full({ 1, 400, 400 }, 0.1))
    end)
  end)
end

describe("a long sum", function()
  local N = 100000
  local ones = ty.ones({ N }, "i64")

  it("is precise in the rows of a variable that a program updates in place", function()
    local total = ty.state(ty.zeros { 3, 2 })
    ty.jit(function(at) total:assign(total:index_add(1, at, ty.full({ N, 2 }, 0.1))) end)(ones)
    values.expect({ N / 10, N / 10, 0, 0, 0, 0 }, total + 0, 1e-6)
  end)

  it("is precise in the products and the repeats of a sparse value", function()
    local row = ty.sparse.coo(ty.stack { ones, ones }, ty.full({ N }, 0.1), { 1, 1 })
    values.expect({ N / 10 }, row:to_dense(), 1e-6)
    for _, width in ipairs { 1, 3, 200 } do
      values.expect(ty.full({ 1, width }, N / 10), row:matmul(ty.ones { 1, width }), 2e-6)
    end
  end)

  it("is precise in a product with a vector", function()
    local LONG = 2000001
    for _, width in ipairs { 1, 3 } do
      local x, wanted = ty.full({ LONG, width }, 0.1), ty.full({ width }, LONG / 10)
      values.expect(wanted, ty.ones({ LONG }):matmul(x), 5e-5)
      values.expect(wanted, ty.full({ width, LONG }, 0.1):matmul(ty.ones { LONG }), 5e-5)
    end
  end)

  it("keeps its terms apart in a deep and wide product", function()
    local a, b = ty.randint(-2, 2, { 2, 40000 }), ty.randint(-2, 2, { 40000, 300 })
    local wanted = a:matmul(b):to "f32"
    assert.equal(wanted, a:to("f32"):matmul(b:to "f32"))
    assert.equal(wanted:transpose(), b:to("f32"):transpose():matmul(a:to("f32"):transpose()))
  end)

  it(
    "is precise in a cumsum of f64",
    function() values.expect({ 1e5 }, ty.full({ 1000000 }, 0.1, "f64"):cumsum(1)[-1], 1e-13) end
  )
end)
