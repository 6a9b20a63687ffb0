-- Values at the edges: precision, zeros, infinities, NaN and empty tensors.
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local NAN, INF = 0 / 0, math.huge

local function f64(data) return ty.tensor(data, "f64") end

local function in_each_way(wanted, fn, ...)
  for _, way in ipairs(ways.all) do
    values.expect(wanted, way.run(fn, ...), 0, way.name)
  end
end

local function has_gradient(wanted, fn, x)
  for _, way in ipairs(ways.programs) do
    local got = way.run(function(input) return ty.gradients(fn(input):sum(), input) end, x)
    values.expect(wanted, got, 1e-12, way.name)
  end
end

describe("a Lua number", function()
  it("keeps all its digits beside an f64 tensor", function()
    in_each_way({ 3 * 0.1 }, function(x) return x * 0.1 end, f64 { 3 })
    in_each_way({ (3 * 0.1 + 0.7) / 0.3 }, function(x) return (x * 0.1 + 0.7) / 0.3 end, f64 { 3 })
    for _, way in ipairs(ways.all) do
      values.expect({ 3 ^ 0.1 }, way.run(function(x) return x ^ 0.1 end, f64 { 3 }), 2e-16)
    end
  end)

  it("keeps all its digits beside an i64 tensor", function()
    local big = (1 << 53) + 1
    in_each_way({ big + 1 }, function(x) return x + big end, ty.tensor { 1 })
    in_each_way({ false }, function(x) return x:eq(big) end, ty.tensor { big - 1 })
    in_each_way({ true }, function(x) return x:gt(2.0 ^ 24) end, ty.tensor { (1 << 24) + 1 })
  end)
end)

describe("a reduction", function()
  it("of 2^25 ones in f32 is exact along any axis #slow", function()
    local count = 1 << 25
    values.expect({ count }, ty.ones({ count }):sum())
    collectgarbage()
    values.expect({ count, count }, ty.ones({ count, 2 }):sum(1))
    collectgarbage()
  end)

  it("agrees with plain Lua over each set of axes, across the edges of chunks", function()
    math.randomseed(1)
    local function choose() return math.random(-999, 999) end
    local folds = { sum = function(a, b) return a + b end, max = math.max, min = math.min }
    for _, shape in ipairs { { 3, 130, 5 }, { 2, 1, 4100 }, { 129, 2, 17 } } do
      local x = values.generate(shape, "i64", choose)
      local elements, strides = values.flat(x), { shape[2] * shape[3], shape[3], 1 }
      for _, axes in ipairs { { 1 }, { 2 }, { 3 }, { 1, 2 }, { 1, 3 }, { 2, 3 }, { 1, 2, 3 } } do
        for name, fold in pairs(folds) do
          local wanted, slots = {}, {}
          for i, element in ipairs(elements) do
            local key = i - 1
            for _, axis in ipairs(axes) do
              key = key - (i - 1) // strides[axis] % shape[axis] * strides[axis]
            end
            local slot = slots[key] or #wanted + 1
            slots[key], wanted[slot] = slot, wanted[slot] and fold(wanted[slot], element) or element
          end
          ways.on_each_isa(function(isa)
            for _, dtype in ipairs { "f32", "f64", "i32" } do
              values.expect(wanted, ty[name](x:to(dtype), axes), 0, name .. dtype .. isa)
            end
          end)
        end
      end
    end
  end)

  it("finds the variance of numbers far from 0", function()
    in_each_way({ 1 }, ty.var, ty.tensor { 1e4 + 1, 1e4 + 2, 1e4 + 3 })
    in_each_way({ 1 }, function(x) return x:var { correction = 0 } end, ty.tensor { 1, 3 })
    in_each_way({ NAN }, ty.var, ty.tensor { 1.0 })
    in_each_way({ NAN }, ty.std, ty.tensor { 1.0, NAN })
  end)

  it("of u8 or bool sums in i64", function()
    in_each_way(ty.tensor(510), ty.sum, ty.tensor({ 255, 255 }, "u8"))
    in_each_way(ty.tensor(300), ty.sum, ty.ones({ 300 }, "bool"))
  end)

  it("to a position gives the first of equals, and the first NaN", function()
    in_each_way({ 2 }, ty.argmax, ty.tensor { 1, 5, 5 })
    in_each_way({ 2 }, ty.argmin, ty.tensor { 1, NAN, -INF, NAN })
    local options = { keepdims = true, base = 0 }
    local x = ty.tensor { { 1, 2 }, { 9, 3 } }
    in_each_way(ty.tensor { { 2 } }, function(t) return t:argmax(options) end, x)
  end)
end)

