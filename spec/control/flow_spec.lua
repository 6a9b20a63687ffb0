local ty = require "tycho"

local function f64(data) return ty.tensor(data, "f64") end

-- Calls `fn` on the inputs: eagerly, in a program, and in one whose sizes are known at run time.
local ways = { eagerly = function(fn, ...) return fn(...) end }
for name, open in pairs { ["in a program"] = false, ["with run-time sizes"] = true } do
  ways[name] = function(fn, ...)
    local inputs, feed = { ... }, {}
    local prog = ty.program(function()
      local declared = {}
      for i, x in ipairs(inputs) do
        local shape = x.shape
        for axis = 1, open and #shape or 0 do
          shape[axis] = "n" .. shape[axis]
        end
        declared[i], feed["x" .. i] = ty.data("x" .. i, shape, x.dtype), x
      end
      return fn(table.unpack(declared))
    end)
    assert.is_true(prog:verify())
    assert.is_true(prog:compiled():verify())
    prog:run(feed)
    return prog:run(feed)
  end
end

local function power(x, w, turns)
  local _, y = ty.while_loop(
    function(i) return i:lt(turns) end,
    function(i, h) return i + 1, h * w end,
    0,
    x
  )
  return y
end

local function failure(fn, ...)
  local ok, err = pcall(fn, ...)
  assert.is_false(ok)
  return err
end

local function this_line() return debug.getinfo(2, "l").currentline end

-- Compares the gradients of the first three orders with central differences of the order before.
local function check_orders(run, f, x)
  local direction = ty.linspace(0.5, 1, x:numel(), "f64"):reshape(x.shape)
  for _ = 1, 3 do
    local lower = f
    f = function(at) return (ty.grad(lower)(at) * direction):sum() end
    local slope = (lower(x + direction * 1e-5) - lower(x - direction * 1e-5)):item() / 2e-5
    assert.is_true(math.abs(slope) > 1e-3)
    assert.near(slope, run(f, x):item(), 1e-5 * (1 + math.abs(slope)))
  end
end

