local ty = require "tycho"
local ways = require "spec.support.ways"

describe("the number of threads changes no bit of #threads", function()
  ty.seed(1)
  local a, b, cube = ty.randn { 150, 530 }, ty.randn { 530, 333 }, ty.randn { 37, 300, 41 }
  local weight, rows = ty.param(b), ty.randint(1, 150, { 700 })

  local function same_bits(name, fn, ...)
    local inputs = { ... }
    it(name, function()
      for _, run in ipairs { ways.eager, ways.program } do
        local function bytes_on(threads)
          local _ <close> = ty.config { threads = threads }
          ty.seed(2)
          return run(fn, table.unpack(inputs)):tobytes()
        end
        local alone = bytes_on(1)
        assert.is_true(alone == bytes_on(2), "2 threads")
        assert.is_true(alone == bytes_on(5), "5 threads")
      end
    end)
  end

  same_bits("an f32 product", ty.matmul, a, b)
  same_bits("an f64 product", ty.matmul, a:to "f64", b:to "f64")
  same_bits("an integer product", ty.matmul, (a * 9):to("i64")[{ { 1, 20 } }], (b * 9):to "i64")
  same_bits("a batch of products", ty.matmul, cube, cube:transpose())
  same_bits("a long dot product", ty.matmul, ty.randn { 300007 }, ty.randn { 300007 })
  same_bits(
    "a batch of small products",
    ty.matmul,
    ty.randn { 9001, 3, 5 },
    ty.randn { 9001, 5, 3 }
  )
  same_bits("a product by a weight", function(x) return x:matmul(weight) end, a)
  same_bits("one row by a weight", function(x) return x:matmul(weight) end, a[1])
  for _, axes in ipairs { { 1 }, { 2 }, { 3 }, { 1, 3 }, { 1, 2, 3 } } do
    local over = " over axes " .. table.concat(axes, ", ")
    same_bits("a sum" .. over, function(x) return x:sum(axes) end, cube)
    same_bits("a variance" .. over, function(x) return x:var(axes) end, cube)
  end
  same_bits("argmax", function(x) return x:argmax(2) end, cube)
  same_bits("softmax", function(x) return x:softmax(2) end, cube)
  same_bits("a chain", function(x, y) return (x:gelu() * y + x:sin()):tanh() end, cube, cube[1])
  same_bits("a chain on a view", function(x) return x:transpose(1, 3):exp() + 1 end, cube)
  same_bits("take", function(x) return x:take(1, rows) end, a)
  same_bits("rand", function() return ty.rand { 100001 } end)
  same_bits("randn", function() return ty.randn({ 100001 }, "f64") end)
  same_bits("randint", function() return ty.randint(1, 1000, { 100001 }) end)
  same_bits("dropout", ty.dropout, cube)
end)