describe("a gradient", function()
  it("at 0 is 0 for abs, relu and x ^ 0", function()
    has_gradient({ 0 }, ty.abs, f64 { 0 })
    has_gradient({ 0 }, ty.relu, f64 { 0 })
    has_gradient({ 0, 0 }, function(x) return x ^ 0 end, f64 { 0, 2 })
    has_gradient({ 0, 0 }, function(x) return x ^ x:zeros_like() end, f64 { 0, 2 })
    has_gradient({ 0 }, function(x) return 0 ^ x end, f64 { 2 })
  end)

  it("of std is 0 where all elements are equal", function()
    local root = math.sqrt(0.5)
    has_gradient({ 0, 0, -root, root }, function(x) return x:std(2) end, f64 { { 3, 3 }, { 1, 2 } })
  end)

  it("of a whole power of a negative number is finite", function()
    has_gradient({ -6 }, function(x) return x ^ 2 end, f64 { -3 })
    has_gradient({ -108 }, function(x) return x ^ 4 end, f64 { -3 })
  end)

  it("of prod is right with one and two zeros", function()
    local x = f64 { { 2, 3, 4 }, { 2, 0, 4 }, { 0, 0, 4 } }
    has_gradient({ 12, 8, 6, 0, 8, 0, 0, 0, 0 }, function(t) return t:prod(2) end, x)
  end)

  it("adds up over repeated indices", function()
    local indices = ty.tensor { 1, 3, 1, 1 }
    has_gradient({ 3, 0, 1 }, function(x) return x[indices] end, f64 { 1, 2, 3 })
    has_gradient({ 3, 0, 1 }, function(x) return x:gather(1, indices) end, f64 { 1, 2, 3 })
  end)

  it("is shared among equal extremes", function()
    has_gradient({ 0.5, 0, 0.5 }, ty.max, f64 { 2, 1, 2 })
    has_gradient({ 0, 0.5, 1 }, function(x) return x:maximum(2) end, f64 { 1, 2, 3 })
  end)

  it("of a saturated activation is finite", function()
    local function approximate(x) return x:gelu { approximate = "tanh" } end
    for _, dtype in ipairs { "f32", "f64" } do
      local x = ty.tensor({ -1000, 1000 }, dtype)
      has_gradient({ 0, 0 }, ty.sigmoid, x)
      has_gradient({ 0, 0 }, ty.tanh, x)
      for _, fn in ipairs { ty.softplus, ty.gelu, approximate, ty.silu } do
        in_each_way({ 0, 1000 }, fn, x)
        has_gradient({ 0, 1 }, fn, x)
      end
    end
  end)

  it("of three products is right to second order", function()
    local function fn(x, w)
      local y = x * w * w * w
      local slopes = ty.gradients(y, { x, w })
      return ty.stack { y, slopes[1], slopes[2], ty.gradients(slopes[2], w) }
    end
    values.expect({ 54, 27, 54, 36 }, ways.program(fn, f64(2), f64(3)))
  end)

  it("passes through empty tensors", function()
    has_gradient({ 1, 1 }, function(x) return ty.concat { x[{ { 1, 0 } }], x } end, f64 { 1, 2 })
    has_gradient({ 0, 0 }, function(x) return x * ty.zeros({ 0, 2 }, "f64") end, f64 { 1, 2 })
    has_gradient({ 0, 0 }, function(x) return x:matmul(ty.zeros({ 2, 0 }, "f64")) end, f64 { 1, 2 })
  end)
end)

describe("softmax", function()
  it("does not overflow, and gives zeros for a row of -inf, at any width", function()
    ways.on_each_isa(function()
      for _, width in ipairs { 2, 16, 33, 5000 } do
        local x = ty.tensor({ { 1000 }, { -INF } }):expand { 2, width }
        values.expect(ty.tensor({ { 1 / width }, { 0 } }):expand { 2, width }, x:softmax(2), 1e-9)
        local logarithms = ty.tensor({ { -math.log(width) }, { -INF } }):expand { 2, width }
        values.expect(logarithms, x:log_softmax(2), 1e-7)
      end
    end)
  end)

  it("in cross_entropy ignores classes that are masked with -inf", function()
    local function loss(x) return ty.nn.cross_entropy(x, ty.tensor { 1 }) end
    has_gradient({ -0.5, 0, 0.5 }, loss, f64 { { 3, -INF, 3 } })
  end)
end)

