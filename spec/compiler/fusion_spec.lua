local assert = require "tycho.busted"
local faults = require "spec.support.faults"
local support = require "spec.compiler.support"
local ty = require "tycho"
local values = require "spec.support.values"

local KEEP = { keepdims = true }
local TOLERANCES = { f32 = 2e-4, f64 = 1e-10, f16 = 2e-2, bf16 = 1e-1 }

local function outline(prog) return support.outline(prog:optimize()) end

-- Fusion changes no bit, and the result is eager's within rounding.
local function agrees(fn, inputs, symbolic)
  local prog, feed = support.program(fn, inputs, symbolic)
  local got = { prog:run(feed) }
  for i, wanted in ipairs { fn(table.unpack(inputs)) } do
    values.expect(wanted, got[i], TOLERANCES[wanted.dtype])
  end
  local apart = support.bits(prog:optimize({ without = { "fuse" } }):run(feed))
  assert.is_true(table.concat(apart) == table.concat(support.bits(table.unpack(got))))
end

-- Each takes a matrix, a row and a column.
local KINDS = {
  {
    "a chain with broadcasts",
    "fused { mul add relu sub }",
    function(x, row, column) return (x * row + column):relu() - x end,
  },
  {
    "casts and masks",
    "fused { gt cast cast mul where }",
    function(x, row)
      local mask = x:gt(row)
      return ty.where(mask, mask:to "f64" * x:to "f64", 2)
    end,
  },
  {
    "several outputs",
    "fused { add mul sub }",
    function(x, row)
      local y = x + row
      return y, y * y, x - row
    end,
  },
  {
    "a sum of rows with its producer",
    "fused { mul sum }",
    function(x, row) return (x * row):sum(2) end,
  },
  {
    "a sum of columns with its producer",
    "fused { mul sum }",
    function(x, _, column) return (x * column):sum(1) end,
  },
  {
    "a sum of everything with its producer",
    "fused { mul sum }",
    function(x) return (x * x):sum() end,
  },
  {
    "a reduction with its consumers",
    "fused { mul sum add sqrt div }",
    function(x) return x / ((x * x):sum(2, KEEP) + 1):sqrt() end,
  },
  {
    "two reductions of one tensor",
    "fused { abs sum mul sum }",
    function(x) return x:abs():sum(2), (x * x):sum(2) end,
  },
}

local function operands(rows, columns, dtype)
  local function draw(shape) return (ty.rand(shape) * (TOLERANCES[dtype] and 1 or 4)):to(dtype) end
  return { draw { rows, columns }, draw { columns }, draw { rows, 1 } }
end

