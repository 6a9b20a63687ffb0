-- Linear systems and factorisations, checked by the equations that define them.
local outcome = require "spec.support.outcome"
local slopes = require "spec.support.slopes"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local gives, refuses = outcome.gives, outcome.refuses

local linalg = ty.linalg

local function f64(data) return ty.tensor(data, "f64") end
local function eye(n) return ty.eye(n, "f64") end
local function gram(a) return a:transpose():matmul(a) end
local function symmetric(a) return a + a:transpose() end

local function noise(shape)
  math.randomseed(3)
  return values.noise(shape)
end

local SINGULAR = f64 { { 1, 2 }, { 2, 4 } }
local SHAPES =
  { { 3, 3 }, { 2, 4, 2 }, { 2, 4 }, { 1, 1 }, { 70, 40 }, { 0, 2 }, { 2, 0 }, { 0, 2, 2 } }

describe("solve and inv", function()
  local A = noise { 2, 1, 3, 3 } + eye(3) * 2

  it("broadcast batches, from any layout", function()
    local b = values.noise { 4, 3, 2 }
    local function back(a, right) return a:matmul(linalg.solve(a, right)) end
    gives(b:expand { 2, 4, 3, 2 }, back, values.strided(A), values.strided(b))
    gives(eye(3):expand { 2, 1, 3, 3 }, function(a) return linalg.inv(a):matmul(a) end, A)
    slopes(linalg.solve, A, b)
    slopes(linalg.inv, A)
  end)

  it("take vectors, integers and empty systems", function()
    local a = ty.tensor { { 0, 2 }, { 4, 0 } }
    gives({ 0.5, 3 }, linalg.solve, a, ty.tensor { 6, 2 })
    assert.same({ { 0.5, 3 } }, linalg.solve(a:unsqueeze(1), ty.tensor { { 6, 2 } }):totable())
    gives(ty.zeros { 0, 0 }, linalg.inv, ty.zeros { 0, 0 })
  end)

  it("name the matrix that is singular, and shapes that do not fit", function()
    refuses("the matrix is singular", linalg.inv, SINGULAR)
    refuses("the matrix at [2] is singular", linalg.inv, ty.stack { eye(2), SINGULAR })
    refuses("must be square, not f32[2, 3]", linalg.inv, ty.ones { 2, 3 })
    refuses("it needs a matrix", linalg.inv, ty.ones { 2 })
    refuses("a row for each", linalg.solve, eye(2), eye(3))
    refuses("a row for each", linalg.solve, eye(2), f64(1))
    refuses("different float dtypes", linalg.solve, eye(2), ty.eye(2))
  end)
end)

describe("det", function()
  it("has the sign of the row swaps, and is 0 if singular and 1 if empty", function()
    gives(f64 { -2, 0 }, linalg.det, ty.stack { f64 { { 1, 2 }, { 3, 4 } }, SINGULAR })
    gives({ 1.0, 1.0 }, linalg.det, ty.zeros { 2, 0, 0 })
  end)

  it("has the cofactors as its gradient, at a singular matrix too", function()
    local function gradient(a) return ty.gradients(linalg.det(a), a) end
    values.expect({ 4, -2, -2, 1 }, ways.program(gradient, SINGULAR), 1e-12)
    values.expect({ 0, 0, 0, 0 }, ways.program(gradient, SINGULAR * 0), 1e-12)
    slopes(linalg.det, noise { 2, 3, 3 })
  end)
end)

describe("cholesky", function()
  it("reads the lower triangle, and gives the lower factor", function()
    gives({ { 2.0, 0 }, { 1, 3 } }, linalg.cholesky, ty.tensor { { 4, 0 / 0 }, { 2, 10 } })
    slopes(function(a) return linalg.cholesky(gram(a) + eye(3)) end, noise { 2, 3, 3 })
  end)

  it(
    "refuses a matrix that is not positive definite",
    function() refuses("is not positive definite", linalg.cholesky, f64 { { 1, 2 }, { 2, 1 } }) end
  )
end)