describe("NaN", function()
  it("passes through extremes, relu and clamp from any lane", function()
    ways.on_each_isa(function()
      for _, dtype in ipairs { "f32", "f64" } do
        for at = 1, 83 do
          local x = values.generate({ 83 }, dtype, function(i) return i == at and NAN or i - 9 end)
          local columns = ty.stack({ x, x:zeros_like(), x })
          values.expect({ NAN, NAN, NAN }, ty.stack { x:max(), x:min(), x:softmax(1)[1] })
          local results = { x:relu(), x:clamp(0, 1), x:maximum(0), ty.maximum(0, x), x:minimum(0) }
          table.move({ ty.minimum(0, x), columns:max(1), columns:min(1) }, 1, 3, 6, results)
          for _, y in ipairs(results) do
            values.expect(ty.range(1, 83):eq(at), y:isnan())
          end
        end
      end
    end)
  end)

  it("passes through clamp from a bound", function()
    in_each_way({ NAN, 1 }, ty.clamp, f64 { 0, 0 }, f64 { NAN, 1 }, f64(2))
    in_each_way({ NAN, 1 }, ty.clamp, f64 { 3, 3 }, f64(0), f64 { NAN, 1 })
    in_each_way({ NAN }, function(x) return x:clamp(NAN, 1) end, f64 { 3 })
  end)

  it("is not rewritten away", function()
    local x = ty.tensor { NAN, INF, 0 }
    in_each_way({ NAN, NAN, 0 }, function(t) return t * 0 end, x)
    in_each_way({ NAN, NAN, NAN }, function(t) return t / t end, x)
    in_each_way({ NAN, NAN, 0 }, function(t) return t - t end, x)
  end)
end)

describe("an empty tensor", function()
  local empty = ty.zeros { 0, 3 }

  it("reduces to the neutral element", function()
    local neutral = { sum = 0, prod = 1, mean = NAN, any = false, all = true }
    for name, n in pairs(neutral) do
      in_each_way({ n, n, n }, function(x) return ty[name](x, 1) end, empty)
    end
  end)

  it("has extremes only along an axis that is not empty", function()
    for _, name in ipairs { "max", "min", "argmax", "argmin" } do
      in_each_way({}, function(x) return ty[name](x, 2) end, empty)
      for _, way in ipairs(ways.all) do
        assert.fails_with({ kind = "InvalidArgument" }, way.run, ty[name], empty)
      end
    end
  end)

  it("goes through views, joins, indices and softmax", function()
    local none = ty.zeros({ 0 }, "i64")
    in_each_way(empty, function(x) return x:flip():softmax(1):log_softmax(2):exp() end, empty)
    in_each_way(ty.zeros { 3, 0 }, function(x) return x:transpose():reshape { 3, -1 } end, empty)
    in_each_way(
      ty.ones { 1, 3 },
      function(x) return ty.concat { x, ty.ones { 1, 3 }, x } end,
      empty
    )
    in_each_way(empty, function(x) return x:take(1, none) end, ty.ones { 2, 3 })
    in_each_way(empty, function(x) return x:take(2, ty.tensor { 1, 1, 2 }) end, empty)
    in_each_way(empty, function(x) return x:index_add(1, none, x) end, empty)
  end)
end)

describe("// and %", function()
  local function check(list, dtype)
    local quotients, remainders = {}, {}
    for _, a in ipairs(list) do
      for _, b in ipairs(list) do
        quotients[#quotients + 1], remainders[#remainders + 1] = a // b, a % b
      end
    end
    local b = ty.tensor(list, dtype)
    in_each_way(quotients, ty.idiv, b:unsqueeze(2), b)
    in_each_way(remainders, ty.mod, b:unsqueeze(2), b)
  end

  it("round integers as Lua's do, and the smallest over -1 wraps", function()
    check({ -7, -2, -1, 1, 2, 7, 8, math.mininteger, math.maxinteger }, "i64")
    check({ -7, -2, -1, 1, 2, 7, 8 }, "i8")
    check({ 1, 2, 7, 255 }, "u8")
    in_each_way({ -1 << 31 }, function(x) return x // -1 end, ty.tensor({ -1 << 31 }, "i32"))
  end)

  it("round floats as Lua's do, with zeros and infinities", function()
    ways.on_each_isa(function()
      check({ -7.5, -2.0, 0.0, 0.25, 2.0, 7.0, INF, -INF, NAN }, "f64")
      check({ -7.5, -2.0, 0.0, 0.25, 2.0, 7.0, INF, -INF, NAN }, "f32")
    end)
  end)
end)

describe("range", function()
  it("gives the turns of Lua's for", function()
    for _, ends in ipairs { { 1, 10, 3 }, { 1, 0, 1 }, { 5, -5, -4 }, { 1, 2, -1 }, { 0, 1, 0.25 } } do
      local turns = {}
      for i = ends[1], ends[2], ends[3] do
        turns[#turns + 1] = i
      end
      values.expect(turns, ty.range(table.unpack(ends)))
    end
    values.expect(ty.tensor({ 250, 255 }, "u8"), ty.range(250, 257, 5, "u8"))
    local top = math.maxinteger
    values.expect({ top - 1, top }, ty.range(top - 1, top))
  end)

  it(
    "includes an end that rounding has just missed",
    function() values.expect({ 0, 0.1, 0.2, 0.3 }, ty.range(0, 0.3, 0.1, "f64"), 1e-15) end
  )

  it("takes ends that are known at run time", function()
    in_each_way({ 5, 3, 1 }, function(x) return ty.range(x:size(1), 1, -2) end, ty.zeros { 5 })
    in_each_way({}, function(x) return ty.range(7, x:size(1)) end, ty.zeros { 5 })
  end)
end)