describe("fusion", function()
  local old
  lazy_setup(function() old = ty.config { native = false } end)
  lazy_teardown(function() ty.config(old) end)
  before_each(function() ty.seed(1) end)

  for _, kind in ipairs(KINDS) do
    local label, expected, fn = table.unpack(kind)
    describe("of " .. label, function()
      it("gives one group, with sizes fixed or symbolic", function()
        assert.equal(expected, outline(support.program(fn, operands(5, 7, "f32"))))
        assert.equal(expected, outline(support.program(fn, operands(5, 7, "f32"), true)))
      end)

      it("is right at odd, empty and very long sizes", function()
        for _, size in ipairs {
          { 1, 1 },
          { 3, 17 },
          { 0, 5 },
          { 5, 0 },
          { 2, 70001 },
          { 20011, 3 },
          { 301, 129 },
        } do
          agrees(fn, operands(size[1], size[2], "f32"))
          agrees(fn, operands(size[1], size[2], "f32"), true)
        end
      end)

      it("is right in every dtype, and on strided operands", function()
        for _, dtype in ipairs { "f64", "f16", "bf16", "i8", "u8", "i32", "i64" } do
          local inputs = operands(9, 35, dtype)
          agrees(fn, inputs)
          agrees(fn, {
            values.strided(inputs[1]),
            inputs[2]:flip(1),
            inputs[3][{ { 1, 1 }, {} }]:expand { 9, 1 },
          })
        end
      end)

      it("has the same bits on 1, 2 and 5 threads #threads", function()
        for _, size in ipairs { { 700, 301 }, { 2, 100003 } } do
          local prog, feed = support.program(fn, operands(size[1], size[2], "f32"))
          local results = {}
          for _, threads in ipairs { 1, 2, 5 } do
            local _ <close> = ty.config { threads = threads }
            results[threads] = table.concat(support.bits(prog:clone():run(feed)))
          end
          assert.is_true(results[1] == results[2] and results[1] == results[5])
        end
      end)
    end)
  end

  it("takes max, min and prod, and passes NaN through them", function()
    local function fn(x) return (x + 1):max(2), (x + 1):min(2), (x + 1):prod(2) end
    local x = (ty.rand { 4, 37 } - 0.5):put({ 2, 36 }, 0 / 0)
    assert.equal("fused { add max min prod }", outline(support.program(fn, { x })))
    agrees(fn, { x })
  end)

  it("makes an epilogue of what follows a matrix product", function()
    local function fn(x, w, b) return (x:matmul(w) + b):gelu() end
    for _, size in ipairs { { 5, 7, 3 }, { 1, 64, 130 }, { 133, 70, 65 }, { 4, 0, 3 }, { 0, 2, 3 } } do
      for _, dtype in ipairs { "f32", "f64" } do
        local m, k, n = table.unpack(size)
        local inputs = {
          ty.randn({ m, k }, dtype),
          ty.randn({ n, k }, dtype):transpose(),
          ty.randn({ n }, dtype),
        }
        assert.equal("fused { matmul add gelu }", outline(support.program(fn, inputs)))
        agrees(fn, inputs)
        agrees(fn, inputs, true)
      end
    end
  end)

  it("makes an epilogue of what follows a convolution", function()
    local function fn(x, w, b) return (x:conv2d(w, b, { padding = 1 }) + x):relu() end
    local inputs =
      { values.strided(ty.randn { 2, 3, 9, 11 }), ty.randn { 3, 3, 3, 3 }, ty.randn { 3 } }
    assert.equal("reshape fused { convolve add add relu }", outline(support.program(fn, inputs)))
    agrees(fn, inputs)
    agrees(fn, inputs, true)
  end)

  it("works inside a loop", function()
    local function fn(x, row)
      return (ty.scan(function(h, step) return (h * row + step):tanh() end, row, x))
    end
    assert.matches(
      "while .*fused { mul add tanh }",
      outline(support.program(fn, operands(5, 7, "f32")))
    )
    agrees(fn, operands(5, 7, "f32"))
    agrees(fn, operands(5, 7, "f32"), true)
  end)

  it("works in gradients, with the sums that undo a broadcast", function()
    local function fn(x, row, column)
      local grads = ty.grad(function(p) return (x * p[1] + p[2]):tanh():sum() end) { row, column }
      return grads[1], grads[2]
    end
    local inputs = operands(33, 19, "f64")
    assert.matches(
      "^fused { mul add tanh [^{}]*sum_to[^{}]*sum_to }$",
      outline(support.program(fn, inputs))
    )
    agrees(fn, inputs)
    agrees(fn, inputs, true)
  end)

  it("splits a chain that is too long, or has too many outputs, for one group", function()
    local function fn(x, row)
      local outputs = {}
      for i = 1, 150 do
        x = (x + row):sin()
        if i % 7 == 0 or i > 138 then outputs[#outputs + 1] = x end
      end
      return table.unpack(outputs)
    end
    agrees(fn, operands(3, 21, "f64"))
  end)

  it("does not join ops through one that stands alone", function()
    local function fn(x)
      local y = (x + 1):abs()
      return (y:cumsum(2) * y):sqrt()
    end
    assert.equal(
      "fused { add abs } cumsum fused { mul sqrt }",
      outline(support.program(fn, operands(3, 4, "f32")))
    )
  end)

  it("names the one op of a group that fails, and runs again", function()
    local prog = ty.parse [[program { %x = input() : i64[n] %y = input() : i64[n]
      %3 = idiv(%y, %x)  -- model.lua:3
      %4 = sub(%3, %x)  -- model.lua:4
      %5 = mod(%y, %4)  -- model.lua:5
      yield(%5) }]]
    assert.equal("fused { idiv sub mod }", outline(prog))
    assert.same({ 3, 4, 5 }, faults.ops_named(prog:optimize(), "fused")[1].origins)
    assert.fails_with({ line = 5, op = "mod" }, prog.run, prog, { x = { 2 }, y = { 4 } })
    assert.fails_with({ line = 3, op = "idiv" }, prog.run, prog, { x = { 2, 0 }, y = { 4, 4 } })
    assert.same({ 1 }, prog:run({ x = { 2 }, y = { 9 } }):totable())
  end)
end)

describe("a group that reduces both rows and columns", function()
  it("is right for rows that end in a short chunk", function()
    local x = ty.tensor({ { 1.0 }, { 2 }, { 3 } }) * ty.ones { 5000 }
    local prog, feed = support.program(function(a)
      local squares = a * a
      return squares:sum(2), squares:sum(1)
    end, { x })
    for _, native in ipairs { false, "wait" } do
      local _ <close> = ty.config { native = native }
      local rows, columns = prog:clone():run(feed)
      assert.same({ 5000, 20000, 45000 }, rows:totable())
      assert.equal(ty.full({ 5000 }, 14.0), columns)
    end
  end)
end)

describe("open sizes that meet in a broadcast", function()
  local function fn(a, b) return (a:exp() + b):relu() end
  local function own_names(i, axis) return ("n%d_%d"):format(i, axis) end
  local whole = values.noise { 5, 70 }

  it("share a group, which is right whether or not they are equal", function()
    local prog = support.program(fn, { whole, whole }, own_names)
    assert.equal("fused { exp add relu }", outline(prog))
    for _, shape in ipairs { { 5, 70 }, { 1, 70 }, { 5, 1 }, { 1, 1 } } do
      local part = values.noise(shape)
      values.expect(fn(part, whole), prog:run { x1 = part, x2 = whole }, 1e-12)
      values.expect(fn(whole, part), prog:run { x1 = whole, x2 = part }, 1e-12)
    end
  end)
end)

describe("work on sizes alone", function()
  local function fn(x)
    local positions = ty.range(1, x:size(1)):to "f64"
    return x + ty.concat({ positions:unsqueeze(2), positions:unsqueeze(2) * 2 }, 2)
  end

  it("follows the sizes of each run", function()
    local prog = ty.program(function() return fn(ty.data("x", { "n", 2 }, "f64")) end)
    for _, count in ipairs { 3, 3, 2000, 3, 2000, 2000 } do
      local x = values.noise { count, 2 }
      values.expect(fn(x), prog:run { x = x }, 0)
    end
  end)
end)
