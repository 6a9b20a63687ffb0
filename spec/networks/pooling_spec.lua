-- Pooling at its edges: NaN, infinities, ties, empty batches, huge windows and threads.
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local function gradient_of(pool, ...)
  local settings = { ... }
  return function(x) return ty.gradients(pool(x, table.unpack(settings)):sum(), x) end
end

describe("pooling", function()
  it("passes on a NaN from any position", function()
    for _, dtype in ipairs { "f32", "f64" } do
      for at = 1, 2 * 38 do
        local x = values.generate(
          { 1, 2, 38 },
          dtype,
          function(i) return i == at and 0 / 0 or 1 end
        )
        local window = (at - 1) % 38 // 2 + 1
        local wanted = values.generate(
          { 1, 1, 19 },
          dtype,
          function(i) return i == window and 0 / 0 or 1 end
        )
        values.expect(wanted, x:max_pool2d(2))
        values.expect(wanted, x:avg_pool2d(2))
      end
    end
  end)

  it("never takes padding for the largest element", function()
    local x = ty.tensor { { { -math.huge, -3 }, { -2, -1 } } }
    values.expect(x, x:max_pool2d(2, { padding = 1 }))
    values.expect({ 1, 1, 1, 1 }, ways.program(gradient_of(ty.max_pool2d, 2, { padding = 1 }), x))
  end)

  it("gives the gradient of a tie to the first element, and adds up overlaps", function()
    local x = ty.tensor { { { 1.0, 5, 5, 2 } } }
    local gradient = gradient_of(ty.max_pool2d, { 1, 2 }, { stride = 1 })
    values.expect({ 0, 2, 1, 0 }, ways.program(gradient, x))
  end)

  it("is read from text under its old name, in which one number stands for two axes", function()
    local function shape_by(op)
      local text =
        "program { %%x = input() : f32[1, 4, 4]  %%y = %s(%%x) size=2 stride=2  yield(%%y) }"
      return ty.parse(text:format(op)):run({ x = ty.zeros { 1, 4, 4 } }).shape
    end
    assert.same({ 1, 2, 2 }, shape_by "max_pool2d")
    assert.same({ 1, 4, 2 }, shape_by "max_pool")
  end)

  it("works on an empty batch", function()
    local x = ty.zeros { 0, 3, 4, 4 }
    for _, pool in ipairs { ty.max_pool2d, ty.avg_pool2d } do
      assert.has_shape({ 0, 3, 2, 2 }, pool(x, 2))
      values.expect(x, ways.dynamic(gradient_of(pool, 2), x))
    end
  end)

  it("visits only the image, however large the window", function()
    local x, size = values.counting { 1, 2, 2 }, (1 << 31) - 1
    values.expect({ 4 }, x:max_pool2d(size, { padding = size // 2 }))
    values.expect({ 2.5 }, x:avg_pool2d(size, { padding = size // 2, count_include_pad = false }))
  end)

  -- In f64 each plane is visited whole, and convolutions are products of patches.
  for axes, shape in ipairs { { 1, 9, 40001 }, { 2, 8, 203, 101 }, { 1, 8, 41, 30, 19 } } do
    it(
      ("and depthwise convolution agree with f64 on large planes of %d axes"):format(axes),
      function()
        local function op(name) return ty[name .. axes .. "d"] end
        local function all(x, w)
          local results = {
            op "max_pool"(x, 3, { stride = 2, padding = 1, dilation = 2, ceil_mode = true }),
            op "max_pool"(x, 2, { padding = 1 }),
            op "avg_pool"(x, 3, { stride = 2, padding = 1, ceil_mode = true }),
            op "avg_pool"(x, 4, { stride = 3, padding = 2, count_include_pad = false }),
            op "conv"(x, w, { padding = 3, groups = shape[2] }):tanh(),
          }
          for i = 1, 5 do
            results[5 + i] = ty.gradients(results[i]:sin():sum(), x)
          end
          results[11] = ty.gradients(results[5]:sin():mean(), w)
          return results
        end
        ty.seed(1)
        local x, w =
          ty.randn(shape), ty.randn { table.unpack({ shape[2], 1, 3, 2, 2 }, 1, axes + 2) }
        local got, wanted = ways.program(all, x, w), ways.program(all, x:to "f64", w:to "f64")
        for i, result in ipairs(got) do
          assert.is_true((result:to "f64" - wanted[i]):abs():max():item() < 1e-4, "result " .. i)
        end
      end
    )
  end

  it("has the same values and gradients on any number of threads #threads", function()
    local x = values.noise({ 4, 9, 30, 30 }, "f32")
    local function run(pool, threads)
      local _ <close> = ty.config { threads = threads }
      local gradient = ways.program(gradient_of(pool, 3, { stride = 2 }), x)
      return pool(x, 3, { stride = 2 }):tobytes() .. gradient:tobytes()
    end
    for _, pool in ipairs { ty.max_pool2d, ty.avg_pool2d } do
      assert.is_true(run(pool, 1) == run(pool, 5))
    end
  end)
end)
