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
