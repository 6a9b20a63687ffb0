local expect = require "spec.training.expect"
local faults = require "spec.support.faults"
local ty = require "tycho"
local ways = require "spec.support.ways"

local T = ty.tensor

for _, way in ipairs(ways.all) do
  describe("a program that is called " .. way.name, function()
    it("gives its results in their structure, for sizes of its own each time", function()
      local prog = ty.program(function()
        local x = ty.data("x", { "n" })
        return { sum = x:sum() * ty.data("k", {}), count = x:size(1), word = "fixed" }, x:flip(1)
      end)
      local function twice(x)
        local first, flipped = prog { x = x, k = 2 }
        local second = prog { x = ty.concat { flipped, x }, k = first.sum }
        assert.equal("fixed", first.word)
        return ty.stack { second.sum, second.count, flipped[1] }
      end
      assert.same({ 12 * 12, 6, 3 }, way.run(twice, T { 1.0, 2, 3 }):totable())
    end)

    it("assigns its variables, in its branches and loops too", function()
      local total = ty.state(T(1.0))
      local prog = ty.program(function()
        local x = ty.data("x", {})
        ty.scan(function(carry, step)
          ty.cond(step:gt(1), function() total:assign(total + step * x) end)
          return carry
        end, 0, T { 1.0, 2, 3 })
      end)
      way.run(function(x)
        ty.scan(function(carry) return carry, prog { x = x } end, 0, T { 1, 2 })
        total:assign(total * 2)
        prog { x = x }
      end, T(10.0))
      assert.equal((1 + 50 + 50) * 2 + 50, total:item())
    end)

    it("draws what its ops would", function()
      local function noisy(x) return x + ty.randn { 3 } end
      local prog = ty.program(function() return noisy(ty.data("x", { 3 })) end)
      ty.seed(5)
      local wanted = noisy(noisy(ty.ones { 3 }))
      ty.seed(5)
      local got = way.run(function(x) return prog { x = prog { x = x } } end, ty.ones { 3 })
      assert.is_true(ty.allclose(wanted, got))
    end)

    it("passes gradients to its inputs and variables, through a loop and a custom op", function()
      local w = ty.param(T(3.0))
      local double = ty.custom_op {
        name = "double",
        infer = function(x) return x.shape, x.dtype end,
        kernel = function(x) return x * 2 end,
        grad = function(dy) return dy * 2 end,
      }
      local prog = ty.program(function()
        return double((ty.scan(function(x) return x * w end, ty.data("x", {}), ty.ones { 3 })))
      end)
      local slopes = ty.grad(function(by) return prog { x = by.x } end)
      local got = way.run(function(x) return slopes { x = x, w = w } end, T(2.0))
      assert.same({ 2 * 27, 2 * 54 }, { got.x:item(), got.w:item() })
    end)

    it("fails at the line that built the op", function()
      local prog = ty.program(function()
        local found = T({ 1.0 }):take(1, ty.data("at", { 1 }, "i64"))
        return found
      end)
      local err = faults.raises(
        "OutOfRange",
        way.run,
        function(at) return prog { at = at } end,
        T { 2 }
      )
      faults.at(err, "local found =")
    end)
  end)
end

describe("a program that is called while ops are recorded", function()
  local prog = ty.program(function() return ty.data("a", { "n" }) + ty.data("b", { "n" }) end)
  local one, two = ty.ones { 1 }, ty.ones { 2 }

  it("does not break, nor compile again", function()
    local f = ty.jit(function(x) return prog { a = x, b = x } * 2 end)
    for i = 1, 3 do
      assert.equal(4 * i, f(one * i):item())
    end
    assert.same({ 1, 0 }, { ty.stats(f).compiles, ty.stats(f).breaks })
  end)

  it("is not taken for an earlier one that is gone", function()
    local f = ty.jit(function(callee) return callee { x = one } end)
    for i = 1, 20 do
      assert.equal(i, f(ty.program(function() return ty.data("x", { 1 }) * i end)):item())
      collectgarbage()
    end
  end)

  it("keeps apart the open sizes that the gradient of its loop stores", function()
    local slope = ty.program(function()
      local x = ty.data("x", { "rows", "columns" })
      local y = ty.scan(function(h) return h * h end, x, ty.ones { 2 })
      return ty.gradients(y:sum(), x)
    end)
    local outer = ty.program(function()
      local first = ty.data("first", { "a", "b" })
      return slope { x = ty.data("x", { "c", "d" }) } + first:sum()
    end)
    assert.same({ { 4, 32 } }, outer:run({ first = ty.zeros { 5, 7 }, x = { { 1, 2 } } }):totable())
  end)

  it("leaves its custom ops to the program that it has joined", function()
    local function doubler()
      local double = ty.custom_op {
        name = "double",
        infer = function(x) return x.shape, x.dtype end,
        kernel = function(x) return x * 2 end,
      }
      return ty.program(function() return double(ty.data("x", { 1 })) end)
    end
    local outer = ty.program(function()
      local y = doubler() { x = one }
      collectgarbage()
      collectgarbage()
      return y
    end)
    assert.equal(2, outer:run():item())
  end)

  it("holds a feed of open sizes to those that it declared, on each run", function()
    local mean = ty.program(function() return ty.data("x", { 2 }):mean() end)
    local square = ty.program(function() return ty.data("x", { "n", "n" }):sum() end)
    local function slope(x) return ty.gradients(mean { x = x }, x) end
    local function add(a, b) return prog { a = a, b = b } end
    assert.same({ 0.5, 0.5 }, ways.dynamic(slope, two):totable())
    assert.same({ 2, 2 }, ways.dynamic(add, two, two):totable())
    for _, case in ipairs {
      { "must be f32[2], not f32[4]", function(x) return mean { x = x } end, ty.ones { 4 } },
      { "must be f32[1], not f32[2]", add, one, two },
      { "must be f32[1], not f32[2]", function(b) return add(one, b) end, two },
      { "must be f32[1], not f32[2]", function(a) return add(a, two) end, one },
      { "not f32[1, 2]", function(x) return square { x = x } end, ty.ones { 1, 2 } },
    } do
      local err = faults.raises("InvalidArgument", ways.dynamic, table.unpack(case, 2))
      faults.says(err.message, case[1])
      faults.at(err, "ty.data(")
    end
  end)

  it("is refused with the cause", function()
    local batches = ty.batches(one)
    local reader = ty.program(function() return ty.read(batches) end)
    for _, case in ipairs {
      { "NotFound", "the feed has no 'b'", prog, { a = one } },
      { "NotFound", "no input 'c'", prog, { a = one, b = one, c = one } },
      { "InvalidArgument", "n is 1 already", prog, { a = one, b = two } },
      { "InvalidArgument", ':to("f32")', prog, { a = one, b = T { 1 } } },
      { "InvalidArgument", "must be f32[n], but the feed is f32[]", prog, { a = one, b = 1 } },
      { "InvalidArgument", "a table of names and values", prog, one },
      { "PreconditionNotMet", "optimized or lowered", prog:compiled(), { a = one, b = one } },
      { "Unimplemented", "reads batches", reader },
    } do
      expect.refusal(case[1], case[2], function()
        ty.jit(function() case[3](case[4]) end)()
      end)
    end
  end)
end)

