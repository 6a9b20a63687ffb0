-- The kernels that work along one axis, at sizes on both sides of their vectors, strips and chunks.
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

local NAN, INF = 0 / 0, math.huge

local SHAPES = {
  { 70, 3, 1 },
  { 131, 24, 1 },
  { 5, 25, 1 },
  { 2, 9000, 1 },
  { 2, 300, 7 },
  { 2, 200, 7 },
  { 3, 5, 83 },
  { 1, 2, 20000 },
}

-- Calls `fn` with each line along the middle axis, and joins the lists that it gives, line by line.
local function by_line(x, fn)
  local results = {}
  for _, set in ipairs(x:permute({ 1, 3, 2 }):totable()) do
    for _, line in ipairs(set) do
      local list = fn(line)
      table.move(list, 1, #list, #results + 1, results)
    end
  end
  return results
end

local function on_threads(threads, fn, ...)
  local _ <close> = ty.config { threads = threads }
  return fn(...)
end

describe("argmax and argmin", function()
  local function first_extreme(sign)
    return function(line)
      local best = 1
      for i, x in ipairs(line) do
        if x ~= x then return { i } end
        if sign * x > sign * line[best] then best = i end
      end
      return { best }
    end
  end

  local function check(x)
    local largest, smallest = by_line(x, first_extreme(1)), by_line(x, first_extreme(-1))
    ways.on_each_isa(function(isa)
      values.expect(largest, x:argmax(2), 0, isa .. values.type_of(x))
      values.expect(smallest, x:argmin(2), 0, isa .. values.type_of(x))
    end)
  end

  it("find the first of equal extremes", function()
    ty.seed(1)
    for _, shape in ipairs(SHAPES) do
      for _, dtype in ipairs { "f32", "f64", "i8", "i64" } do
        check((ty.randn(shape) * 2):round():to(dtype))
      end
    end
  end)

  it("find the first NaN", function()
    ty.seed(2)
    for _, shape in ipairs(SHAPES) do
      check(ty.where(ty.rand(shape):lt(1.5 / shape[2]), NAN, ty.randn(shape)))
    end
  end)

  it("search a row of more chunks than a chunk has elements", function()
    local long = ty.zeros({ 4096 * 4096 + 5000 }, "u8"):put(-2, 7):put(-1, 7)
    assert.equal(#long - 1, long:argmax():item())
    assert.equal(1, long:argmin():item())
  end)
end)

describe("softmax along an inner axis", function()
  local function logarithms(line)
    local total, list = 0, {}
    for _, x in ipairs(line) do
      total = total + math.exp(x)
    end
    for i, x in ipairs(line) do
      list[i] = x - math.log(total)
    end
    return list
  end

  it("has the values of its formula, and the same bits on any number of threads", function()
    ty.seed(3)
    for _, shape in ipairs(SHAPES) do
      for dtype, tolerance in pairs { f32 = 1e-6, f64 = 1e-13 } do
        local x = ty.randn(shape, dtype) * 3
        local wanted = by_line(x, logarithms)
        ways.on_each_isa(function()
          values.expect(wanted, x:log_softmax(2):permute { 1, 3, 2 }, tolerance)
          values.expect(wanted, x:softmax(2):log():permute { 1, 3, 2 }, 2 * tolerance)
          values.expect(on_threads(1, ty.softmax, x, 2), on_threads(3, ty.softmax, x, 2))
        end)
      end
    end
  end)

  it("keeps its precision down a long column", function()
    local weights = ty.full({ 1000000, 2 }, -0.3):put(1, 0):softmax(1)
    values.expect({ 1, 1 }, weights:to("f64"):sum(1), 1e-6)
  end)

  it("gives 0 for a column of -inf, and NaN for one with a NaN", function()
    local x = ty.tensor { { -INF, NAN, 1000 }, { -INF, 0, -INF } }
    for _, way in ipairs(ways.all) do
      values.expect({ 0, NAN, 1, 0, NAN, 0 }, way.run(function(t) return t:softmax(1) end, x))
      local logs = way.run(function(t) return t:log_softmax(1) end, x)
      values.expect({ -INF, NAN, 0, -INF, NAN, -INF }, logs)
    end
  end)

  it("is not taken for attention between two products", function()
    local function mixed(q, k) return q:matmul(k:transpose()):softmax(-2):matmul(k) end
    local q, k = values.noise { 1, 2, 9, 4 }, values.noise { 1, 2, 9, 4 }
    values.expect(mixed(q, k), ways.program(mixed, q, k), 1e-12)
  end)
end)

describe("an eager norm", function()
  it("has the bits of a recorded one, whether or not its squares need a scale", function()
    ty.seed(4)
    for _, scale in ipairs { 1, 1e-8, 1e-25, 1e7, 1e25 } do
      for _, axes in ipairs { { 3 }, { 1, 3 }, { 1, 2, 3 } } do
        local function norm(x) return x:norm { axes = axes } end
        local x = ty.randn { 3, 2, 5001 } * scale
        values.expect(ways.program(norm, x), norm(x))
        values.expect(norm(x / scale), norm(x) / scale, 1e-6)
      end
    end
  end)
end)

describe("a reduction of very short rows", function()
  it("has the bits of one in generated code, with NaNs and zeros of both signs", function()
    local _ <close> = ty.config { native = "wait" }
    ty.seed(7)
    local function folds(x)
      x = -x
      return ty.stack { x:sum(2), x:max(2), x:min(2), x:prod(2) }
    end
    for _, width in ipairs { 2, 3, 4, 8 } do
      local x = ty.randn { 101, width }
      x = ty.where(x:gt(2), NAN, x * x:abs():gt(0.6))
      local rows = x:totable()
      local largest = values.generate({ 101 }, "f32", function(i)
        local best = -INF
        for _, a in ipairs(rows[i]) do
          best = (a ~= a or a > best) and a or best
        end
        return best
      end)
      ways.on_each_isa(function()
        values.expect(largest, x:max(2))
        values.expect(1 / ways.program(folds, x), 1 / folds(x))
      end)
    end
  end)
end)

describe("a reduction over rows and other axes", function()
  it("has the same bits where it is fused with its operand", function()
    ty.seed(5)
    for _, shape in ipairs { { 5, 3, 7, 9 }, { 130, 2, 1, 33 }, { 2, 3, 70, 70 } } do
      for _, fold in ipairs { ty.sum, ty.max, ty.min, ty.prod } do
        local function by_channel(x) return fold(x * x / 100 + 1, { 1, 3, 4 }) end
        local x = ty.randn(shape)
        for _, way in ipairs(ways.programs) do
          values.expect(by_channel(x), way.run(by_channel, x))
        end
      end
    end
  end)
end)

describe("the gradient of a cross entropy", function()
  it("is the softmax less the labels, along the last axis or an inner one", function()
    ty.seed(6)
    for _, shape in ipairs { { 40, 3000 }, { 2, 21, 50, 50 } } do
      local logits = ty.randn(shape, "f64")
      local labels = ty.randint(1, shape[2], logits:sum(2).shape)
      local wanted = logits:softmax(2) - logits:zeros_like():scatter(2, labels:unsqueeze(2), 1)
      local function slope(x, y)
        return ty.gradients(ty.nn.cross_entropy(x, y, { reduction = "sum" }), x)
      end
      for _, way in ipairs(ways.programs) do
        values.expect(wanted, way.run(slope, logits, labels), 1e-14)
      end
    end
  end)
end)