describe("the factors", function()
  local function expect_orthonormal(q)
    values.expect(eye(q:size(-1)):expand(gram(q).shape), gram(q), 1e-12)
  end

  it("of qr are orthonormal and triangular, and multiply back", function()
    for _, shape in ipairs(SHAPES) do
      local q, r = linalg.qr(noise(shape))
      expect_orthonormal(q)
      values.expect(r:triu(), r)
      gives(noise(shape), function(a) return ty.matmul(linalg.qr(a)) end, noise(shape))
    end
  end)

  it("of svd are orthonormal, square by default, and multiply back", function()
    local function back(a)
      local u, s, vt = linalg.svd(a, { full_matrices = false })
      return (u * s:unsqueeze(-2)):matmul(vt)
    end
    for _, shape in ipairs(SHAPES) do
      local u, s, vt = linalg.svd(noise(shape))
      assert.same({ shape[#shape - 1], shape[#shape] }, { u:size(-1), vt:size(-2) })
      expect_orthonormal(u)
      expect_orthonormal(vt)
      values.expect(s:sort { descending = true }, s)
      gives(noise(shape), back, noise(shape))
    end
  end)

  it("of eigh are orthonormal, and multiply back", function()
    local function back(a)
      local w, v = linalg.eigh(a:tril())
      return (v * w:unsqueeze(-2)):matmul(v:transpose())
    end
    for _, shape in ipairs(SHAPES) do
      local a = gram(noise(shape))
      expect_orthonormal(select(2, linalg.eigh(a)))
      gives(a, back, a)
    end
  end)

  it("each have gradients, for square, tall and wide matrices", function()
    for _, shape in ipairs { { 3, 3 }, { 2, 4, 2 }, { 2, 4 } } do
      for result = 1, 2 do
        slopes(function(a) return (select(result, linalg.qr(a))) end, noise(shape))
      end
      for result = 1, 3 do
        slopes(
          function(a) return select(result, linalg.svd(a, { full_matrices = false })) ^ 2 end,
          noise(shape)
        )
      end
      slopes(function(a) return (select(2, linalg.svd(a))) end, noise(shape))
    end
    for result = 1, 2 do
      slopes(
        function(a) return select(result, linalg.eigh(symmetric(a))) ^ 2 end,
        noise { 2, 3, 3 }
      )
    end
  end)

  it("pass gradients through values that repeat", function()
    local function by_eigh(a) return ty.gradients(linalg.eigh(a):sum(), a) end
    local function by_svd(a) return ty.gradients(select(2, linalg.svd(a)):sum(), a) end
    values.expect(eye(3), ways.program(by_eigh, eye(3)), 1e-12)
    values.expect(eye(3), ways.program(by_svd, eye(3)), 1e-12)
  end)

  it("have the dtype of the matrix", function()
    for _, dtype in ipairs { "f16", "bf16", "f32" } do
      local u, s, vt = linalg.svd(ty.tensor({ { 0, 2 }, { -3, 0 } }, dtype))
      assert.same({ dtype, dtype }, { u.dtype, vt.dtype })
      values.expect(ty.tensor({ 3, 2 }, dtype), s)
    end
  end)

  it("are refused for NaN, and for sizes that LAPACK cannot count", function()
    refuses("holds a NaN", linalg.svd, ty.full({ 2, 2 }, 0 / 0))
    refuses("holds a NaN", linalg.eigh, ty.full({ 2, 2 }, math.huge))
    assert.fails_with(
      { kind = "ResourceExhausted" },
      linalg.det,
      ty.ones({}):expand { 1 << 20, 1 << 20 }
    )
  end)
end)

describe("the gradient of a decomposition", function()
  local TALL = f64 { { 1, 2 }, { 3, 4 }, { 5, 7 }, { -2, 1 } }

  local function is_refused(words, fn, x)
    local ok, failure = pcall(ty.grad(fn), x)
    assert.is_false(ok)
    assert.matches(words, failure.message, 1, true)
    assert.is_number(failure.line)
  end

  it("flows through the span of the singular vectors beyond the shorter side", function()
    slopes(function(a) return ty.linalg.svd(a)[{ {}, 3 }] ^ 2 end, TALL[{ { 1, 3 } }])
    slopes(function(a)
      local rest = select(3, ty.linalg.svd(a))[{ { 3, 4 } }]
      return rest:transpose():matmul(rest)
    end, TALL:transpose())
  end)

  it("is refused for one of several vectors beyond the shorter side", function()
    is_refused("beyond the shorter side", function(a) return ty.linalg.svd(a)[{ 1, 3 }] end, TALL)
  end)

  it("is right for the nearest rotation to a matrix with equal singular values", function()
    local function rotation(a)
      local u, _, vt = ty.linalg.svd(a)
      return u:matmul(vt)[{ 1, 2 }]
    end
    values.expect({ 0, 0.5, -0.5, 0 }, ty.grad(rotation)(ty.eye(2, "f64")), 1e-12)
  end)

  it("is refused where it needs the vectors of a repeated value", function()
    is_refused("repeated", function(a)
      local w, v = ty.linalg.eigh(a)
      return (v * w:exp()):matmul(v:transpose())[{ 1, 2 }]
    end, ty.eye(2, "f64"))
    is_refused("repeated", function(a)
      local u, s, vt = ty.linalg.svd(a)
      return (u * s):matmul(vt)[{ 1, 2 }]
    end, ty.eye(2, "f64"))
  end)
end)

describe("matrices of all sizes", function()
  local function random(...)
    ty.seed(5)
    return ty.randn({ ... }, "f64")
  end

  -- Also checks that the results have the same bits on one thread and on three.
  local function results_of(fn, ...)
    local _ <close> = ty.config { threads = 1 }
    local alone = { fn(...) }
    ty.config { threads = 3 }
    for i, shared in ipairs { fn(...) } do
      values.expect(alone[i], shared)
    end
    return table.unpack(alone)
  end

  local function expect_orthonormal(q) values.expect(eye(q:size(-1)), gram(q), 1e-12) end

  it("are solved, and have the determinant of their factors", function()
    for _, n in ipairs { 2, 3, 4, 7, 8, 9, 16, 17, 41, 203 } do
      local a, b = random(n < 50 and 300 or 1, n, n), random(n, n + 30)
      values.expect(b:expand { #a, n, n + 30 }, a:matmul(results_of(linalg.solve, a, b)), 1e-8)
      local lower, upper = a:tril(-1) / n + eye(n), a:triu(1) / n + eye(n) * 2
      local turned = lower:matmul(upper):flip(2)
      local wanted = ty.full({ #a }, (-1) ^ (n // 2) * 2 ^ n, "f64")
      values.expect(wanted, results_of(linalg.det, turned), 1e-12)
      values.expect(upper:transpose(), results_of(linalg.cholesky, gram(upper)), 1e-12)
    end
  end)

  it("name the first that is singular, whichever thread meets it", function()
    local _ <close> = ty.config { threads = 3 }
    local batch = random(5000, 3, 3):put({ 4000, 2 }, 0):put({ 1700, 1 }, 0)
    refuses("the matrix at [1700] is singular", linalg.inv, batch)
    refuses("the matrix is singular", linalg.inv, random(150, 150):put({ {}, 77 }, 0))
  end)

  local function awkward(m, n)
    local a = random(m, n)
    local thin, ones = a[{ {}, { 1, 3 } }], ty.ones({ m, n }, "f64")
    local apart = a:put({ { 2, m }, 1 }, 0):put({ 1, { 2, n } }, 1e-310)
    return { a, a * 1e-40, apart, thin:matmul(random(3, n)), ones, ones:tril():triu(), ones * 0 }
  end

  it("have QR and singular vectors, also at a low rank or with repeated values", function()
    for _, shape in ipairs { { 96, 96 }, { 191, 97 }, { 131, 130 }, { 400, 100 }, { 70, 150 } } do
      for _, a in ipairs(awkward(table.unpack(shape))) do
        local unit = math.max(a:abs():max():item(), 1e-300)
        local q, r = results_of(linalg.qr, a)
        expect_orthonormal(q)
        values.expect(a / unit, q:matmul(r:triu()) / unit, 1e-11)
        for _, full in ipairs { false, true } do
          local u, s, vt = results_of(linalg.svd, a, { full_matrices = full })
          expect_orthonormal(u)
          expect_orthonormal(vt:transpose())
          values.expect(s:abs():sort { descending = true }, s)
          values.expect(
            a / unit,
            (u[{ {}, { 1, #s } }] * s):matmul(vt[{ { 1, #s } }]) / unit,
            1e-11
          )
        end
      end
    end
  end)

  it("have eigenvectors, also at a low rank or with repeated values", function()
    for _, n in ipairs { 96, 151 } do
      for _, a in ipairs(awkward(n, n)) do
        local unit = math.max(a:abs():max():item(), 1e-300)
        local w, v = results_of(linalg.eigh, symmetric(a):tril())
        expect_orthonormal(v)
        values.expect(w:sort(), w)
        values.expect(symmetric(a) / unit, (v * w):matmul(v:transpose()) / unit, 1e-11)
      end
    end
  end)

  it("have both kinds of vectors where they exceed the cache #slow", function()
    local a = symmetric(random(860, 860))
    local w, v = linalg.eigh(a)
    values.expect(a, (v * w):matmul(v:transpose()), 1e-10)
    local u, s, vt = linalg.svd(a[{ { 1, 640 }, { 1, 600 } }], { full_matrices = false })
    values.expect(a[{ { 1, 640 }, { 1, 600 } }], (u * s):matmul(vt), 1e-10)
  end)
end)
