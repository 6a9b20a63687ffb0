-- The f32 kernels that are chosen by shape, against the f64 ones, which share no code with them.
local ty = require "tycho"
local ways = require "spec.support.ways"
require "tycho.busted"

local function wide(list)
  return ty.map(function(x) return x:to "f64" end, list)
end

-- The result, and its gradients by all operands, under weights that tell the elements apart.
local function with_gradients(f, operands)
  return ty.jit(function()
    local y = f(table.unpack(operands))
    local weights = ty.range(1, y:numel()):sin():to(y.dtype):reshape(y.shape)
    return { y, table.unpack(ty.gradients((y * weights):sum(), operands)) }
  end)()
end

local function agrees(f, operands, label)
  local wanted, got = with_gradients(f, wide(operands)), with_gradients(f, operands)
  for i, x in ipairs(wanted) do
    local error = (got[i]:to "f64" - x):abs():max():item() / math.max(x:abs():max():item(), 1)
    assert.is_true(error < 1e-4, ("%s, result %d: off by %g"):format(label, i, error))
  end
  for _, threads in ipairs { 1, 5 } do
    local _ <close> = ty.config { threads = threads }
    for i, x in ipairs(with_gradients(f, operands)) do
      assert.is_true(x:tobytes() == got[i]:tobytes(), ("%s on %d threads"):format(label, threads))
    end
  end
end

describe("a 3×3 convolution of many channels", function()
  local x, w = ty.zeros({ 1, 16, 16, 16 }):put({ 1, {}, 6, 6 }, 1), ty.ones { 16, 16, 3, 3 }
  local counts = ty.zeros(x.shape):put({ 1, {}, { 5, 7 }, { 5, 7 } }, 16)
  local function spread(image) return image:conv2d(w, nil, { padding = 1 }) end

  it("sums whole numbers exactly, and so do its gradients", function()
    assert.equal(counts, spread(x))
    assert.equal(counts, ty.grad(function(image) return (spread(image) * x):sum() end)(x))
    local function loss(weight) return (x:conv2d(weight, nil, { padding = 1 }) * x):sum() end
    assert.equal(w:zeros_like():put({ {}, {}, 2, 2 }, 1), ty.grad(loss)(w))
  end)

  it("follows the option precision after it was compiled", function()
    for _, run in ipairs { ty.jit(spread), ways.compile(spread, { x }) } do
      assert.equal(counts, run(x))
      do
        local _ <close> = ty.config { precision = "fast" }
        assert.not_equal(counts, run(x))
        assert.all_close(counts, run(x), { atol = 1e-3 })
      end
      assert.equal(counts, run(x))
    end
  end)
end)

describe("a fast 3×3 convolution of many channels #threads", function()
  local old
  before_each(function()
    old = ty.config { precision = "fast" }
    ty.seed(1)
  end)
  after_each(function() ty.config(old) end)

  it("agrees with f64 at odd sizes and every padding, with an epilogue too", function()
    local cases = {
      { 2, 16, 16, 14, 14, 1 },
      { 3, 17, 35, 9, 13, 0 },
      { 1, 40, 70, 21, 6, 2 },
      { 9, 24, 16, 7, 7, { 1, 0 } },
      { 1, 32, 48, 7, 7, 1 },
    }
    ways.on_each_isa(function(isa)
      for i, case in ipairs(cases) do
        local n, channels, filters, height, width, padding = table.unpack(case)
        local operands = {
          ty.randn { n, channels, height, width },
          ty.randn { filters, channels, 3, 3 } * 0.1,
          ty.randn { filters },
        }
        local function f(x, w, b) return x:conv2d(w, b, { padding = padding }):tanh() end
        agrees(f, operands, ("%s, case %d"):format(isa, i))
      end
    end)
  end)

  it("keeps a NaN and an infinity within their windows", function()
    local w = ty.ones { 16, 16, 3, 3 }
    for _, odd in ipairs { 0 / 0, math.huge } do
      local y = ty.ones({ 2, 16, 16, 16 }):put({ 1, 1, 6, 6 }, odd):conv2d(w, nil, { padding = 1 })
      assert.equal(16 * 9, (~y:isfinite()):sum():item())
    end
  end)

  it("follows a weight that changes between runs", function()
    local w, x = ty.param(ty.ones { 16, 16, 3, 3 }), ty.ones { 1, 16, 20, 20 }
    local prog = ty.program(function() return ty.data("x", x.shape):conv2d(w):mean() end)
    for value = 1, 3 do
      w:assign(ty.full(w.shape, value + 0.0))
      assert.near(144 * value, prog:run({ x = x }):item(), 1e-2)
      assert.near(144 * value, prog:run({ x = x }):item(), 1e-2)
    end
  end)
end)