for way, run in pairs(ways) do
  describe("Control flow " .. way, function()
    it("takes the branch that the condition chooses", function()
      local function f(x)
        return ty.cond(
          x:sum():gt(0),
          function() return { x * 2, 1 } end,
          function() return { -x, 0 } end
        )
      end
      local up, down = run(f, f64 { 1, 2 }), run(f, f64 { 1, -2 })
      assert.same({ { 2, 4 }, 1 }, { up[1]:totable(), up[2]:item() })
      assert.same({ { -1, 2 }, 0 }, { down[1]:totable(), down[2]:item() })
    end)

    it("does not raise for a branch that does not run", function()
      local function f(n)
        return ty.cond(n:gt(0), function() return n end, function() return ty.tensor(1) // 0 end)
      end
      assert.equal(4, run(f, ty.tensor(4)):item())
      assert.equal("InvalidArgument", failure(run, f, ty.tensor(0)).kind)
    end)

    it("loops as often as the data says", function()
      local function collatz(n)
        return ty.while_loop(function(m) return m:ne(1) end, function(m, steps)
          return ty.cond(
            (m % 2):eq(0),
            function() return m // 2 end,
            function() return 3 * m + 1 end
          ),
            steps + 1
        end, n, 0)
      end
      assert.equal(111, select(2, run(collatz, ty.tensor(27))):item())
    end)

    it("gives 54 for three turns of x * w, with its gradients, and x for none", function()
      local function all(x, w, turns)
        local by_w = ty.grad(function(v) return power(x, v, turns) end)
        local value, by_x = ty.value_and_grad(power)(x, w, turns)
        return ty.stack { value, by_x, by_w(w), ty.grad(by_w)(w) }
      end
      assert.same({ 54, 27, 54, 36 }, run(all, f64(2), f64(3), ty.tensor(3)):totable())
      assert.same({ 2, 1, 0, 0 }, run(all, f64(2), f64(3), ty.tensor(0)):totable())
    end)

    it("scans the first axis, and stacks the outputs", function()
      local function f(xs)
        return ty.scan(function(sum, x) return sum + x, { sum = sum + x } end, xs:sum(1) * 0, xs)
      end
      local last, outputs = run(f, f64 { { 1, 2 }, { 3, 4 }, { 5, 6 } })
      assert.same({ 9, 12 }, last:totable())
      assert.same({ { 1, 2 }, { 4, 6 }, { 9, 12 } }, outputs.sum:totable())
      assert.same({ 0, 2 }, select(2, run(f, ty.zeros({ 0, 2 }, "f64"))).sum.shape)
    end)

    it("has gradients of three orders through nested loops and branches", function()
      check_orders(run, function(x)
        local _, y = ty.while_loop(function(i) return i:lt(3) end, function(i, h)
          local inner = power(h:sin(), x, i)
          return i + 1,
            ty.cond(
              i:eq(1),
              function() return (inner * x):exp() end,
              function() return inner + h end
            )
        end, 0, x)
        return y:sum()
      end, f64 { 0.3, 0.9 })
    end)

    it("has gradients of three orders through a scan", function()
      check_orders(run, function(xs)
        local w = xs[{ { 1, 2 } }]
        local h, ys = ty.scan(
          function(c, x) return (c:matmul(w:transpose()) + x):tanh(), c * x end,
          xs[3],
          xs
        )
        return h:sum() + (ys * ys):sum()
      end, f64 { { 0.1, -0.4 }, { 0.7, 0.2 }, { -0.3, 0.5 } })
    end)

    it("has gradients of three orders through arrays", function()
      check_orders(run, function(x)
        local a = ty.array({ -1 }, "f64"):push(x):push(x:sin()):push(x * x)
        local rest, top = a:put(1, a:get(-1):exp()):pop()
        return (rest:stack() * top):sum() + a:get(1):sum()
      end, f64 { 0.3, 0.9 })
    end)

    it("carries a tuple through a loop, with gradients of three orders", function()
      check_orders(run, function(x)
        local function turn(t)
          return ty.tuple { t:pick(1) + 1, t:pick(3):sin() * x, t:pick(2) * t:pick(3) }
        end
        local last = ty.while_loop(
          function(t) return t:pick(1):lt(2) end,
          turn,
          ty.tuple { 0, x, x:cos() }
        )
        assert.equal("tuple", last.kind)
        return (last:pick(2) + last:pick(3)):sum()
      end, f64 { 0.3, 0.9 })
    end)

    it("assigns variables in bodies, tests and branches", function()
      local total, asked = ty.state(ty.tensor(0)), ty.state(ty.tensor(0))
      local function f(n)
        total:assign(0)
        asked:assign(0)
        local before = total:detach()
        ty.while_loop(function(i)
          asked:assign(asked + 1)
          return i:le(n)
        end, function(i)
          ty.cond((i % 2):eq(1), function() total:assign(total + i + before) end)
          return i + 1
        end, 1)
        return total * 10
      end
      assert.equal(90, run(f, ty.tensor(5)):item())
      assert.same({ 9, 6 }, { total:item(), asked:item() })
    end)

    it("draws afresh on each turn, as plain Lua does", function()
      local function f(xs)
        ty.seed(5)
        return (select(2, ty.scan(function(c) return c, ty.rand {} end, 0, xs)))
      end
      local drawn = run(f, ty.zeros { 3 }):totable()
      ty.seed(5)
      assert.same({ ty.rand({}):item(), ty.rand({}):item(), ty.rand({}):item() }, drawn)
    end)

    it("names the inner line and the iteration of a fault", function()
      local line
      local err = failure(run, function(values)
        return ty.while_loop(function(i) return i:le(5) end, function(i, sum)
          line = this_line() + 1
          return i + 1, sum + values:take(1, i)
        end, 1, 0.0)
      end, ty.tensor { 1.0, 2.0, 3.0 })
      assert.same({ "OutOfRange", line, 4, "take" }, { err.kind, err.line, err.iteration, err.op })
    end)

    it("refuses a body that changes a carried shape", function()
      local err = failure(run, function(x)
        return ty.while_loop(
          function(h) return h:sum():lt(9) end,
          function(h) return ty.concat { h, h } end,
          x
        )
      end, f64 { 1, 2 })
      assert.equal("InvalidArgument", err.kind)
      assert.matches("gives f64[4], but the loop carries f64[2]", err.message, 1, true)
    end)

    it("refuses a fraction for a carried integer", function()
      local function f(first)
        return ty.while_loop(function(h) return h:ge(1) end, function() return 0.5 end, first)
      end
      assert.equal(0.5, run(f, f64(1)):item())
      local err = failure(run, f, ty.tensor(1))
      assert.matches("gives 0.5, but the loop carries i64[]", err.message, 1, true)
    end)

    it("lets a body give a size that a carried array leaves open", function()
      local function f(x)
        return ty.while_loop(
          function(a) return a:length():eq(0) end,
          function() return x:unstack() end,
          ty.array({ -1 }, "f64")
        ):stack()
      end
      assert.same({ { 1, 2 } }, run(f, f64 { { 1, 2 } }):totable())
    end)

    it("refuses outputs of a scan that cannot be stacked", function()
      local function scan(output)
        return function(xs)
          return ty.scan(function(c, x) return c, output(x) end, 0, xs)
        end
      end
      local sizes = ty.tensor { 1, 2 }
      local err = failure(run, scan(function() return ty.array {} end), sizes)
      assert.matches("scan: output 1 must be a tensor or a number", err.message, 1, true)
      err = failure(run, scan(function(n) return ty.ones { n } end), sizes)
      assert.matches(way == "eagerly" and "^scan: as output 1" or "one shape", err.message)
    end)

    it("raises the message of a check that fails, even if nothing uses it", function()
      local function f(x) ty.check(x:gt(0), "x must be positive") end
      run(f, f64 { 1, 2 })
      local err = failure(run, f, f64 { 1, -2 })
      assert.same({ "PreconditionNotMet", "check: x must be positive" }, { err.kind, err.message })
    end)

    it("refuses a Lua boolean as a condition", function()
      local function nothing() end
      for _, f in ipairs {
        function(x) ty.cond(x == 0, nothing, nothing) end,
        function(x)
          ty.while_loop(function(h) return h == 0 end, function(h) return h end, x)
        end,
        function(x) ty.check(x == 0) end,
      } do
        assert.matches("use eq, lt or le", failure(run, f, f64(0)).hint)
      end
    end)

    it("keeps an array as it was after a push, a put or a pop", function()
      local stacks = run(function(x)
        local a = ty.array({}, "f64"):push(x)
        local b, c = a:push(2), a:push(3)
        return { a:stack(), b:stack(), c:put(1, 7):stack(), b:pop():push(5):stack(), c:length() }
      end, f64(1))
      for i, want in ipairs { { 1 }, { 1, 2 }, { 7, 3 }, { 1, 5 }, 2 } do
        assert.same(want, stacks[i]:totable())
      end
    end)

    it("leaves the arrays alone that a loop starts to pop from and to push on", function()
      local stacks = run(function(x)
        local from, to = x:unstack(), ty.array({}, "f64"):push(9)
        local rest, longer = ty.while_loop(function(a) return a:length():gt(1) end, function(a, b)
          local shorter, last = a:pop()
          return shorter, b:push(last * 2)
        end, from, to)
        return { rest:stack(), longer:stack(), from:stack(), to:push(5):stack() }
      end, f64 { 1, 2, 3 })
      for i, want in ipairs { { 1 }, { 9, 6, 4 }, { 1, 2, 3 }, { 9, 5 } } do
        assert.same(want, stacks[i]:totable())
      end
    end)

    it("names the line and the iteration in which a loop pops from an empty array", function()
      local line = this_line() + 3
      local err = failure(run, function(x)
        local _, _, sum = ty.while_loop(function(i) return i:gt(0) end, function(i, a, total)
          local rest, last = a:pop()
          return i - 1, rest, total + last
        end, 5, x:unstack(), f64(0))
        return sum
      end, f64 { 1, 2 })
      assert.same({ "OutOfRange", line, 3 }, { err.kind, err.line, err.iteration })
    end)

    it("refuses what an array or a tuple cannot do", function()
      for kind, misuses in pairs {
        OutOfRange = {
          function(a) return a:pop():pop() end,
          function(a) return a:get(2) end,
          function(a) return ty.tuple({ a:get(1) }):pick(2) end,
        },
        InvalidArgument = {
          function(a) return a:push(ty.ones { 3 }) end,
          function(a) return a + 1 end,
          function(a) return ty.zeros_like(a) end,
          function(a) return ty.tuple { a } end,
          function(a) return ty.ones_like(ty.tuple { a:get(1) }) end,
          function(a) return ty.item(a) end,
        },
      } do
        for _, misuse in ipairs(misuses) do
          local function f(x) return misuse(ty.array({}, "f64"):push(x)) end
          assert.equal(kind, failure(run, f, f64(1)).kind)
        end
      end
    end)
  end)
end

describe("A program with blocks", function()
  it("shows both lines when its branches disagree", function()
    local line = this_line()
    local function wide() return ty.ones { 3 } end
    local function narrow() return ty.ones { 2 } end
    local err = failure(ty.program, function() ty.cond(ty.data("p", {}, "bool"), wide, narrow) end)
    assert.equal("InvalidArgument", err.kind)
    assert.matches(
      ("first [^\n]*:%d\n.*second [^\n]*:%d\n"):format(line + 1, line + 2),
      tostring(err)
    )
  end)

  it("names the line that made a value which is used outside its block", function()
    local leaked, line
    local err = failure(ty.program, function()
      local x = ty.data("x", {})
      ty.cond(x:gt(0), function()
        leaked, line = x * 2, this_line()
      end)
      return leaked + 1
    end)
    assert.equal("PreconditionNotMet", err.kind)
    assert.matches(("made at [^\n]*:%d\n"):format(line), tostring(err))
  end)

  it("goes on in the outer block after an error in an inner one is caught", function()
    local v = ty.state(ty.tensor(1.0))
    local prog = ty.program(function()
      local x = ty.data("x", {})
      failure(ty.cond, x:gt(0), function() error(v:assign(5) and "no") end)
      return x + v
    end)
    assert.is_true(prog:verify())
    assert.same({ 3, 1 }, { prog:run({ x = 2 }):item(), v:item() })
  end)

  it("lists the ops inside its blocks", function()
    local prog, names = ty.program(function() return power(ty.data("x", {}), 2, 3) end), {}
    for _, op in ipairs(prog:ops()) do
      names[op.name] = #op.blocks
    end
    assert.same({ 2, 0, 0 }, { names["while"], names.lt, names.mul })
  end)

  it("trains inside a loop as it does step by step", function()
    local function train(repeats)
      local w = ty.param(f64 { 1, -2 })
      local opt = ty.optim.Adam(w, { lr = 0.1 })
      repeats(function() opt:step(ty.gradients(power(w:sin(), w, 2):sum(), w)) end)
      return w
    end
    local looped = train(function(step)
      ty.program(function()
        ty.while_loop(function(i) return i:lt(4) end, function(i) return i + 1, step() end, 0)
      end):run()
    end)
    local stepped = train(function(step)
      local prog = ty.program(step)
      for _ = 1, 4 do
        prog:run()
      end
    end)
    assert.is_false(ty.allclose(f64 { 1, -2 }, stepped))
    assert.is_true(ty.allclose(stepped, looped, { rtol = 1e-12 }))
  end)

  it("changes no variable when a later turn fails", function()
    local v = ty.state(ty.tensor(0))
    local prog = ty.program(function()
      ty.while_loop(function(i) return i:ge(0) end, function(i)
        v:assign(v + 6 // i)
        return i - 1
      end, ty.data("n", {}, "i64"))
    end)
    assert.equal(4, failure(prog.run, prog, { n = 3 }).iteration)
    assert.equal(0, v:item())
  end)

  it("does not update a variable in place while a loop's result is its old value", function()
    local v = ty.state(ty.ones { 100 })
    local prog = ty.program(function()
      local old = power(v, 2, ty.data("turns", {}, "i64"))
      v:assign(v + 1)
      return old
    end)
    for before = 1, 3 do
      collectgarbage()
      assert.equal(before, prog:run({ turns = 0 })[1]:item())
    end
  end)

  it("skips a check under fetch only if its input is not fed", function()
    local prog = ty.program(function()
      local x, y = ty.data("x", {}), ty.data("y", {})
      ty.check(x:gt(0))
      ty.check(y:gt(0))
      return (x * 2):named "double" + y
    end)
    assert.equal(6, prog:run({ x = 3 }, { fetch = { "double" } }).double:item())
    assert.equal("check", failure(prog.run, prog, { x = -3 }, { fetch = { "double" } }).op)
    assert.equal("check", failure(prog.run, prog, { x = 3, y = -1 }, { fetch = { "double" } }).op)
    assert.equal(6, prog:run({ x = 3, y = 1 }, { fetch = { "double" } }).double:item())
    assert.equal(6, prog:run({ x = 3 }, { fetch = { "double" } }).double:item())
  end)

  it("checks the length of each sequence of a scan but the first", function()
    local prog, checks =
      ty.program(function()
        return ty.scan(function(c) return c end, 0, { ty.data("x", { -1 }), ty.data("y", { -1 }) })
      end), 0
    for _, op in ipairs(prog:ops()) do
      if op.name == "check" then checks = checks + 1 end
    end
    assert.equal(1, checks)
    assert.matches("differ in length", failure(prog.run, prog, { x = { 1 }, y = { 1, 2 } }).message)
  end)

  it("refuses nesting past its limit", function()
    local function nest(p)
      ty.cond(p, function() nest(p) end)
    end
    assert.equal(
      "ResourceExhausted",
      failure(ty.program, function() nest(ty.data("p", {}, "bool")) end).kind
    )
  end)
end)

describe("ty.grad", function()
  it("varies only its first argument, even where the function also captures it", function()
    local x = f64(3)
    assert.equal(3, ty.grad(function(y) return x * y end)(x):item())
  end)

  it("takes a table or a module, and gives gradients of that structure", function()
    local layer = ty.nn.Linear(2, 1)
    local function loss(args) return args.layer(args.x):sum() end
    local grads = ty.grad(loss) { layer = layer, x = ty.tensor { 3.0, 4.0 } }
    assert.same(
      { { { 3, 4 } }, { 1 } },
      { grads.layer.weight:totable(), grads.layer.bias:totable() }
    )
    assert.is_true(grads.x == layer.weight[1])
  end)
end)
