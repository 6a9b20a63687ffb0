local faults = require "spec.support.faults"
local outcome = require "spec.support.outcome"
local ty = require "tycho"
local ways = require "spec.support.ways"

local function same(x) return x.shape, x.dtype end

local function op(kernel, grad, infer)
  return ty.custom_op { name = "mine", infer = infer or same, kernel = kernel, grad = grad }
end

local function gradient_of(f)
  return ty.grad(function(x) return f(x):sum() end)
end

local function line_of(fn) return debug.getinfo(fn, "S").linedefined end

local x = ty.tensor { 1.0, 2.0, 3.0 }
local cube = op(function(a) return a * a * a end, function(dy, _, a) return dy * 3 * a * a end)

describe("a custom op", function()
  it("computes in every way to run", function()
    outcome.gives({ 2.0, 10.0, 30.0 }, function(a) return cube(a) + a end, x)
    outcome.gives({ 27.0, 8.0, 1.0 }, function(a) return cube(a:flip(1)) end, x)
    outcome.gives(ty.tensor({ 1, 8, 27 }, "f16"), cube, x:to "f16")
  end)

  it("takes any number of inputs", function()
    local count = op(
      function(...) return ty.tensor { select("#", ...) } end,
      nil,
      function() return { 1 }, "i64" end
    )
    outcome.gives({ 0 }, function() return count() end)
    outcome.gives({ 11 }, function(a) return count(a, a, a, a, a, a, a, a, a, a, a) end, x)
  end)

  it("may compute sizes from those of its inputs, or leave them open", function()
    local longer = op(
      function(a) return ty.concat({ a, a[{ { 1, 1 } }] }, 1) end,
      nil,
      function(a) return { a:size(1) + 1 }, a.dtype end
    )
    outcome.gives({ 2.0, 4.0, 6.0, 2.0 }, function(a) return longer(a) * 2 end, x)
    local large = op(function(a) return a[a:gt(1)] end, nil, function() return { -1 }, "f32" end)
    outcome.gives({ 3.0, 4.0 }, function(a) return large(a) + 1 end, x)
  end)

  it("is neither folded nor merged", function()
    local calls = 0
    local tick = op(function(a)
      calls = calls + 1
      return a * calls
    end)
    local prog = ty.program(function() return tick(x) + tick(x) end)
    prog:compiled():verify()
    assert.equal(0, calls)
    assert.same({ 3, 6, 9 }, prog:run():totable())
    assert.same({ 7, 14, 21 }, prog:run():totable())
    assert.equal(2, #faults.ops_named(prog, "mine"))
  end)

  it("has gradients to any order, also when its grad uses it", function()
    outcome.gives({ 3.0, 12.0, 27.0 }, gradient_of(cube), x)
    outcome.gives({ 6.0, 12.0, 18.0 }, gradient_of(gradient_of(cube)), x)
    local exp
    exp = op(function(a) return (2 * a):exp() end, function(dy, _, a) return 2 * dy * exp(a) end)
    outcome.gives(8 * (2 * x):exp(), gradient_of(gradient_of(gradient_of(exp))), x)
  end)

  it("calls grad once for all inputs, and takes nil for zero", function()
    local calls = 0
    local product = op(function(a, b) return a * b end, function(dy, _, a, b)
      calls = calls + 1
      return dy * b, dy * a, nil
    end)
    local g = ty.grad(function(t) return product(t[1], t[2], t[3]):sum() end) { x, x + 1, x + 2 }
    assert.same({ { 2, 3, 4 }, { 1, 2, 3 }, { 0, 0, 0 } }, ty.stack(g, 1):totable())
    assert.equal(1, calls)
  end)

  it("works and has gradients in loops and branches", function()
    local function ninth(a)
      local _, y = ty.while_loop(function(i) return i:lt(3) end, function(i, b)
        return i + 1, ty.cond(i:gt(0), function() return cube(b) end, function() return b end)
      end, 0, a)
      return y
    end
    outcome.gives({ 1.0, 512.0, 19683.0 }, ninth, x)
    outcome.gives(9 * x ^ 8, gradient_of(ninth), x)
    outcome.gives(72 * x ^ 7, gradient_of(gradient_of(ninth)), x)
  end)

  it("may branch and differentiate in its grad", function()
    local square = op(function(a) return a * a end, function(dy, _, a)
      local slope = gradient_of(function(b) return b * b end)
      return ty.cond(a:sum():gt(0), function() return dy * slope(a) end, function() return dy end)
    end)
    local function twice(a)
      return (ty.scan(function(b) return square(b) end, a, ty.zeros { 2 }))
    end
    outcome.gives(4 * x ^ 3, gradient_of(twice), x)
  end)
end)

describe("an error in a custom op", function()
  local function shows_both(err, inner)
    faults.at(err, "-- used")
    faults.says(err, ("custom_op_spec.lua:%d\n"):format(line_of(inner)), "mine: ")
  end

  local function plain() error "boom" end
  local function tychos(a) return a:take(1, ty.tensor { 7 }):expand { 3 } end

  it("shows its own line and the line that used the op", function()
    for kind, inner in pairs { External = plain, OutOfRange = tychos } do
      local bad = op(inner)
      local function use(a)
        return bad(a) + 1 -- used
      end
      for _, way in ipairs(ways.all) do
        local err = faults.raises(kind, way.run, use, x)
        shows_both(err, inner)
        assert.equal("mine", err.op)
      end
    end
  end)

  it("does so for infer and for grad, as it is called and as its ops run", function()
    local cases = {
      { "External", op(ty.abs, nil, plain), plain, "forward" },
      { "External", op(ty.abs, plain), plain, "backward" },
      { "OutOfRange", op(ty.abs, tychos), tychos, "backward" },
    }
    for _, case in ipairs(cases) do
      local function use(a)
        return case[2](a) + 1 -- used
      end
      local err = faults.raises(case[1], gradient_of(use), x)
      shows_both(err, case[3])
      assert.equal(case[4], err.phase)
    end
  end)

  it("marks the ops of grad as the backward phase of the op", function()
    local prog = ty.program(function() return gradient_of(cube)(ty.data("x", { 3 })) end)
    local forward = faults.ops_named(prog, "mine")[1]
    local products = faults.ops_named(prog, "mul")
    assert.equal(3, #products)
    for _, product in ipairs(products) do
      assert.same({ "backward", { forward.id } }, { product.phase, product.origins })
    end
  end)

  it("is Unimplemented at the op's line if it has no grad", function()
    local flat = op(ty.abs)
    local function use(a)
      return flat(a) + 1 -- used
    end
    faults.at(faults.raises("Unimplemented", gradient_of(use), x), "-- used")
    local function direct()
      local slope = ty.grad(flat)(x:sum()) -- differentiated
      return slope
    end
    faults.at(faults.raises("Unimplemented", direct), "-- differentiated")
  end)

  it("refuses results that are not what was promised", function()
    local function refuses(text, f)
      for _, way in ipairs(ways.all) do
        faults.says(faults.raises("InvalidArgument", way.run, f, x), text)
      end
    end
    refuses("gave f32[], but infer said f32[3]", op(ty.sum))
    refuses("gave f64[3], but infer said f32[3]", op(function(a) return a:to "f64" end))
    refuses("gave nil", op(function() end))
    refuses("infer must give a dtype", op(ty.abs, nil, function(a) return a.shape end))
    refuses("1.5 as size 1", op(ty.abs, nil, function() return { 1.5 }, "f32" end))
    refuses("so 1, not 2", gradient_of(op(ty.abs, function(dy) return dy, dy end)))
    refuses("f32[1]", gradient_of(op(ty.abs, function() return ty.ones { 1 } end)))
    refuses("must be a tensor or nil", gradient_of(op(ty.abs, function() return 1 end)))
    local guessing = op(ty.abs, nil, function(a) return { math.abs(a.shape[1]) }, "f32" end)
    faults.says(faults.raises("InvalidArgument", ways.dynamic, guessing, x), "x:size(axis)")
  end)

  it("refuses bad definitions and inputs", function()
    for _, name in ipairs { "relu", "yield", "read" } do
      faults.raises("AlreadyExists", ty.custom_op, { name = name, infer = same, kernel = same })
    end
    faults.says(faults.raises("InvalidArgument", op), "kernel must be a function")
    faults.says(faults.raises("InvalidArgument", ty.custom_op, { name = "a b" }), "name must be")
    faults.says(faults.raises("InvalidArgument", ty.custom_op, { kernal = same }), "'kernel'")
    faults.says(faults.raises("InvalidArgument", cube, 2), "input 1 must be a tensor")
  end)
end)

describe("a custom kernel", function()
  it("may keep its inputs, and the values of variables", function()
    local kept, w = {}, ty.state(ty.ones { 100 })
    local keep = op(function(a)
      table.insert(kept, { a, w:detach() })
      return a
    end)
    local prog = ty.program(function() w:assign(w + keep(w:sum() * 2):sign()) end)
    for _ = 1, 3 do
      prog:run()
    end
    for i = 1, 3 do
      assert.same({ 200 * i, i }, { kept[i][1]:item(), kept[i][2]:max():item() })
    end
  end)

  it("may run other programs, but neither run nor change its own", function()
    local inner = ways.compile(cube, { x })
    outcome.gives({ 1.0, 8.0, 27.0 }, op(inner), x)
    local prog, action
    local meddle = op(function(a) return action() or a end)
    prog = ty.program(function() return meddle(x) end)
    action = function() prog:run() end
    faults.says(faults.raises("PreconditionNotMet", prog.run, prog), "running already")
    action = function() prog:op(1).callstack = {} end
    faults.raises("PreconditionNotMet", prog.run, prog)
    action = function() getmetatable(prog).__gc(prog) end
    assert.equal(x, prog:run())
  end)

  it("may assign a variable that the run reads, which goes on with the old value", function()
    local w = ty.state(ty.ones { 1000 })
    local meddle = op(function(a)
      w:assign(ty.zeros { 1000 })
      collectgarbage()
      return ty.full({ 1000 }, 5.0):max() * a
    end)
    collectgarbage()
    assert.equal(5000, ty.program(function() return (meddle(x[1]) * w):sum() end):run():item())
    assert.equal(0, w:sum():item())
  end)

  it("draws afresh on each run, also beside a read", function()
    local noise, batches = op(function(a) return ty.rand(a.shape) end), ty.batches(ty.ones { 2, 9 })
    local prog = ty.program(function() return noise(ty.read(batches)) end)
    assert.not_equal(prog:run(), prog:run())
    local start = ty.get_rng_state()
    ty.rand {}
    ty.program(function() return cube(x), ty.set_rng_state(start) end):run()
    assert.equal(start, ty.get_rng_state())
  end)

  it("draws other numbers than its program, and the same again after a seed", function()
    local noise = op(function(a) return ty.rand(a.shape) end)
    local prog = ty.program(function() return ty.rand { 3 }, noise(x), noise(x), ty.rand { 3 } end)
    local function draws()
      ty.seed(7)
      return ty.concat { ty.concat { prog:run() }, ty.concat { prog:run() }, ty.rand { 30 } }
    end
    local seen = {}
    for _, number in ipairs(draws():totable()) do
      assert.is_nil(seen[number])
      seen[number] = true
    end
    assert.equal(draws(), draws())
  end)

  it("draws and assigns under ty.jit as it does eagerly", function()
    local count = ty.state(ty.tensor(0))
    local noise = op(function(a)
      count:assign(count * 2)
      return ty.rand(a.shape)
    end)
    local function mixed()
      ty.seed(7)
      count:assign(3)
      local drawn = ty.concat { ty.rand { 3 }, noise(x), ty.rand { 3 } }
      count:assign(count + 10)
      return drawn
    end
    local eager, jitted = mixed(), ty.jit(mixed)
    for _ = 1, 3 do
      assert.equal(eager, jitted())
      assert.equal(16, count:item())
    end
  end)

  it("may not assign a variable that its program assigns too", function()
    local count = ty.state(ty.tensor(0))
    local counted = op(function(a) return count:assign(count + 1) and a end)
    local prog = ty.program(function()
      local y = counted(x) -- counts
      count:assign(count + 10)
      return y
    end)
    for _, form in ipairs { prog, prog:optimize() } do
      local err = faults.raises("PreconditionNotMet", form.run, form)
      faults.says(err.message, "its program assigns too")
      faults.at(err, "-- counts")
    end
  end)

  it("runs in a coroutine, but cannot yield", function()
    assert.equal(x ^ 3, coroutine.wrap(ways.program)(cube, x))
    for _, way in ipairs(ways.all) do
      local err = faults.raises("External", coroutine.wrap(way.run), op(coroutine.yield), x)
      faults.says(err, "yield")
    end
  end)

  it("lives as long as a program needs it, even one that it refers to, and no longer", function()
    local alive = setmetatable({}, { __mode = "k" })
    local function build()
      local held = {}
      alive[held] = true
      held.prog = ty.program(function()
        local a = ty.data("x", { 3 })
        local y = op(function(b) return held and b * 2 end, function(dy) return dy * 2 end)(a)
        collectgarbage()
        return y + ty.gradients(y:sum(), a)
      end)
      return held.prog:compiled()
    end
    local function use()
      local compiled = build()
      collectgarbage()
      collectgarbage()
      assert.same({ 4, 6, 8 }, compiled:run({ x = x }):totable())
    end
    use()
    for _ = 1, 4 do
      collectgarbage()
    end
    assert.is_nil(next(alive))
  end)
end)
