-- Each sparse op against its dense equivalent, and its gradients against finite differences.
local core = require "tycho.core"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

-- Five entries of a [4, 3] matrix: out of order, with a repeat and an empty row.
local ROWS, COLUMNS = { 1, 1, 3, 3, 4 }, { 3, 1, 2, 2, 1 }
local indices = ty.tensor { { 3, 1, 4, 3, 1 }, { 2, 3, 1, 2, 1 } }
local shuffle = ty.tensor { 3, 1, 5, 4, 2 }

local function csr(v)
  return ty.sparse.csr(ty.tensor { 1, 3, 3, 5, 6 }, ty.tensor(COLUMNS, "i32"), v, { 4, 3 })
end
local function coo(v) return ty.sparse.coo(indices, v:take(1, shuffle), { 4, 3 }) end
local function dense(v)
  local spread = values.generate({ 12, 5 }, v.dtype, function(i)
    local position, entry = (i - 1) // 5 + 1, (i - 1) % 5 + 1
    return position == (ROWS[entry] - 1) * 3 + COLUMNS[entry] and 1 or 0
  end)
  return spread:matmul(v):reshape { 4, 3 }
end
local stored = dense(ty.ones { 5 }):gt(0)

-- `of(make, v, x)` gets a function that makes the matrix from its values `v`, and a dense `x` of
-- the shape `x`. With `dense` for `make` it gives the expected result, unless there is a `wanted`.
local cases = {
  { "to_dense sparse_coo sparse_csr", of = function(make, v) return make(v) end },
  { "coalesce", of = function(make, v) return make(v):coalesce() end, wanted = dense },
  { "to_coo", of = function(make, v) return make(v):to_coo() end, wanted = dense },
  { "to_csr", of = function(make, v) return make(v):to_csr() end, wanted = dense },
  {
    "from dense",
    x = { 2, 3 },
    of = function(_, _, x) return x:relu():to_csr():to_coo() end,
    wanted = function(_, x) return x:relu() end,
  },
  {
    "three axes",
    x = { 2, 1, 3 },
    of = function(_, _, x) return x:relu():to_coo():sin() end,
    wanted = function(_, x) return x:relu():sin() end,
  },
  {
    "sparse_values sparse_with_values",
    of = function(make, v) return make(v):with_values(make(v):values() ^ 2) end,
    wanted = function(v) return dense(v ^ 2) end,
  },
  {
    "sparse_indices sparse_offsets sparse_columns",
    of = function(make, v)
      local a, b = make(v):to_coo(), make(v):to_csr()
      return ty.sparse.coo(a:indices(), a:values(), a.shape)
        + ty.sparse.csr(b:offsets(), b:columns(), b:values(), b.shape)
    end,
    wanted = function(v) return 2 * dense(v) end,
  },
  {
    "sparse_rows",
    x = { 3, 2 },
    of = function(_, _, x) return (2 * ty.sparse.rows(ty.tensor { 4, 1, 4 }, x, 5)):coalesce() end,
    wanted = function(_, x)
      return ty.zeros({ 5, 2 }, x.dtype):index_add(1, ty.tensor { 4, 1, 4 }, 2 * x)
    end,
  },
  { "scaling", of = function(make, v) return -(3 * make(v) / 2) * v[1] end },
  { "sqrt", of = function(make, v) return make(v):abs():sqrt() end },
  { "times dense", x = { 4, 3 }, of = function(make, v, x) return x * make(v) end },
  { "times a row", x = { 3 }, of = function(make, v, x) return make(v) * x end },
  {
    "over a column",
    x = { 4 },
    of = function(make, v, x) return make(v) / x:exp():unsqueeze(2) end,
  },
  { "plus dense", x = { 4, 3 }, of = function(make, v, x) return x - make(v) end },
  {
    "minus sparse",
    x = { 4, 3 },
    of = function(make, v, x) return make(v) - x:relu():to_coo() end,
    wanted = function(v, x) return dense(v) - x:relu() end,
  },
  { "times a matrix", x = { 3, 9 }, of = function(make, v, x) return make(v):matmul(x) end },
  { "times a vector", x = { 3 }, of = function(make, v, x) return make(v):matmul(x) end },
  { "a matrix times", x = { 2, 4 }, of = function(make, v, x) return x:matmul(make(v)) end },
  { "a vector times", x = { 4 }, of = function(make, v, x) return x:matmul(make(v)) end },
  {
    "masked_matmul",
    x = { 4, 9 },
    of = function(make, v, x) return x:masked_matmul(x[{ { 1, 3 } }]:sin():transpose(), make(v)) end,
    wanted = function(_, x) return x:matmul(x[{ { 1, 3 } }]:sin():transpose()) * stored end,
  },
  {
    "softmax",
    of = function(make, v) return make(v):softmax() end,
    wanted = function(v) return stored:where(dense(v), -math.huge):softmax() end,
  },
  {
    "a branch and a loop",
    x = { 3 },
    of = function(make, v, x)
      local s = make(v)
      local _, carried, y = ty.while_loop(
        function(i) return i:lt(2) end,
        function(i, t, z)
          return i + 1, t:sin() + s, z:matmul(ty.ones({ 3, 4 }, v.dtype)):matmul(t):tanh()
        end,
        0,
        s,
        x
      )
      return ty.cond(y:sum():lt(9), function() return carried * y end, function() return s end)
    end,
  },
}
for name in ("abs relu tanh sin silu gelu expm1 atan"):gmatch "%w+" do
  cases[#cases + 1] = { name, of = function(make, v) return ty[name](make(v)) end }
end

-- Folds both gradients of a scalar function into a scalar, so that it can be differentiated again.
local function slope(f)
  return function(v, x)
    local g = ty.grad(function(p) return f(p[1], p[2]) end) { v, x }
    return g[1]:sin():sum() + g[2]:sin():sum()
  end
end

local function check_gradients(f, v, x)
  local function gradients(a, b)
    return ty.grad(function(p) return f(p[1], p[2]) end) { a, b }
  end
  assert.gradcheck(f, v, x)
  assert.same_compiled(gradients, v, x)
  assert.all_close(
    { gradients(v, x) },
    { ways.dynamic(gradients, v, x) },
    { rtol = 1e-9, atol = 1e-9 }
  )
end

describe("a sparse op", function()
  for _, case in ipairs(cases) do
    for kind, make in pairs { COO = coo, CSR = csr } do
      local function compute(v, x) return case.of(make, v, x):to_dense() end
      local function loss(v, x)
        return (compute(v, x) + 0.3):sin():sum() + (v:sum() * x:sum()) ^ 2 / 99
      end
      local function inputs(dtype)
        math.randomseed(7)
        return values.noise({ 5 }, dtype), values.noise(case.x or { 1 }, dtype)
      end

      it(("agrees with dense: %s, %s"):format(case[1], kind), function()
        for dtype, tolerance in pairs { f32 = 1e-5, f64 = 1e-12 } do
          local v, x = inputs(dtype)
          local wanted = case.wanted and case.wanted(v, x) or case.of(dense, v, x)
          values.expect(wanted, compute(values.strided(v), values.strided(x)), tolerance)
          for _, way in ipairs(ways.all) do
            values.expect(wanted, way.run(compute, v, x), tolerance, way.name)
          end
        end
      end)

      it(("has first and second gradients: %s, %s"):format(case[1], kind), function()
        check_gradients(loss, inputs "f64")
        check_gradients(slope(loss), inputs "f64")
      end)
    end
  end

  it("has a case here if it is public", function()
    local covered, found = {}, 0
    for _, case in ipairs(cases) do
      for name in case[1]:gmatch "%S+" do
        covered[name] = true
      end
    end
    for _, op in ipairs(core.op_table()) do
      if op.family == "Sparse values" and op.module then
        assert.is_true(covered[op.name], op.name)
        found = found + 1
      end
    end
    assert.is_true(found > 0)
  end)
end)