describe("a program whose ops fit only some sizes, called in ty.jit,", function()
  local function on_two(f)
    return ty.program(
      function() return f(ty.data("a", { "n" }), ty.data("b", { "m" }), ty.data("count", {}, "i64")) end
    )
  end

  local function feed(count, n, m)
    return { a = ty.ones { n or 2 }, b = ty.full({ m or 3 }, 2.0), count = ty.tensor(count) }
  end

  local function jitted(prog)
    return ty.jit(function(given) return prog(given) end)
  end

  it("gives the branch that is taken, though the other has another size", function()
    local prog = on_two(function(a, b, count)
      return ty.cond(count:gt(0), function() return a * 3 end, function() return b * 2 end) + 1
    end)
    local f = jitted(prog)
    assert.same({ 4, 4 }, f(feed(1)):totable())
    assert.same({ 5, 5, 5 }, f(feed(0)):totable())
    assert.same({ 5 }, f(feed(0, 1, 1)):totable())
    assert.same({ 4, 4, 4, 4 }, f(feed(1, 4, 1)):totable())
    local function total(b) return prog({ a = ty.ones { 2 }, b = b, count = 0 }):sum() end
    assert.same({ 2, 2, 2 }, ty.grad(total)(ty.ones { 3 }):totable())
  end)

  local function misfit(a, b)
    return a + b -- the misfit
  end

  for name, build in pairs {
    ["the first branch"] = function(a, b, count)
      return ty.cond(count:gt(0), function() return misfit(a, b) end, function() return -a end)
    end,
    ["the second branch"] = function(a, b, count)
      return ty.cond(count:le(0), function() return -a end, function() return misfit(a, b) end)
    end,
    ["the body of a loop"] = function(a, b, count)
      local function step(i, h) return i + 1, misfit(h, b) end
      return (select(2, ty.while_loop(function(i) return i:lt(count) end, step, 0, -a)))
    end,
  } do
    it("fails only if it enters what does not fit: " .. name, function()
      local prog = on_two(build)
      local f = jitted(prog)
      assert.same({ -1, -1 }, f(feed(0)):totable())
      local err = faults.raises("InvalidArgument", f, feed(1))
      faults.at(err, "-- the misfit")
      assert.equal(faults.raises("InvalidArgument", prog.run, prog, feed(1)).message, err.message)
      assert.equal(prog:run(feed(1, 3, 3)), f(feed(1, 3, 3)))
    end)
  end

  it("assigns in the branch that fits", function()
    local total = ty.state(ty.tensor(0.0))
    local f = jitted(on_two(function(a, b, count)
      local function add(x) total:assign(total + x:sum()) end
      ty.cond(count:gt(0), function() add(a + b) end, function() add(b) end)
      return total + 0
    end))
    assert.same({ 6, 12 }, { f(feed(0)):item(), f(feed(0)):item() })
    faults.raises("InvalidArgument", f, feed(1))
    assert.equal(12, total:item())
  end)

  it("leaves out what nothing needs", function()
    local f = jitted(on_two(function(a, b)
      misfit(a, b)
      return b
    end))
    assert.same({ 2, 2, 2 }, f(feed(0)):totable())
  end)
end)