describe("max pooling of many planes #threads", function()
  it("agrees with f64, ties and overlaps included", function()
    local windows = {
      { 2, {} },
      { 3, { stride = 2, padding = 1 } },
      { { 2, 3 }, { stride = 1, dilation = 2 } },
      { 3, { ceil_mode = true } },
    }
    ways.on_each_isa(function(isa)
      for i, window in ipairs(windows) do
        local x = ty.randint(1, 4, { 3, 7, 11, 10 }):to "f32"
        agrees(function(a) return a:relu():max_pool2d(window[1], window[2]) end, { x }, isa .. i)
      end
    end)
  end)
end)

describe("a product #threads", function()
  it(
    "agrees with f64 when it is thin, deep or has awkward strides, in each transposition",
    function()
      local sizes =
        { { 1, 300, 70 }, { 3, 9, 531 }, { 500, 1, 37 }, { 77, 4, 600 }, { 29, 100, 512 } }
      ways.on_each_isa(function(isa)
        for _, size in ipairs(sizes) do
          local m, n, k = table.unpack(size)
          for form = 0, 3 do
            local function f(a, b)
              return (form & 1 == 1 and a:transpose() or a):matmul(
                form & 2 == 2 and b:transpose() or b
              )
            end
            local a, b =
              form & 1 == 1 and { k, m } or { m, k }, form & 2 == 2 and { n, k } or { k, n }
            agrees(f, { ty.randn(a), ty.randn(b) }, ("%s %d×%d×%d %d"):format(isa, m, n, k, form))
          end
        end
      end)
    end
  )

  it("has the same bits when threads share its depth, also with ops fused after it", function()
    for _, size in ipairs { { 33, 21, 3001 }, { 64, 64, 2560 } } do
      local m, n, k = table.unpack(size)
      local function f(a, b, bias) return (a:transpose():matmul(b) / k + bias):tanh() end
      agrees(f, { ty.randn { k, m }, ty.randn { k, n }, ty.randn { n } }, "depth " .. k)
    end
  end)

  it("has the same bits with a weight that is kept packed, for any number of rows", function()
    local w = ty.param(ty.randn { 410, 90 })
    local prog = ty.program(function() return ty.data("x", { "rows", 410 }):matmul(w) end)
    ways.on_each_isa(function()
      for _, rows in ipairs { 8, 9, 13, 16, 29, 95, 96, 150 } do
        local x = ty.randn { rows, 410 }
        for _ = 1, 3 do
          assert.all_close(x:matmul(w + 0), prog:run { x = x }, { rtol = 0, atol = 0 })
        end
      end
    end)
  end)

  it("reads weights of f16 and bf16 in place, with the bits that their f32 copy gives", function()
    for _, dtype in ipairs { "f16", "bf16" } do
      for _, rows in ipairs { 1, 3, 40 } do
        local w, x = ty.param(ty.randn({ 301, 301 }):to(dtype)), ty.randn { rows, 301 }
        local function f(a) return { a:matmul(w:to "f32"), a:matmul(w:to("f32"):transpose()) } end
        local prog = ty.program(function() return f(ty.data("x", x.shape)) end)
        collectgarbage()
        local before = ty.memory().live
        local got = prog:run { x = x }
        assert.is_true(ty.memory().live - before < 301 * 301 * 2)
        for i, wanted in ipairs(f(x)) do
          assert.all_close(wanted, got[i], { rtol = 0, atol = 0 })
          assert.all_close(
            wanted,
            ty.parse(tostring(prog:lower()), { variables = prog:variables() }):run({ x = x })[i]
          )
        end
      end
    end
  end)
end)

describe("a copy of a transposed matrix #threads", function()
  it("puts each element in its place, in whole tiles and at their edges", function()
    for _, dtype in ipairs { "f32", "f64", "i64" } do
      for _, shape in ipairs { { 1, 64, 256 }, { 3, 131, 67 }, { 2, 33, 200 }, { 2, 300, 8 } } do
        local batch, rows, columns = table.unpack(shape)
        local whole = ty.range(0, batch * rows * 256 - 1):to(dtype):reshape { batch, rows, 256 }
        local x = whole[{ {}, {}, { 1, columns } }]
        for _, backwards in ipairs { false, true } do
          local wanted = {}
          for i = 0, x:numel() - 1 do
            local matrix, column, row = i // (rows * columns), i // rows % columns, i % rows
            wanted[i + 1] = (matrix * rows + (backwards and rows - 1 - row or row)) * 256 + column
          end
          local got = (backwards and x:flip(2) or x):transpose(2, 3):flatten()
          assert.is_true(ty.tensor(wanted):to(dtype):tobytes() == got:tobytes())
        end
      end
    end
  end)
end)

