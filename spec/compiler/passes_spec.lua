local assert = require "tycho.busted"
local faults = require "spec.support.faults"
local support = require "spec.compiler.support"
local ty = require "tycho"
local values = require "spec.support.values"

local nn, outline = ty.nn, support.outline
local KEEP, INF = { keepdims = true }, math.huge

-- A name would keep its value apart, to be fed and fetched, so the texts here use numbers.
local function parse(body) return ty.parse("program {\n" .. body .. "\n}") end
local function optimize(prog, ...) return prog:optimize { without = { "fuse", ... } } end

local function names_in(text)
  local names = {}
  for name in text:gsub("constant%(", ""):gmatch "(%w+)%(" do
    names[#names + 1] = name
  end
  return table.concat(names, " ")
end

describe("algebra", function()
  local EDGES = {
    f32 = { 0, -0.0, 1.5, -3, INF, -INF, 0 / 0, 1e-45, 3e38 },
    f64 = { 0, -0.0, 0.1, -3, INF, -INF, 0 / 0, 5e-324, 1e308 },
    i32 = { 0, 1, -1, 7, -300, 300, 2147483647, -2147483648, 16777217 },
    u8 = { 0, 1, 2, 3, 127, 128, 129, 254, 255 },
  }

  -- %1 is x, %2 is x backwards, and %3 is the number. The last op is %9.
  local function becomes(expected, dtype, number, ops)
    it(("makes '%s' of %s with %s in %s"):format(expected, ops, number, dtype), function()
      local head = "%x = input() : T[n] %y = input() : T[n] %3 = constant() value=N : T[]\n"
      local body = ops:gsub("%%1", "%%x"):gsub("%%2", "%%y")
      local prog = parse(head:gsub("[TN]", { T = dtype, N = number }) .. body .. " yield(%9)")
      local x = ty.tensor(EDGES[dtype], dtype)
      local feed, untouched = { x = x, y = x:flip(1) }, optimize(prog, "algebra")
      assert.equal(expected, outline(optimize(prog)))
      assert.equal(names_in(ops), outline(untouched))
      assert.same(support.bits(untouched:run(feed)), support.bits(prog:run(feed)))
    end)
  end

  becomes("", "f32", "1", "%9 = mul(%3, %1)")
  becomes("", "f32", "1", "%9 = div(%1, %3)")
  becomes("", "f32", "1", "%9 = pow(%1, %3)")
  becomes("", "f32", "0", "%9 = sub(%1, %3)")
  becomes("", "f32", "-0.0", "%9 = add(%1, %3)")
  becomes("", "i32", "0", "%9 = add(%1, %3)")
  becomes("neg", "f32", "-1", "%9 = mul(%1, %3)")
  becomes("neg", "f64", "-1", "%9 = div(%1, %3)")
  becomes("mul", "f32", "8", "%9 = div(%1, %3)")
  becomes("", "f32", "0", "%4 = neg(%1) %9 = neg(%4)")
  becomes("sub", "f32", "0", "%4 = neg(%2) %9 = add(%4, %1)")
  becomes("add", "u8", "0", "%4 = neg(%2) %9 = sub(%1, %4)")
  becomes("mul", "f32", "0", "%4 = neg(%1) %5 = neg(%2) %9 = mul(%4, %5)")
  becomes("abs", "i32", "0", "%4 = neg(%1) %9 = abs(%4)")
  for _, name in ipairs { "abs", "relu", "floor", "round" } do
    becomes(name, "f32", "0", ("%%4 = %s(%%1) %%9 = %s(%%4)"):format(name, name))
  end
  becomes("", "f32", "0", "%4 = cast(%1) dtype=f64 %9 = cast(%4) dtype=f32")
  becomes("", "f32", "0", "%4 = constant() value=true %9 = where(%4, %1, %2)")
  becomes("", "f32", "0", "%4 = constant() value=false %9 = where(%4, %1, %2)")

  becomes("mul", "f32", "0", "%9 = mul(%1, %3)")
  becomes("add", "f32", "0", "%9 = add(%1, %3)")
  becomes("sub", "f32", "-0.0", "%9 = sub(%1, %3)")
  becomes("sub", "f32", "0", "%9 = sub(%3, %1)")
  becomes("div", "f32", "1", "%9 = div(%3, %1)")
  becomes("div", "f32", "3", "%9 = div(%1, %3)")
  becomes("div", "f32", "0", "%9 = div(%1, %1)")
  becomes("sub", "f32", "0", "%9 = sub(%1, %1)")
  becomes("exp log", "f32", "0", "%4 = exp(%1) %9 = log(%4)")
  becomes("neg abs", "u8", "0", "%4 = neg(%1) %9 = abs(%4)")
  becomes("cast cast", "f64", "0", "%4 = cast(%1) dtype=f32 %9 = cast(%4) dtype=f64")
  becomes("cast cast", "i32", "0", "%4 = cast(%1) dtype=i8 %9 = cast(%4) dtype=i32")

  it("keeps a product with ones that broadcasts", function()
    local prog =
      parse "%x = input() : f32[3] %2 = constant() value=1 : f32[2, 3] %3 = mul(%x, %2) yield(%3)"
    assert.same({ { 1, 2, 3 }, { 1, 2, 3 } }, prog:run({ x = { 1, 2, 3 } }):totable())
  end)

  it("drops an expand only where the op broadcasts to that shape anyway", function()
    local head = "%x = input() : f32[3] %y = input() : f32[2, 3] %3 = expand(%x) shape=[2, 3] "
    assert.equal("add", outline(optimize(parse(head .. "%4 = add(%3, %y) yield(%4)"))))
    assert.equal("expand add", outline(optimize(parse(head .. "%4 = add(%3, %x) yield(%4)"))))
  end)

  it("keeps the double 0.1 in f64", function()
    local prog = ty.program(function() return (ty.data("x", {}, "f64") * 0.1 * 1) ^ 0.1 end)
    assert.near((3 * 0.1) ^ 0.1, prog:optimize():lower():run({ x = 3 }):item(), 1e-15)
  end)
end)

describe("folding of views", function()
  local function becomes(expected, ops)
    it(("makes '%s' of %s"):format(expected, ops), function()
      local prog = parse("%x = input() : f32[2, 3, 3] " .. ops .. " yield(%9)")
      local feed, untouched = { x = values.counting({ 2, 3, 3 }, "f32") }, optimize(prog, "views")
      assert.equal(expected, outline(optimize(prog)))
      assert.equal(names_in(ops), outline(untouched))
      assert.equal(untouched:run(feed), prog:run(feed))
    end)
  end
  local SWAP = " axes=[1, 3, 2] "

  becomes("", "%2 = detach(%x) %3 = reshape(%2) shape=[2, 3, 3] %9 = expand(%3) shape=[2, 3, 3]")
  becomes("", "%2 = permute(%x)" .. SWAP .. "%9 = permute(%2)" .. SWAP)
  becomes("permute", "%2 = permute(%x) axes=[2, 3, 1] %9 = permute(%2)" .. SWAP)
  becomes("reshape", "%2 = reshape(%x) shape=[18] %9 = reshape(%2) shape=[6, 3]")
  becomes("expand", "%2 = expand(%x) shape=[1, 2, 3, 3] %9 = expand(%2) shape=[4, 2, 3, 3]")
  becomes("neg", "%2 = permute(%x)" .. SWAP .. "%3 = neg(%2) %9 = permute(%3)" .. SWAP)
  becomes("permute matmul", "%2 = matmul(%x, %x) %9 = permute(%2)" .. SWAP)

  becomes("permute", "%9 = permute(%x)" .. SWAP)
  becomes("matmul permute", "%2 = matmul(%x, %x) %9 = permute(%2) axes=[2, 1, 3]")
  becomes(
    "matmul permute add",
    "%2 = matmul(%x, %x) %3 = permute(%2)" .. SWAP .. "%9 = add(%2, %3)"
  )

  it("keeps a reshape that may fail, so that it fails at its own line", function()
    local prog = parse [[%x = input() : f32[n]
      %2 = reshape(%x) shape=[2, 3]  -- model.lua:7
      %3 = reshape(%2) shape=[6]  -- model.lua:8
      yield(%3)]]
    assert.fails_with({ line = 7 }, prog.run, prog, { x = { 1, 2 } })
  end)

  it("gets through a long chain", function()
    local prog = ty.program(function()
      local x = ty.data("x", { 2, 3 })
      for _ = 1, 2001 do
        x = x:transpose():abs()
      end
      return x
    end)
    assert.equal(ty.ones { 3, 2 }, prog:run { x = -ty.ones { 2, 3 } })
  end)
end)

describe("folding of constants", function()
  it("computes what is constant, unless told not to", function()
    local prog = parse "%1 = constant() value=3 %2 = mul(%1, %1) %3 = add(%2, %1) yield(%3)"
    assert.equal("", outline(optimize(prog)))
    assert.equal("mul add", outline(optimize(prog, "fold")))
    assert.equal(12, prog:run():item())
  end)

  it("leaves large results, NaNs and random numbers to the run", function()
    local large = parse "%1 = constant() value=3 : f32[100, 100] %2 = exp(%1) yield(%2)"
    assert.equal("exp", outline(optimize(large)))
    assert.equal("log", outline(optimize(parse "%1 = constant() value=-1 %2 = log(%1) yield(%2)")))
    local draws = ty.program(function() return ty.rand { 4 } end):optimize()
    assert.is_not.equal(draws:run(), draws:run())
  end)

  it("never raises for a branch that does not run", function()
    local prog = parse [[%p = input() : bool[]
      %1 = constant() value=1 : i64[]
      %2 = constant() value=0 : i64[]
      %3 = if(%p) {
        %4 = idiv(%1, %2)  -- model.lua:9
        yield(%4)
      } { yield(%1) }
      yield(%3)]]
    assert.equal(1, prog:run({ p = false }):item())
    assert.fails_with({ line = 9, message = "division by zero" }, prog.run, prog, { p = true })
  end)

  it("takes a part straight from a tuple", function()
    local prog = support.program(
      function(x) return ty.tuple({ x:exp(), -x }):pick(2) end,
      { ty.ones { 2 } }
    )
    assert.equal("neg", outline(optimize(prog)))
  end)
end)

describe("merging", function()
  it("makes one op of equal ones, and lists both lines in an error", function()
    local prog = parse [[%x = input() : i64[2]
      %2 = idiv(%x, %x)  -- model.lua:3
      %3 = idiv(%x, %x)  -- model.lua:4
      yield(%2, %3)]]
    assert.equal("idiv", outline(optimize(prog)))
    assert.equal("idiv idiv", outline(optimize(prog, "merge")))
    assert.same({ 2, 3 }, faults.ops_named(optimize(prog), "idiv")[1].origins)
    assert.fails_with({ line = 3, text = "model.lua:4" }, prog.run, prog, { x = { 1, 0 } })
  end)

  it("tells attributes, the order of operands and the two zeros apart", function()
    local prog = parse [[%x = input() : f32[2, 2] %y = input() : f32[2, 2]
      %3 = sum(%x) axes=[1] %4 = sum(%x) axes=[2] %5 = sub(%x, %y) %6 = sub(%y, %x)
      %7 = constant() value=0 %8 = constant() value=-0.0 %9 = div(%x, %7) %10 = div(%x, %8)
      yield(%3, %4, %5, %6, %9, %10)]]
    assert.equal("sum sum sub sub div div", outline(optimize(prog)))
  end)

  it("never merges two draws", function()
    local a, b = ty.program(function() return ty.rand { 4 }, ty.rand { 4 } end):optimize():run()
    assert.is_not.equal(a, b)
  end)
end)

describe("dead code", function()
  it("goes, but a check stays", function()
    local prog = parse "%x = input() : f32[2] %2 = exp(%x) %3 = sin(%2) %4 = neg(%x) yield(%4)"
    assert.equal("neg", outline(optimize(prog)))
    assert.equal("exp sin neg", outline(optimize(prog, "dead_code")))
    local checked, feed = support.program(function(x)
      ty.check(x:gt(1), "too small")
      return x
    end, { ty.tensor(0.5) })
    assert.fails_with({ message = "too small" }, checked.run, checked:optimize(), feed)
  end)

  it("includes what a loop carries, or a branch gives, for nobody", function()
    local prog, feed = support.program(function(x)
      local _, _, kept = ty.while_loop(
        function(i) return i:lt(3) end,
        function(i, unused, a, b) return i + 1, unused:sin(), a * b, b:abs() end,
        0,
        x,
        x,
        x
      )
      return (
        ty.cond(x:lt(0), function() return kept, x:cos() end, function() return x, x:tan() end)
      )
    end, { ty.tensor(-2.0) })
    assert.equal("while { lt } { add mul abs } lt if { } { }", outline(optimize(prog)))
    assert.equal(16, prog:run(feed):item())
  end)
end)

describe("the gradient by a tensor that was cut", function()
  local x = values.noise { 6, 4 }
  local function check(wanted, sums, loss)
    for _, symbolic in ipairs { false, true } do
      local prog = ty.program(function()
        local input = ty.data("x", { 6, symbolic and "n" or 4 }, "f64")
        return ty.gradients(loss(input), input)
      end)
      local optimized = optimize(prog)
      assert.equal(sums, #faults.ops_named(optimized, "put_slice"))
      assert.all_close(ty.tensor(wanted, "f64"):unsqueeze(2) * x, optimized:run { x = x })
    end
  end
  local function squares(part, factor) return (part * part):sum() * (factor / 2) end

  it("is joined from the parts, with zeros between them", function()
    check(
      { 0, 3, 3, 0, 5, 1 },
      0,
      function(a) return squares(a[-1], 1) + squares(a[{ { 2, 3 } }], 3) + squares(a[5], 5) end
    )
  end)

  it("is added to that of other uses", function()
    check(
      { 3, 4, 1, 1, 1, 1 },
      0,
      function(a) return squares(a[1], 2) + squares(a[2], 3) + squares(a, 1) end
    )
  end)

  it("stays a sum if the parts overlap", function()
    check(
      { 2, 5, 3, 0, 0, 0 },
      2,
      function(a) return squares(a[{ { 1, 2 } }], 2) + squares(a[{ { 2, 3 } }], 3) end
    )
  end)
end)

describe("hoisting", function()
  local prog = parse [[%n = input() : i64[] %x = input() : i64[2] %d = input() : i64[2]
    %1 = constant() value=0 : i64[]
    %2 = constant() value=1 : i64[]
    %3, %4 = while(%1, %x) (%5: i64[], %6: i64[2]) {
      %7 = lt(%5, %n)
      yield(%7, %5, %6)
    } (%8: i64[], %9: i64[2]) {
      %10 = mul(%x, %x)
      %11 = neg(%10)
      %12 = idiv(%11, %d)  -- model.lua:5
      %13 = add(%9, %12)
      %14 = add(%8, %2)
      yield(%14, %13)
    }
    yield(%4)]]

  it("moves what is the same in each turn, unless it may fail", function()
    assert.equal("mul neg while { lt } { idiv add add }", outline(optimize(prog)))
    assert.equal("while { lt } { mul neg idiv add add }", outline(optimize(prog, "hoist")))
    assert.same({ -4, -6 }, prog:run({ n = 3, x = { 2, 3 }, d = { 2, 3 } }):totable())
  end)

  it("raises nothing for a loop that takes no turn", function()
    assert.same({ 2, 3 }, prog:run({ n = 0, x = { 2, 3 }, d = { 0, 0 } }):totable())
    assert.fails_with({ line = 5 }, prog.run, prog, { n = 1, x = { 2, 3 }, d = { 0, 0 } })
  end)

  it("makes one product of a running sum of thin ones, if the loop keeps an array", function()
    local function gram(xs)
      local function step(sum, x) return sum + x:transpose(1, 2):matmul(x), x:sum() end
      return ty.scan(step, ty.zeros({ 40, 40 }, "f64"), xs)
    end
    for _, time in ipairs { 0, 1, 5 } do
      local xs = values.noise { time, 2, 40 }
      local summed, feed = support.program(gram, { xs })
      assert.is_nil(outline(optimize(summed)):match("while %b{} (%b{})"):find "matmul")
      local rows = xs:reshape { time * 2, 40 }
      assert.all_close(rows:transpose(1, 2):matmul(rows), (summed:run(feed)), { atol = 1e-9 })
    end
  end)

  it("leaves that sum in a loop that runs in constant memory", function()
    local summed = support.program(function(x, count)
      local function body(i, sum)
        local row = x * i
        return i + 1, sum + row:transpose(1, 2):matmul(row)
      end
      local zeros = ty.zeros({ 40, 40 }, "f64")
      return ty.while_loop(function(i) return i:lt(count) end, body, ty.tensor(0), zeros)
    end, { values.noise { 2, 40 }, ty.tensor(3) })
    assert.matches("matmul", outline(optimize(summed)):match "while %b{} (%b{})")
  end)

  describe("in the gradient of a recurrent layer", function()
    local function slopes(xs, first, w, u)
      local function cell(h, x) return (x:matmul(w) + h:matmul(u):matmul(u:transpose(1, 2))):tanh() end
      return table.unpack(ty.gradients(ty.scan(cell, first, xs):sum(), { w, u }))
    end
    local function products_in_last_loop(optimized)
      return select(2, outline(optimized):match(".*while %b{} (%b{})"):gsub("matmul", ""))
    end
    local function inputs(time, batch, width)
      local w, u = values.noise { 70, width } / 9, values.noise { width, width } / 9
      return { values.noise { time, batch, 70 }, values.noise { batch, width }, w, u }
    end

    it("makes one product for each use of a weight, after the loop", function()
      for _, time in ipairs { 0, 1, 5 } do
        local recurrent, feed = support.program(slopes, inputs(time, 3, 80))
        assert.equal(5, products_in_last_loop(optimize(recurrent, "hoist")))
        assert.equal(2, products_in_last_loop(optimize(recurrent)))
        assert.all_close(
          { optimize(recurrent, "hoist"):run(feed) },
          { recurrent:run(feed) },
          { atol = 1e-9 }
        )
      end
    end)

    it("does so for a batch of any size", function()
      local _, first, w, u = table.unpack(inputs(1, 3, 80))
      local recurrent = ty.program(function()
        local xs, h = ty.data("xs", { "t", "n", 70 }, "f64"), ty.data("h", { "n", 80 }, "f64")
        return slopes(xs, h, ty.param(w), ty.param(u))
      end)
      assert.is_true(products_in_last_loop(optimize(recurrent)) < 5)
      for _, time in ipairs { 0, 4 } do
        local feed = { xs = values.noise { time, 3, 70 }, h = first }
        assert.all_close(
          { optimize(recurrent, "hoist"):run(feed) },
          { recurrent:run(feed) },
          { atol = 1e-9 }
        )
      end
    end)

    it(
      "keeps them in the loop if their factors are larger than the weight",
      function()
        assert.equal(
          5,
          products_in_last_loop(optimize((support.program(slopes, inputs(2, 90, 8)))))
        )
      end
    )
  end)

  it("leaves draws in the loop", function()
    local draws = ty.program(function()
      return select(2, ty.scan(function(h) return h, ty.rand { 4 } end, 0, ty.zeros { 2 }))
    end):run()
    assert.is_not.equal(draws[1], draws[2])
  end)
end)

describe("recognition", function()
  math.randomseed(4)
  local X, ROW = values.noise { 5, 5 }, values.noise { 5 }
  local Q, K, MASK =
    values.noise { 2, 3, 4 }, values.noise { 2, 6, 4 }, values.noise({ 3, 6 }):gt(-0.7)

  -- With sizes fixed and symbolic. `is_found` is whether the program then has the op.
  local function check(name, is_found, label, fn, ...)
    local inputs = { ... }
    it(("%s %s %s"):format(is_found and "finds" or "does not take for", name, label), function()
      for _, symbolic in ipairs { false, true } do
        local prog, feed = support.program(fn, inputs, symbolic)
        assert.equal(is_found and 1 or 0, #faults.ops_named(optimize(prog), name))
        assert.same({}, faults.ops_named(optimize(prog, "recognize"), name))
        values.expect(fn(table.unpack(inputs)), prog:run(feed), 1e-9)
      end
    end)
  end
  local function finds(name, ...) check(name, true, ...) end
  local function leaves(name, ...) check(name, false, ...) end

  local function shares(e, axis) return e / e:sum(axis, KEEP) end
  local function powers(x, axis) return (x - x:max(axis, KEEP)):exp() end
  finds("softmax", "along rows", function(x) return shares(powers(x, 2), 2) end, X)
  finds("softmax", "down columns", function(x) return shares(powers(x, 1), 1) end, X)
  finds("softmax", "of a vector", function(x) return powers(x) / powers(x):sum() end, ROW)
  finds("softmax", "with unsqueeze", function(x)
    local e = (x - x:max(2):unsqueeze(2):detach()):exp()
    return e / e:sum(2):unsqueeze(2)
  end, X)
  leaves("softmax", "powers that may overflow", function(x) return shares(x:exp(), 2) end, X)
  leaves(
    "softmax",
    "sums that broadcast crosswise",
    function(x) return powers(x, 2) / powers(x, 2):sum(2) end,
    X
  )
  leaves("softmax", "a sum over all", function(x) return powers(x) / powers(x):sum() end, X)
  leaves(
    "softmax",
    "powers that are used again",
    function(x) return shares(powers(x, 2), 2) + powers(x, 2) end,
    X
  )

  local function centre(x, axis) return x - x:mean(axis or -1, KEEP) end
  local function spread(x, axis) return (centre(x, axis) ^ 2):mean(axis or -1, KEEP) + 1e-3 end
  local function variance(x, correction)
    return x:var(-1, { keepdims = true, correction = correction })
  end
  finds("layer_norm", "by sqrt", function(x) return centre(x) / spread(x):sqrt() end, X)
  finds("layer_norm", "by rsqrt", function(x) return spread(x):rsqrt() * centre(x) end, X)
  finds("layer_norm", "by a power", function(x) return centre(x) * spread(x) ^ -0.5 end, X)
  finds("layer_norm", "over a power", function(x) return centre(x) / spread(x) ^ 0.5 end, X)
  finds(
    "layer_norm",
    "with the weight first",
    function(x, w) return w * centre(x) / spread(x):sqrt() end,
    X,
    ROW
  )
  leaves(
    "layer_norm",
    "the unbiased variance",
    function(x) return centre(x) / (variance(x, 1) + 1e-3):sqrt() end,
    X
  )
  leaves(
    "layer_norm",
    "a norm of columns",
    function(x) return centre(x, 1) / spread(x, 1):sqrt() end,
    X
  )
  leaves(
    "layer_norm",
    "eps outside the root",
    function(x) return centre(x) / (variance(x, 0):sqrt() + 1e-3) end,
    X
  )

  it("gives a layer norm its weight and bias, if they are rows", function()
    local function fn(x, w) return centre(x) / spread(x):sqrt() * w + w end
    assert.equal("layer_norm", outline(optimize((support.program(fn, { X, ROW })))))
    assert.equal("layer_norm mul add", outline(optimize((support.program(fn, { X, X })))))
  end)

  local ROOT = math.sqrt(2 / math.pi)
  finds("gelu", "by erf", function(x) return 0.5 * x * (1 + (x / math.sqrt(2)):erf()) end, X)
  finds("gelu", "halved last", function(x) return x * ((x * math.sqrt(0.5)):erf() + 1) / 2 end, X)
  finds(
    "gelu",
    "by tanh",
    function(x) return 0.5 * x * (1 + (ROOT * (x + 0.044715 * x ^ 3)):tanh()) end,
    X
  )
  finds(
    "gelu",
    "factored",
    function(x) return 0.5 * x * (1 + (x * ROOT * (1 + 0.044715 * x * x)):tanh()) end,
    X
  )
  leaves(
    "gelu",
    "a rounded constant",
    function(x) return 0.5 * x * (1 + (x / 1.414213562):erf()) end,
    X
  )
  leaves("gelu", "another width", function(x) return 0.5 * x * (1 + (x / 1.41):erf()) end, X)
  leaves(
    "gelu",
    "a gate by another value",
    function(x, y) return 0.5 * y * (1 + (x / math.sqrt(2)):erf()) end,
    X,
    X
  )

  local function scores(q, k) return q:matmul(k:transpose(-2, -1)) end

  -- Where the formulas give NaN, overflow or cancel, and the ops that users call do not.
  local EMPTY_ROW = MASK:put({ 2 }, false)
  local ODD = ty.tensor({
    { -INF, -INF },
    { INF, 1 },
    { 0 / 0, 1 },
    { -1e200, 1e200 },
    { 1.5e308, 1.5e308 },
    { -1e154, 1e154 },
  }, "f64")
  finds("softmax", "at the edges", function(x) return shares(powers(x, 2), 2) end, ODD)
  finds("layer_norm", "at the edges", function(x) return centre(x) / spread(x):sqrt() end, ODD)
  finds("layer_norm", "by sums, at the edges", function(x)
    local c = x - x:sum(2, KEEP) / x:size(2)
    return c / ((c * c):sum(2, KEEP) / x:size(2) + 1e-3):sqrt()
  end, ODD)
  finds("gelu", "at the edges", function(x) return x * ((x * 0.5 ^ 0.5):erf() + 1) / 2 end, ODD)
  for _, q in ipairs { Q, Q[{ {}, { 2, 2 } }] } do
    local mask = q == Q and EMPTY_ROW or EMPTY_ROW[{ { 2, 2 } }]
    local function hidden(queries, k, seen) return ty.where(seen, scores(queries, k), -INF) end
    finds(
      "attention",
      ("of %d queries with a NaN among the hidden values"):format(q:size(2)),
      function(queries, k, v, seen) return hidden(queries, k, seen):softmax(-1):matmul(v) end,
      q,
      K,
      K:put({ 1, 3, 1 }, 0 / 0),
      mask
    )
    finds(
      "attention",
      ("of %d queries with softmax spelt out over an empty row"):format(q:size(2)),
      function(queries, k, seen) return shares(powers(hidden(queries, k, seen), -1), -1):matmul(k) end,
      q,
      K,
      mask
    )
  end

  finds("attention", "unscaled", function(q, k) return scores(q, k):softmax(-1):matmul(k) end, Q, K)
  finds(
    "attention",
    "scaled",
    function(q, k) return (scores(q, k) / 3):softmax(-1):matmul(k) end,
    Q,
    K
  )
  finds(
    "attention",
    "with a mask",
    function(q, k, mask) return ty.where(mask, scores(q, k) * 0.3, -INF):softmax(-1):matmul(k) end,
    Q,
    K,
    MASK
  )
  finds(
    "attention",
    "with what is hidden, and softmax spelt out",
    function(q, k, mask)
      return shares(powers(ty.where(~mask, -INF, scores(q, k)), -1), -1):matmul(k)
    end,
    Q,
    K,
    MASK
  )
  leaves(
    "attention",
    "a softmax over queries",
    function(q, k) return scores(q, k):softmax(-2):matmul(k) end,
    Q,
    K
  )
  leaves(
    "attention",
    "a finite filling",
    function(q, k, mask) return ty.where(mask, scores(q, k), -1):softmax(-1):matmul(k) end,
    Q,
    K,
    MASK
  )

  it("finds layer norm and GELU in a program from ONNX, in which every value has a name", function()
    local folder <close> = require("spec.support.files").folder()
    local function fn(x)
      local y = centre(x) / spread(x):sqrt()
      return { y = y * (1 + (y / math.sqrt(2)):erf()) * 0.5 }
    end
    local prog, feed = support.program(fn, { X:to "f32" })
    ty.save(folder.path .. "/model.onnx", prog)
    local loaded = ty.load(folder.path .. "/model.onnx")
    assert.equal("layer_norm gelu", outline(loaded:compiled()))
    values.expect(fn(feed.x1).y, loaded:run(feed).y, 1e-5)
  end)
end)

describe("batch norm after a convolution", function()
  local function unsettled(conv, norm)
    local model = nn.Sequential { conv, norm }
    local state = {}
    for name, x in pairs(model:state_dict()) do
      state[name] = x.dtype == "f32" and ty.rand(x.shape) + 0.5 or x
    end
    model:load_state_dict(state)
    return model, state
  end

  -- The ops that make a pass over the convolution's result.
  local function passes(prog)
    local names = {}
    for _, op in ipairs(prog:ops()) do
      local result = op.results[1]
      if result and result.shape[1] == 5 and op.name ~= "input" and op.name ~= "reshape" then
        names[#names + 1] = op.name
      end
    end
    return table.concat(names, " ")
  end

  for label, case in pairs {
    ["with a bias"] = { nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), { 5, 2, 6, 6 } },
    ["in groups"] = {
      nn.Conv2d(2, 4, 3, { bias = false, groups = 2 }),
      nn.BatchNorm2d(4),
      { 5, 2, 6, 6 },
    },
    ["in one dimension"] = { nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), { 5, 2, 6 } },
  } do
    it("goes into the weight, and follows later changes of the variables: " .. label, function()
      local model, x = unsettled(case[1], case[2]), ty.randn(case[3])
      model:eval()
      local prog, feed = support.program(model, { x })
      assert.equal("convolve add", passes(optimize(prog)))
      assert.matches("convolve .*sub mul add", passes(optimize(prog, "batch_norm")))
      for name, value in pairs(model:state_dict()) do
        values.expect(model(x), prog:run(feed), 1e-4)
        model:load_state_dict({ [name] = value * 2 }, { strict = false })
        values.expect(model(x), prog:run(feed), 1e-4, name)
      end
    end)
  end

  it("stays where the variance and eps may add up to zero, which gives infinities", function()
    local x, w =
      ty.tensor { { { { 3.0, 1 } }, { { 1, 2 } } } }, ty.tensor { { { { 1.0 } }, { { -1 } } } }
    for _, hold in ipairs { ty.state, ty.tensor } do
      local weight, mean, var = hold(w), hold(ty.tensor { 0.5 }), hold(ty.zeros { 1 })
      local prog, feed = support.program(
        function(input)
          return input:conv2d(weight):batch_norm(mean, var, nil, nil, { eps = 0 }):flatten()
        end,
        { x }
      )
      assert.same({ math.huge, -math.huge }, prog:run(feed):totable())
    end
  end)

  it("stays in training, and where the convolution's result is used again", function()
    local conv, norm, x = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), ty.randn { 5, 2, 6, 6 }
    local model = unsettled(conv, norm)
    assert.matches("convolve .*sub", passes(optimize((support.program(model, { x })))))
    model:eval()
    local shared = support.program(function(input) return model(input), conv(input) end, { x })
    assert.matches("^convolve add sub", passes(optimize(shared)))
  end)
end)

describe("optimize", function()
  local prog = ty.program(function()
    local x = ty.data("x", { "n" })
    local same = (-(-x)):named "same"
    local twin = (x * 1):named "twin"
    return { y = (same * 2 + twin):named "total" + 1 }
  end)

  it("gives a new program that prints, parses and runs", function()
    local before, optimized = tostring(prog), prog:optimize()
    assert.equal(before, tostring(prog))
    assert.same({ 4 }, ty.parse(tostring(optimized)):run({ x = { 1 } }).y:totable())
  end)

  it("keeps names to be fed and fetched, as lower does", function()
    for _, derived in ipairs { prog:optimize(), prog:lower(), prog:optimize():optimize():lower() } do
      assert.same({ 22 }, derived:run({ x = { 1 }, same = { 10 } }).y:totable())
      local got = derived:run({ x = { 1 }, twin = { 5 } }, { fetch = { "same", "total" } })
      assert.same({ { 1 }, { 7 } }, { got.same:totable(), got.total:totable() })
    end
  end)

  it("keeps the names of variables and sparse values that nothing else needs", function()
    local unused = ty.state(ty.tensor(7.0)):named "unused"
    local sparse, feed = support.program(function(x)
      local _ = unused + 1
      local function csr() return x:to_csr() end
      ty.named(ty.cond(x:sum():gt(0), csr, csr), "chosen")
      return csr():to_dense(), ty.named(csr(), "twin"):to_dense()
    end, { ty.eye(2) })
    local got = sparse:optimize():lower():run(feed, { fetch = { "unused", "chosen", "twin" } })
    assert.all_close({ unused = 7, chosen = feed.x1, twin = feed.x1 }, got)
  end)

  it("lists the optimizations when one is unknown", function()
    local wanted =
      { kind = "NotFound", message = "'fusion'", hint = "dead_code, merge, hoist, fuse" }
    assert.fails_with(wanted, prog.optimize, prog, { without = { "fusion" } })
  end)
end)
