local assert = require "tycho.busted"
local faults = require "spec.support.faults"
local support = require "spec.compiler.support"
local ty = require "tycho"
local values = require "spec.support.values"

local X = ty.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, "f64")

local function same(x) return x end
local function log_of_exp(x) return x:exp():log() end
local function rule(match, rewrite, where)
  return ty.rule { name = "mine", match = match, rewrite = rewrite, where = where }
end

local function optimize(prog, ...) return prog:optimize { rules = { ... }, without = { "fuse" } } end

-- Checks what the rule leaves of `fn`, and its result with sizes fixed and symbolic.
local function leaves(expected, own, fn, ...)
  local inputs = { ... }
  for _, symbolic in ipairs { false, true } do
    local prog, feed = support.program(fn, inputs, symbolic)
    local optimized = optimize(prog, own)
    optimized:verify()
    if not symbolic then assert.equal(expected, support.outline(optimized)) end
    assert.all_close(fn(...), optimized:run(feed), { same_dtype = true, atol = 1e-2 })
  end
end

local function fails(wanted, ...)
  return assert.fails_with(wanted, optimize, support.program(log_of_exp, { X }, true), ...)
end

describe("ty.rule", function()
  it("rewrites what matches, where its constraint holds", function()
    local undo = rule(log_of_exp, same, function(x) return x.dtype == "f64" end)
    leaves("", undo, log_of_exp, X)
    leaves("exp log", undo, log_of_exp, X:to "f32")
    leaves("log exp", undo, function(x) return x:log():exp() end, X)
    assert.equal("", support.outline(optimize(support.program(log_of_exp, { X }, true), undo)))
  end)

  it("fits any rank and dtype", function()
    local undo = rule(log_of_exp, same)
    for _, x in ipairs { X[1][1], X[1], X:reshape { 1, 1, 1, 1, 2, 3 }, X:to "f16", X:to "bf16" } do
      leaves("", undo, log_of_exp, x)
    end
  end)

  it("applies until nothing matches, and keeps what others use", function()
    local undo = rule(log_of_exp, same)
    leaves("", undo, function(x) return x:exp():exp():log():log() end, X)
    leaves("exp add", undo, function(x) return x:exp() + log_of_exp(x) end, X)
  end)

  it("compares attributes", function()
    local across = rule(function(x) return (-x):sum(2) end, function(x) return -x:sum(2) end)
    leaves("sum neg", across, function(x) return (-x):sum(2) end, X)
    leaves("neg sum", across, function(x) return (-x):sum(1) end, X)
    leaves("neg sum", across, function(x) return (-x):sum(2, { keepdims = true }) end, X)
  end)

  it("compares and makes constants in the operand's dtype", function()
    local function tenth(x) return x ^ 0.1 end
    local by_log = rule(tenth, function(x) return (x:log() * 0.1):exp() end)
    leaves("log mul exp", by_log, tenth, X)
    leaves("log mul exp", by_log, tenth, X:to "f32")
    leaves("pow", by_log, function(x) return x ^ ty.tensor(0.1):item() end, X)
    local prog, feed = support.program(tenth, { ty.tensor(1e100, "f64") })
    assert.near(1, optimize(prog, by_log):run(feed):item() / 1e10, 1e-13)
    local to_power = rule(function(x) return x:sin() end, tenth)
    prog, feed = support.program(ty.sin, { ty.tensor(1e100, "f64") })
    assert.near(1, optimize(prog, to_power):run(feed):item() / 1e10, 1e-13)
  end)

  it("takes arguments of different ranks, in either order around a sum", function()
    local function affine(x, w, b) return x:matmul(w) + b end
    local flipped = rule(affine, function(x, w, b) return (x:matmul(w) - 1) - (-1 - b) end)
    local w, b = values.counting({ 3, 4 }, "f64"), values.counting({ 4 }, "f64")
    leaves("matmul sub sub sub", flipped, affine, X, w, b)
    leaves("matmul sub sub sub", flipped, function(x, y, z) return z + x:matmul(y) end, X, w, b)
  end)

  it("needs one value wherever a parameter repeats, and may give a number", function()
    local nothing = rule(function(x) return x - x end, function() return 0 end)
    leaves("", nothing, function(x) return x - x end, X)
    leaves("sub", nothing, function(x, y) return x - y end, X, X * 2)
  end)

  it("leaves things as they are if rewrite gives nothing", function()
    leaves("exp log", rule(log_of_exp, function(x) x:sin() end), log_of_exp, X)
  end)

  it("matches and makes custom ops, whatever the length of their names", function()
    local name = ("cube"):rep(15)
    local function cubed(x) return x * x * x end
    local cube =
      ty.custom_op { name = name, infer = function(x) return x.shape, x.dtype end, kernel = cubed }
    local function custom(x) return cube(x) end
    leaves("mul mul", rule(custom, cubed), custom, X)
    leaves(name, rule(cubed, custom), cubed, X)
  end)

  it("applies inside loops and branches", function()
    leaves("while { lt } { add gt if { neg } { } }", rule(log_of_exp, same), function(x)
      return select(
        2,
        ty.while_loop(function(i) return i:lt(3) end, function(i, h)
          return i + 1,
            ty.cond(h:gt(0), function() return -log_of_exp(h) end, function() return h end)
        end, 0, x)
      )
    end, X[1][2])
  end)

  it("gives what it makes the line and the origins of what it replaces", function()
    local prog = ty.parse [[program { %x = input() : i64[2]
      %2 = neg(%x)  -- model.lua:3
      %3 = abs(%2)  -- model.lua:4
      yield(%3) }]]
    local optimized =
      optimize(prog, rule(function(x) return (-x):abs() end, function(x) return x // x end))
    assert.same({ 2, 3 }, faults.ops_named(optimized, "idiv")[1].origins)
    assert.fails_with(
      { line = 4, text = "model.lua:3" },
      optimized.run,
      optimized,
      { x = { 1, 0 } }
    )
  end)

  it("keeps a named result, and does not look through a named value", function()
    local undo = rule(log_of_exp, same)
    local prog, feed = support.program(function(x) return log_of_exp(x):named "y" + 1 end, { X })
    assert.same({}, faults.ops_named(optimize(prog, undo), "exp"))
    assert.equal(X, optimize(prog, undo):lower():run(feed, { fetch = { "y" } }).y)
    prog = support.program(function(x) return x:exp():named("e"):log() end, { X })
    assert.equal(X * 0, optimize(prog, undo):run { e = X * 0 + 1 })
  end)
end)

describe("a faulty rule", function()
  it("is refused at its line if it changes the type", function()
    for _, rewrite in ipairs { ty.sum, ty.isnan, function(x) return x:to "f32" end } do
      local wrong = ty.rule { name = "wrong", match = log_of_exp, rewrite = rewrite }
      local err = fails({ kind = "InvalidArgument", message = "in the place of f64[" }, wrong)
      faults.at(err, 'name = "wrong"')
      faults.says(err, "the rule 'wrong'", "tried at")
    end
  end)

  it("is named and stopped if it never settles, or grows without bound", function()
    local wanted = { kind = "ResourceExhausted", message = "the rule 'mine': it never settles" }
    fails(wanted, rule(log_of_exp, log_of_exp))
    fails(
      wanted,
      rule(log_of_exp, function(x) return log_of_exp(log_of_exp(x)) + log_of_exp(-x) end)
    )
    local function there(x) return x:sin():cos() end
    fails(wanted, rule(log_of_exp, there), rule(there, log_of_exp))
  end)

  it("passes on its own errors, and the program is none the worse", function()
    local prog, feed = support.program(log_of_exp, { X })
    local object = {}
    local function throw() error(object) end
    assert.equal(object, select(2, pcall(optimize, prog, rule(log_of_exp, throw))))
    assert.equal(object, select(2, pcall(optimize, prog, rule(log_of_exp, same, throw))))
    faults.at(
      fails({ op = "matmul" }, rule(log_of_exp, function(x) return x:matmul(ty.ones { 7, 7 }) end)),
      "7, 7"
    )
    values.expect(X, prog:run(feed), 1e-12)
    assert.equal(2, (ty.tensor(1) + 1):item())
  end)

  it("cannot yield, though it may run coroutines of its own", function()
    local prog = support.program(log_of_exp, { X })
    local _, message =
      coroutine.resume(coroutine.create(optimize), prog, rule(log_of_exp, coroutine.yield))
    faults.says(message, "yield")
    leaves("abs", rule(log_of_exp, function(x) return coroutine.wrap(ty.abs)(x) end), log_of_exp, X)
  end)

  it("cannot read values, give other things than tensors, or use variables and draws", function()
    fails(
      { kind = "PreconditionNotMet" },
      rule(log_of_exp, same, function(x) return x:sum():item() end)
    )
    fails({ message = "where must give a boolean" }, rule(log_of_exp, same, ty.isnan))
    fails({ message = "must be a tensor" }, rule(log_of_exp, function() return "x" end))
    local w = ty.param(X)
    fails({ hint = "a parameter of match" }, rule(log_of_exp, function(x) return x * w end))
    fails(
      { hint = "a parameter of match" },
      rule(log_of_exp, function(x) return x + ty.rand({}, "f64") end)
    )
  end)

  it("cannot use a tensor that it kept from a rewrite that was dropped", function()
    local kept
    local keeper = rule(log_of_exp, function(x)
      if kept then return kept end
      kept = x * 2
    end)
    local prog = support.program(function(x) return log_of_exp(x) + log_of_exp(-x) end, { X })
    faults.raises("PreconditionNotMet", optimize, prog, keeper)
  end)

  it("is refused as it is declared if a part is missing or makes no pattern", function()
    assert.fails_with({ message = "rule: name" }, ty.rule, { match = log_of_exp, rewrite = same })
    assert.fails_with({ message = "rule: rewrite" }, rule, log_of_exp)
    assert.fails_with({ message = "an op on its arguments" }, rule, same, same)
    assert.fails_with({ message = "from 1 to 8 parameters" }, rule, ty.exp, same)
    assert.fails_with({ message = "parameter 2" }, rule, function(x, _) return -x end, same)
    fails({ message = "what ty.rule gives" }, { name = "mine" })
    local prog, alone =
      ty.program(function() return ty.ones {} end), { rules = rule(log_of_exp, same) }
    assert.fails_with({ message = "as in { rule }, not a rule" }, prog.optimize, prog, alone)
  end)
end)
