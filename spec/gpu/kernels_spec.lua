-- The kernels of a device against the CPU's, where the oracle's small cases do not reach.
local device = require "spec.support.device"
local ty = require "tycho"
local values = require "spec.support.values"

-- One program holds all results, so that its kernels compile together.
local function agree(tolerance, fn, ...)
  local wanted, got = ty.jit(fn)(...), device.program.run(fn, ...)
  assert.is_true(#wanted > 0)
  for i, result in ipairs(wanted) do
    values.expect(result, got[i], tolerance, "result " .. i)
  end
end

describe("a kernel on a device #gpu #slow", function()
  before_each(function() ty.seed(7) end)

  it("sums 2^25 ones exactly, along either axis", function()
    local ones = ty.ones({}):to(device.place)
    assert.equal(1 << 25, ones:expand({ 1 << 25 }):sum():item())
    assert.same({ 1 << 25, 1 << 25 }, ones:expand({ 1 << 25, 2 }):sum(1):totable())
  end)

  it("resamples several axes, and differentiates that", function()
    agree(1e-9, function(x)
      local function larger(v) return v:interpolate { size = { 9, 3 }, mode = "bilinear" } end
      return { larger(x), ty.grad(function(v) return larger(v):sin():sum() end)(x) }
    end, ty.randn({ 2, 3, 4, 7 }, "f64"))
  end)

  it("reduces long, odd, scattered and empty axes", function()
    agree(
      1e-9,
      function(x, long, none, whole)
        return {
          x:sum { 1, 3 },
          x:max(2),
          x:min(1),
          (x / 50 + 1):prod(3),
          x:argmax(2),
          x:argmin(3),
          long:sum(),
          long:sin():sum(2),
          long:transpose():max(1),
          (long - long:mean(2, { keepdims = true })) * 2,
          long:softmax(2),
          long:layer_norm(),
          none:sum(2),
          none:prod(2),
          none:softmax(2),
          whole:sum(1),
          whole:min(),
        }
      end,
      ty.randn({ 7, 130, 33 }, "f64"),
      ty.randn({ 3, 20011 }, "f64"),
      ty.zeros({ 2, 0 }, "f64"),
      ty.randint(-9, 9, { 300, 5 })
    )
  end)

  it("passes NaN on, and gives zeros for a row of -inf", function()
    local nan, inf = 0 / 0, math.huge
    agree(1e-6, function(x)
      local image = x:reshape { 1, 1, 3, 4 }
      return {
        x:max(2),
        x:min(1),
        x:argmax(2),
        x:relu(),
        x:maximum(0),
        x:softmax(2),
        x:log_softmax(2),
        x:softmax(1),
        ty.stack({ x, -x }):log_softmax(2),
        x:sigmoid(),
        x:softplus(),
        x:to "i64",
        image:max_pool2d(2, { stride = 1 }),
      }
    end, ty.tensor { { 1, nan, 3, 1000 }, { -inf, -inf, -inf, -inf }, { 1000, 1000, -1000, 0 } })
  end)

  it("casts with the CPU's bits", function()
    local x = ty.concat {
      ty.randn { 500 } * (ty.randn { 500 } * 8):exp(),
      ty.tensor { 65519.0, 65520, 6e-8, 2.9e-8, 0, 1 / 0 },
    }
    agree(0, function(y)
      local half, brain = y:to "f16", y:to "bf16"
      return {
        half,
        brain,
        half:to "f64",
        brain:to "f32",
        y:to "bool",
        y:to "u8",
        y:to "i32",
        y:to("i8"):to "f16",
        y:round(),
        y % 0.3,
        y // 0.3,
      }
    end, x)
  end)

  it("wraps and rounds integers as Lua does", function()
    local a, b = ty.tensor { -7, 7, math.mininteger, math.maxinteger }, ty.tensor { 2, -2, -1, 3 }
    local quotient, rest, product = device.program.run(
      function(x, y) return x // y, x % y, x * y end,
      a,
      b
    )
    assert.same({ -4, -4, math.mininteger, math.maxinteger // 3 }, quotient:totable())
    assert.same({ 1, -1, 0, math.maxinteger % 3 }, rest:totable())
    assert.same({ -14, -14, math.mininteger, math.maxinteger * 3 }, product:totable())
  end)

  it("draws the CPU's random numbers", function()
    local function draw(x)
      return {
        ty.rand({ 2001 }, "f64") * x,
        ty.randn({ 2001 }, "f64") * x,
        ty.rand({ 2001 }, "bf16"):to "f64" * x,
        ty.randint(-5, 1 << 40, { 2001 }) * x,
        ty.range(1, 2001) * x,
      }
    end
    local x = ty.ones({ 2001 }, "f64")
    local wanted = draw(x)
    ty.seed(7)
    local moved = device.count(function()
      for i, result in ipairs(device.program.run(draw, x)) do
        values.expect(wanted[i], result, 1e-12, "result " .. i)
      end
    end)
    assert.same({ 2001 * 8, 0 }, { moved.uploaded, moved.fallbacks })
  end)

  it("adds repeated indices up, and lets the last of them win a scatter", function()
    agree(
      0,
      function(x, at, y)
        return {
          x:index_add(1, at[{ {}, 1 }], y),
          x:index_copy(1, at[{ {}, 1 }], y),
          x:scatter_add(1, at, y),
          x:scatter(1, at, y),
          x:gather(1, at),
          x:take(2, at % 3 + 1),
        }
      end,
      ty.randn { 50, 3 },
      ty.randint(1, 50, { 400, 3 }),
      ty.randn { 400, 3 }
    )
  end)

  it("multiplies large matrices through the driver's library, with any strides", function()
    agree(
      1e-4,
      function(a, b, batch)
        return {
          a:matmul(b),
          b:transpose():matmul(b),
          a:flip(1):matmul(b),
          batch:matmul(b:unsqueeze(1)),
          a[{ { 2, 130 }, { 3, 140 } }]:matmul(b[{ { 3, 140 }, {} }]),
        }
      end,
      ty.randn { 131, 150 },
      ty.randn { 150, 133 },
      ty.randn { 3, 40, 150 }
    )
  end)

  it("multiplies narrow matrices of any depth, with any strides", function()
    for _, depth in ipairs { 0, 1, 37, 20011 } do
      agree(1e-9, function(a, b)
        local by_columns = b:transpose():sin():transpose()
        return {
          a:matmul(b),
          a:matmul(by_columns),
          a:matmul(a:transpose()),
          a[1]:matmul(b),
          a:matmul(b[{ {}, 2 }]),
          b:transpose():matmul(a[2]),
          a:unsqueeze(2):matmul(b:flip(1)),
        }
      end, ty.randn({ 3, depth }, "f64"), ty.randn({ depth, 5 }, "f64"))
    end
  end)

  it("finds the first of equal extremes, or the first NaN, in a long line", function()
    local x = ty.zeros({ 3, 70001 }):put({ 1, 70001 }, 1):put({ 3, 9 }, math.huge)
    for _, at in ipairs { 69000, 40002, 40130 } do
      x = x:put({ 2, at }, 1):put({ 3, at + 1 }, 0 / 0)
    end
    local columns, rows = device.put(ty.tensor(x:transpose():totable()), x)
    for _, found in ipairs { rows:argmax(2), columns:argmax(1), (-rows):argmin(2) } do
      assert.same({ 70001, 40002, 40003 }, found:totable())
    end
    assert.same({ 1, 1, 40003 }, columns:argmin(1):totable())
  end)

  for axes, shape in pairs { [1] = { 2, 4, 11 }, [3] = { 2, 4, 6, 5, 7 } } do
    it(("slides windows along %d axes, forwards and back"):format(axes), function()
      local function op(name) return ty[name .. axes .. "d"] end
      local function per_axis(...) return { table.unpack({ ... }, 1, axes) } end
      local stride, padding, taps = per_axis(2, 1, 3), per_axis(1, 0, 1), per_axis(3, 2, 4)
      agree(1e-9, function(x, w)
        local results = {
          op "conv"(x, w, { stride = stride, padding = padding, dilation = 2, groups = 2 }),
          op "max_pool"(x, taps, { stride = stride, padding = padding, ceil_mode = true }),
          op "avg_pool"(x, taps, { stride = stride, padding = padding, ceil_mode = true }),
        }
        for i = 1, 3 do
          results[3 + i] = ty.gradients(results[i]:sin():sum(), x)
        end
        results[7] = ty.gradients(results[1]:sin():sum(), w)
        return results
      end, ty.randn(shape, "f64"), ty.randn({ 6, 2, table.unpack(taps) }, "f64"))
    end)
  end

  it("slides windows with strides, padding, dilation and groups, forwards and back", function()
    agree(1e-9, function(x, w)
      local results = {
        x:conv2d(
          w,
          nil,
          { stride = { 2, 1 }, padding = { 1, 2 }, dilation = { 1, 2 }, groups = 2 }
        ),
        x:max_pool2d(3, { stride = 2, padding = 1, ceil_mode = true, dilation = { 2, 1 } }),
        x:avg_pool2d(3, { stride = 2, padding = 1, ceil_mode = true }),
        x:avg_pool2d(3, { stride = 2, padding = 1, count_include_pad = false }),
      }
      for i = 1, 4 do
        results[4 + i] = ty.gradients(results[i]:sin():sum(), x)
      end
      results[9] = ty.gradients(results[1]:sin():sum(), w)
      return results
    end, ty.randn({ 2, 4, 10, 9 }, "f64"), ty.randn({ 6, 2, 3, 2 }, "f64"))
  end)

  it("attends with a mask, shared heads, and more keys than queries", function()
    agree(
      1e-9,
      function(q, k, mask)
        local y = ty.attention(q, k, k * 2, { causal = true, mask = mask })
        return { y, table.unpack(ty.gradients(y:sin():sum(), { q, k })) }
      end,
      ty.randn({ 2, 3, 5, 4 }, "f64"),
      ty.randn({ 2, 1, 40, 4 }, "f64"),
      ty.rand({ 5, 40 }):gt(0.3) & ty.range(1, 5):ne(2):unsqueeze(2)
    )
  end)

  it("runs a group member by member if one launch has no room for its arguments", function()
    agree(1e-6, function(x)
      local total = x
      for i = 1, 14 do
        local axes = { 6, 5, 4, 3, 2, 1 }
        axes[i % 5 + 1], axes[i // 5 + 4] = axes[i // 5 + 4], axes[i % 5 + 1]
        total = total + x:permute(axes)
      end
      return { total }
    end, ty.randn { 2, 2, 2, 2, 2, 2 })
  end)
end)
