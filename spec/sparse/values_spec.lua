local faults = require "spec.support.faults"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

local T = ty.tensor
local matrix = T { { 0, 2.0, 0 }, { 0, 0, 0 }, { 3, 0, 4 } }

describe("a sparse value", function()
  it("has a kind, a dtype, a shape, and parts that count from 1", function()
    local coo, csr = matrix:to_coo(), matrix:to_csr()
    assert.same({ "coo", "csr", "f32", { 3, 3 } }, { coo.kind, csr.kind, csr.dtype, csr.shape })
    assert.same({ { 1, 3, 3 }, { 2, 1, 3 } }, coo:indices():totable())
    assert.same({ 1, 2, 2, 4 }, csr:offsets():totable())
    assert.same({ 2, 1, 3 }, csr:columns():totable())
    assert.same({ 2, 3, 4 }, csr:values():totable())
    faults.says(csr, "offsets", "columns", "values")
  end)

  it("is sorted and summed by coalesce", function()
    local s = ty.sparse.coo(T { { 3, 1, 3 } }, T { 1, 2, 4 }, { 5 }):coalesce()
    assert.same({ { { 1, 3 } }, { 2, 5 } }, { s:indices():totable(), s:values():totable() })
  end)

  it("keeps every dtype", function()
    for dtype in ("bool i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64"):gmatch "%w+" do
      local x = matrix:to(dtype)
      values.expect(x, x:to_coo():to_csr():to_dense())
      values.expect(x, matrix:to_coo():to(dtype):to_dense())
      values.expect(x:matmul(x), x:to_csr():matmul(x))
      values.expect(x + x, (x:to_csr() + x:to_coo()):to_dense())
    end
  end)

  it("may have no entries, or no elements", function()
    for _, shape in ipairs { { 2, 3 }, { 0, 3 }, { 2, 0 } } do
      for _, way in ipairs(ways.all) do
        local function f(x, y) return (x:to_csr() + x:to_coo()):softmax():matmul(y) end
        values.expect(
          ty.zeros { shape[1], 2 },
          way.run(f, ty.zeros(shape), ty.ones { shape[2], 2 })
        )
      end
    end
  end)

  it("may stand for more elements than memory holds", function()
    local s = ty.sparse.coo(T { { 7, 7 }, { 1000000, 2 } }, T { 1.0, 1 }, { 1000000, 1000000 })
    local x = ty.ones { 1000000 }
    assert.equal(1, (s + s * x):to_csr():softmax():matmul(x):sum():item())
  end)

  it("has a softmax that bears large values, and rows of -inf", function()
    local s = T({ { 1000, 1000 }, { -math.huge, 0 } }):to_csr()
    assert.same({ 0.5, 0.5, 0 }, s:softmax():values():totable())
  end)

  it("has a gradient with its own entries", function()
    local g = ty.grad(function(s) return s:matmul(T { 1.0, 2, 3 }):sum() + s:values():sum() end)(
      matrix:to_csr()
    )
    assert.equal("csr", g.kind)
    assert.same({ { 2, 1, 3 }, { 3, 2, 4 } }, { g:columns():totable(), g:values():totable() })
  end)

  it("passes no gradient through detach", function()
    local g = ty.grad(function(x) return (x:to_coo():detach() * x):values():sum() end)(matrix)
    values.expect(matrix, g)
  end)

  it("leaves a program with as many entries as each run finds", function()
    local run = ways.compile(function(x) return x:to_csr() * 2 end, { matrix }, true)
    for _, x in ipairs { matrix, ty.eye(3), ty.ones { 2, 5 } } do
      values.expect(x * 2, run(x):to_dense())
    end
  end)

  it("keeps its value when the variable that it was made from changes", function()
    local v = ty.param(T { 1.0, 2 })
    local program = ty.program(function()
      local s = ty.sparse.coo(T { { 2, 1 } }, v, { 2 })
      v:assign(v + 1)
      return s
    end)
    local first, second = program:run {}, program:run {}
    assert.same({ { 1, 2 }, { 2, 3 } }, { first:values():totable(), second:values():totable() })
  end)

  it("gives products with the same bits on any number of threads", function()
    local a, x = (ty.rand { 300, 200 } - 0.8):relu(), ty.rand { 200, 40 }
    local function products(threads)
      local _ <close> = ty.config { threads = threads }
      local y = a:to_csr():matmul(x)
      return y, y:masked_matmul(x:transpose(), a:to_coo()):to_dense()
    end
    local one, many = { products(1) }, { products(3) }
    values.expect(a:matmul(x), one[1], 1e-5)
    values.expect(one[1], many[1])
    values.expect(one[2], many[2])
  end)
end)

describe("bad sparse input", function()
  local two = T { 1.0, 2 }
  local function coo(indices, v) return ty.sparse.coo(indices, v, { 2, 3 }) end
  local function csr(offsets, columns) return ty.sparse.csr(offsets, columns, two, { 2, 3 }) end
  local function rows(which, v) return ty.sparse.rows(which, v, 2) end
  local function product(a, b) return a:to_csr():matmul(b) end
  local function sum(a, b) return a:to_coo() + b:to_coo() end
  local function masked(a, b) return a:masked_matmul(b, matrix:to_csr()) end
  local function replaced(a, v) return a:to_coo():with_values(v) end
  local range, invalid = "OutOfRange", "InvalidArgument"
  local cases = {
    { range, "index 4 at [2, 2] is outside 1..3", coo, T { { 1, 2 }, { 1, 4 } }, two },
    { range, "count from 1", coo, T { { 0, 1 }, { 1, 1 } }, two },
    { invalid, "one row for each axis", coo, T { { 1, 2 } }, two },
    { invalid, "number of entries", coo, T { { 1 }, { 1 } }, two },
    { invalid, "must be integers", coo, ty.ones { 2, 2 }, two },
    { invalid, "first offset must be 1", csr, T { 0, 1, 2 }, T { 1, 2 } },
    { invalid, "must not fall", csr, T { 1, 9, 3 }, T { 1, 2 } },
    { invalid, "last offset must be 3", csr, T { 1, 2, 4 }, T { 1, 2 } },
    { invalid, "one more offset", csr, T { 1, 3 }, T { 1, 2 } },
    { range, "column -1 at [2]", csr, T { 1, 2, 3 }, T { 1, -1 } },
    { range, "row 3 at [1]", rows, T { 3, 1 }, two },
    { invalid, "[2]", product, matrix, two },
    { invalid, "shapes differ", sum, matrix, ty.eye(2) },
    { invalid, "[2, 3]", masked, ty.ones { 2, 3 }, matrix },
    { invalid, "inner sizes differ", masked, ty.ones { 3, 2 }, matrix },
    { invalid, "[2]", function(a, b) return a:to_coo() * b end, matrix, two },
    { invalid, "values must have the shape", replaced, matrix, two },
    { invalid, "for matrices", ty.to_csr, two },
    { invalid, "to_dense", function(a) return a:to_coo():exp() end, matrix },
    { invalid, "dense divisor", function(a) return 1 / a:to_coo() end, matrix },
    { invalid, "last axis", function(a) return a:to_csr():softmax(1) end, matrix },
    { invalid, "COO or CSR", ty.coalesce, matrix },
  }
  for i, case in ipairs(cases) do
    it(("is refused eagerly and in programs: %d, %s"):format(i, case[2]), function()
      for _, way in ipairs(ways.all) do
        faults.says(faults.raises(case[1], way.run, table.unpack(case, 3)), case[2])
      end
    end)
  end
end)