describe("a sparse product #threads", function()
  it("takes each place of a mask once and in order, whatever its entries", function()
    local a, b = ty.tensor { { 1.0 }, { 2.0 } }, ty.tensor { { 10.0, 100.0 } }
    for _, indices in ipairs { { { 1, 2, 2 }, { 2, 1, 1 } }, { { 2, 1, 2 }, { 1, 2, 1 } } } do
      local y = ty.masked_matmul(a, b, ty.sparse.coo(ty.tensor(indices), ty.ones { 3 }, { 2, 2 }))
      assert.same({ { 1, 2 }, { 2, 1 } }, y:indices():totable())
      assert.same({ 100, 20 }, y:values():totable())
    end
  end)

  it("agrees with the dense one at every width, whatever the order of the entries", function()
    ty.seed(2)
    for _, dtype in ipairs { "f32", "f64" } do
      local dense = (ty.randn { 37, 29 } - 1):relu():to(dtype)
      local coo = dense:to_coo()
      local backwards = ty.sparse.coo(coo:indices():flip(2), coo:values():flip(), dense.shape)
      for _, width in ipairs { 1, 3, 4, 8, 23, 64, 127, 250 } do
        local x = ty.randn({ 29, width }):to(dtype)
        for _, sparse in ipairs { dense:to_csr(), backwards } do
          assert.all_close(dense:matmul(x), sparse:matmul(x), { atol = 1e-5 })
          local a = ty.randn({ 37, width }):to(dtype)
          local masked = ty.masked_matmul(a, x:transpose(), sparse):to_dense()
          assert.all_close(a:matmul(x:transpose()) * dense:ne(0), masked, { atol = 1e-4 })
        end
      end
    end
  end)

  it("does not remember the entries that a variable of indices once had", function()
    local indices = ty.state(ty.tensor { { 1, 2 }, { 1, 2 } })
    local function product()
      return ty.sparse
        .coo(indices, ty.tensor { 1.0, 2.0 }, { 2, 2 })
        :matmul(ty.tensor { 10.0, 1.0 })
    end
    local flip = ty.program(function() indices:assign(3 - indices) end)
    assert.same({ 10, 2 }, product():totable())
    flip:run()
    assert.same({ 20, 1 }, product():totable())
  end)
end)

describe("an f64 product #threads", function()
  it("agrees with sums of products for vectors and for halved tiles, however they lie", function()
    ty.seed(3)
    local function forms(rows, columns)
      local spaced =
        ty.randn({ 2 * rows, 2 * columns }, "f64")[{ { 1, -1, step = 2 }, { 1, -1, step = 2 } }]
      return {
        ty.randn({ rows, columns }, "f64"),
        ty.randn({ columns, rows }, "f64"):transpose(),
        spaced,
      }
    end
    for _, size in ipairs {
      { 1, 7, 600 },
      { 600, 7, 1 },
      { 1, 9, 1 },
      { 5, 1, 1 },
      { 1, 1, 5 },
      { 35, 900, 17 },
      { 17, 900, 35 },
    } do
      for _, a in ipairs(forms(size[1], size[2])) do
        for _, b in ipairs(forms(size[2], size[3])) do
          assert.all_close((a:unsqueeze(3) * b):sum(2), a:matmul(b), { atol = 1e-11 })
        end
      end
    end
  end)
end)

describe("a few rows times a large matrix #threads", function()
  it("agree with f64, with an epilogue too", function()
    ty.seed(4)
    for _, size in ipairs { { 1, 771, 769 }, { 3, 1025, 523 } } do
      local operands = { ty.randn { size[1], size[2] } / 30, ty.randn { size[2], size[3] } }
      agrees(function(a, b) return a:matmul(b):tanh() end, operands, table.concat(size, " "))
    end
  end)
end)

describe("the last columns of a product", function()
  it("agree with f64 at each width, in sums of one run and of several", function()
    ty.seed(5)
    ways.on_each_isa(function(isa)
      for n = 5, 68 do
        local m, k = 7 + n % 6, n % 2 == 0 and 9 or 400
        local a, b = ty.randn { m, k }, ty.randn { k, n }
        local error = (a:matmul(b):to "f64" - a:to("f64"):matmul(b:to "f64")):abs():max():item()
        assert.is_true(error < 1e-3, ("%s, %d columns: off by %g"):format(isa, n, error))
      end
    end)
  end)
end)

describe("a convolution of stride 2 with many filters #threads", function()
  it("agrees with f64 for short rows and long ones", function()
    ty.seed(6)
    for _, width in ipairs { 5, 8, 9, 23 } do
      local operands = { ty.randn { 1, 5, 9, width }, ty.randn { 130, 5, 3, 3 } }
      local function f(x, w) return x:conv2d(w, nil, { stride = 2, padding = 1 }) end
      agrees(f, operands, "width " .. width)
    end
  end)
end)

describe("the product of a short row", function()
  it("is taken in order, so that large and small factors cancel", function()
    ways.on_each_isa(function()
      assert.near(1, ty.tensor({ 1e30, 1e-30, 1e30, 1e-30 }):prod():item(), 1e-6)
      assert.equal(0, ty.tensor({ 1e30, 0, 1e30 }):prod():item())
    end)
  end)
end)
