local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

-- Small whole numbers make every product exact, in any dtype and in any order of summing.
local function whole(shape, dtype) return ty.randint(-4, 4, shape):to(dtype or "i64") end

local function plain_product(a, b)
  local left, right, product = a:totable(), b:totable(), {}
  for _, row in ipairs(left) do
    for j = 1, b:size(2) do
      local sum = 0
      for at, element in ipairs(row) do
        sum = sum + element * right[at][j]
      end
      product[#product + 1] = sum
    end
  end
  return ty.tensor(product, "i64"):reshape { a:size(1), b:size(2) }
end

-- For what is too large for Lua. It shares no code with matmul.
local function summed_product(a, b) return (a:unsqueeze(-1) * b:unsqueeze(-3)):sum(-2) end

local function column_major(x)
  local rows = x:transpose()
  return (rows + rows:zeros_like()):transpose()
end

local LAYOUTS = {
  { "row-major", function(x) return x end },
  { "column-major", column_major },
  { "backwards by row", function(x) return (x:flip(-2) + 0):flip(-2) end },
  { "backwards by column", function(x) return (x:flip(-1) + 0):flip(-1) end },
  { "strided", values.strided },
}

local function with_weight(x, weight)
  local variable = ty.param(weight)
  return ways.program(function(input) return input:matmul(variable) end, x)
end

local function check(a, b, wanted)
  local sizes = values.type_of(a) .. " × " .. values.type_of(b)
  local function check_dtype(dtype, isa)
    local left, right, product = a:to(dtype), b:to(dtype), wanted:to(dtype)
    for i, layout in ipairs(LAYOUTS) do
      local label = ("%s, %s, %s, %s"):format(sizes, dtype, isa, layout[1])
      local other = LAYOUTS[i % #LAYOUTS + 1][2]
      values.expect(product, layout[2](left):matmul(layout[2](right)), 0, label)
      values.expect(product, other(left):matmul(layout[2](right)), 0, label)
    end
    if dtype ~= "f32" then return end
    values.expect(product, with_weight(left, right), 0, sizes .. ", packed, " .. isa)
    local linear = ty.param(right:transpose() + 0)
    local got = ways.dynamic(function(x) return x:matmul(linear:transpose()) end, left)
    values.expect(product, got, 0, sizes .. ", packed from a transpose, " .. isa)
  end
  ways.on_each_isa(function(isa)
    check_dtype("f32", isa)
    check_dtype("f64", isa)
  end)
  check_dtype("i64", "plain")
end

describe("matmul", function()
  before_each(function() ty.seed(1) end)

  it("is right for every number of rows up to two register blocks", function()
    for m = 1, 14 do
      for _, n in ipairs { 1, 3, 16, 17, 65, 130 } do
        local a, b = whole { m, 5 }, whole { 5, n }
        check(a, b, plain_product(a, b))
      end
    end
  end)

  it("is right for odd, thin and tall operands, and across the edges of blocks", function()
    local sizes = {
      { 1, 1, 1 },
      { 1, 700, 1 },
      { 300, 1, 70 },
      { 1, 300, 600 },
      { 2, 257, 513 },
      { 7, 256, 64 },
      { 6, 255, 63 },
      { 13, 513, 193 },
      { 700, 17, 3 },
      { 530, 33, 129 },
      { 9, 16, 1100 },
      { 257, 9, 257 },
      { 1, 140003, 1 },
      { 2, 4099, 37 },
      { 5, 30011, 2 },
      { 19, 401, 330 },
    }
    for _, threads in ipairs { 1, 3 } do
      local _ <close> = ty.config { threads = threads }
      for _, size in ipairs(sizes) do
        local a, b = whole { size[1], size[2] }, whole { size[2], size[3] }
        check(a, b, summed_product(a, b))
      end
    end
  end)

  it("gives zeros over an empty axis, and nothing for empty rows, columns or batches", function()
    check(whole { 2, 0 }, whole { 0, 3 }, ty.zeros { 2, 3 })
    check(whole { 0, 4 }, whole { 4, 3 }, ty.zeros { 0, 3 })
    check(whole { 2, 4 }, whole { 4, 0 }, ty.zeros { 2, 0 })
    check(whole { 0, 2, 4 }, whole { 1, 4, 3 }, ty.zeros { 0, 2, 3 })
    check(whole { 3, 2, 0 }, whole { 0, 3 }, ty.zeros { 3, 2, 3 })
  end)

  it("broadcasts batch axes", function()
    local shapes = {
      { { 3, 5, 7 }, { 3, 7, 19 } },
      { { 2, 3, 5, 7 }, { 7, 19 } },
      { { 5, 7 }, { 2, 3, 7, 19 } },
      { { 2, 1, 5, 7 }, { 3, 7, 2 } },
      { { 1, 3, 1, 7 }, { 4, 1, 7, 1 } },
      { { 2, 30, 260 }, { 2, 260, 70 } },
      { { 4001, 3, 3 }, { 4001, 3, 3 } },
      { { 7, 5, 13, 16 }, { 7, 1, 16, 11 } },
      { { 5, 1, 16, 2 }, { 900, 2, 16 } },
    }
    for _, pair in ipairs(shapes) do
      local a, b = whole(pair[1]), whole(pair[2])
      check(a, b, summed_product(a, b))
    end
  end)

  it("takes operands that are expanded from a row, a column or one number", function()
    for _, dtype in ipairs { "f32", "f64", "i32" } do
      for _, shape in ipairs { { 1, 20 }, { 20, 1 }, { 1, 1 } } do
        local a, b = whole(shape, dtype):expand { 20, 20 }, whole({ 20, 20 }, dtype)
        values.expect(plain_product(a, b):to(dtype), a:matmul(b))
        values.expect(plain_product(b, a):to(dtype), b:matmul(a))
      end
    end
  end)

  it("refuses at once a matrix that is expanded past all memory, as attention does", function()
    local TEXT = [[program {
      %one = constant() value=1 : DTYPE[]
      %row = expand(%one) shape=[1, 35184372088832]
      %column = expand(%one) shape=[35184372088832, 1]
      %y = matmul(%row, %column)
      yield(%y)
    }]]
    local function expect_refusal(op, ...)
      local ok, err = pcall(...)
      assert.same({ false, "ResourceExhausted", op }, { ok, err.kind, err.op })
      assert.matches("a matrix of the expanded", err.message)
    end
    for _, dtype in ipairs { "f32", "i64" } do
      local prog = ty.parse((TEXT:gsub("DTYPE", dtype)))
      expect_refusal("matmul", prog.run, prog)
    end
    local query = ty.ones { 1, 1, 1, 1 }
    local keys = query:expand { 1, 1, 1 << 45, 1 }
    expect_refusal("attention", ty.attention, query, keys, keys)
  end)

  it("takes a vector on either side", function()
    local v, m = ty.tensor { 1.0, 2.0 }, ty.tensor { { 1.0, 2.0 }, { 3.0, 4.0 } }
    for _, way in ipairs(ways.all) do
      values.expect(ty.tensor(5.0), way.run(ty.matmul, v, v))
      values.expect(ty.tensor { 7.0, 10.0 }, way.run(ty.matmul, v, m))
      values.expect(ty.tensor { 5.0, 11.0 }, way.run(ty.matmul, m, v))
      values.expect(ty.tensor { { 7.0, 10.0 } }, way.run(ty.matmul, v, m:unsqueeze(1)))
    end
  end)

  it("keeps the dtype of integers, wraps as they do, and counts booleans", function()
    local big = ty.tensor { (1 << 53) + 1, math.maxinteger }
    values.expect(ty.tensor((1 << 53) - 1), big:matmul(ty.tensor { 1, 2 }))
    local bytes = ty.tensor({ 16, 3 }, "u8")
    values.expect(ty.tensor(9, "u8"), bytes:matmul(bytes))
    local mask = ty.tensor { true, false, true }
    values.expect(ty.tensor(2), mask:matmul(mask))
  end)

  it("keeps an infinity to its own row and column", function()
    ways.on_each_isa(function()
      local a = ty.tensor { { math.huge, 1 }, { 1, 1 } }
      values.expect({ math.huge, math.huge, math.huge, 2, 2, 2 }, a:matmul(ty.ones { 2, 3 }))
    end)
  end)

  it("is as precise in f32 as rounding allows", function()
    local a, b = ty.randn { 20, 1000 }, ty.randn { 1000, 70 }
    local wanted = summed_product(a:to "f64", b:to "f64"):to "f32"
    ways.on_each_isa(function(isa) values.expect(wanted, a:matmul(b), 1e-4, isa) end)
  end)

  describe("by a variable", function()
    local x, weight, run
    before_each(function()
      x, weight = whole({ 3, 70 }, "f32"), ty.param(whole({ 70, 70 }, "f32"))
      run = ways.compile(function(input) return input:matmul(weight) end, { x }, true)
      run(x)
    end)

    it("sees each value that is assigned between runs", function()
      for _ = 1, 4 do
        weight:assign(whole({ 70, 70 }, "f32"))
        collectgarbage() -- so that the next value may lie where an old one did
        values.expect(summed_product(x, weight), run(x))
        values.expect(summed_product(x, weight), run(x))
      end
    end)

    it("sees each update that a program makes", function()
      local start = weight + 0
      local step = ty.program(function()
        local before = x:matmul(weight)
        weight:assign(weight + 1)
        return before, x:matmul(weight)
      end)
      for turn = 1, 4 do
        local before, after = step:run()
        values.expect(summed_product(x, start + (turn - 1)), before)
        values.expect(summed_product(x, start + turn), after)
        values.expect(after, run(x))
      end
    end)

    it("is right in each iteration of a loop, transposed, and after it is assigned", function()
      local w, xs = ty.param(whole({ 900, 70 }, "f32")), whole({ 5, 1, 70 }, "f32")
      local prog = ty.program(function()
        local transposed = w:transpose()
        local function step(count, row) return count, row:matmul(transposed) end
        return (select(2, ty.scan(step, 0, ty.data("xs", xs.shape))))
      end)
      for _ = 1, 3 do
        values.expect(summed_product(xs, w:transpose()), prog:run { xs = xs }, 0)
        w:assign(whole({ 900, 70 }, "f32"))
      end
    end)

    it("tells views of one weight apart", function()
      local function products(input)
        return input:matmul(weight),
          input:matmul(weight:transpose()),
          input:matmul(weight[{ {}, { 1, 30 } }]),
          input:matmul(weight[{ {}, { 31, 60 } }]),
          input:matmul(weight:flip(1))
      end
      local compiled, wanted = ways.compile(products, { x }), { products(x) }
      for _ = 1, 2 do
        for i, got in ipairs { compiled(x) } do
          values.expect(wanted[i], got)
        end
      end
    end)

    it("stays right when the batch, the instruction set or the threads change", function()
      ways.on_each_isa(function()
        for threads, rows in ipairs { 1, 100, 6 } do
          local _ <close> = ty.config { threads = threads }
          local input = whole({ rows, 70 }, "f32")
          values.expect(summed_product(input, weight), run(input))
        end
      end)
    end)
  end)
end)
