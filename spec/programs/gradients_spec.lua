local faults = require "spec.support.faults"
local ty = require "tycho"

local function param(data) return ty.param(ty.tensor(data, "f64")) end
local function run(fn) return ty.program(fn):run() end

describe("ty.gradients", function()
  it("adds ops to the program, which carry the origin of the forward op", function()
    local prog = ty.program(function()
      local x = ty.data("x", {})
      local y = x:sin()
      return ty.gradients(y, x)
    end)
    local sin, cos = faults.ops_named(prog, "sin")[1], faults.ops_named(prog, "cos")[1]
    assert.same({ { sin.id }, sin.callstack }, { cos.origins, cos.callstack })
    assert.same({ "forward", "backward" }, { sin.phase, cos.phase })
    faults.at(cos, "x:sin()")
    assert.is_true(prog:verify())
    assert.near(math.cos(1), prog:run({ x = 1 }):item(), 1e-6)
  end)

  it("gives any order, and sums over the uses of a value", function()
    local x, w = param(2), param(3)
    local y, g, second = run(function()
      local y = x * w * w * w
      local g = ty.gradients(y, { x = x, w = w })
      return y, g, ty.gradients(g.w, w)
    end)
    assert.same({ 54, 27, 54, 36 }, { y:item(), g.x:item(), g.w:item(), second:item() })
  end)

  it("has the structure of wrt, with a module keyed like its parameters", function()
    local layer, scale = ty.nn.Linear(2, 1), ty.param(ty.tensor(3.0))
    local g = run(function()
      local y = layer(ty.tensor { { 1.0, 2.0 } }) * 2 + scale
      return ty.gradients(y, { net = layer, rest = { { scale } } })
    end)
    assert.same({ { { 2, 4 } }, { 2 } }, { g.net.weight:totable(), g.net.bias:totable() })
    assert.equal(1, g.rest[1][1]:item())
  end)

  it("is taken by an intermediate value and by what that came from", function()
    local x = param(3)
    local g = run(function()
      local h = x * x
      return ty.gradients(h * h, { h, x })
    end)
    assert.same({ 18, 108 }, { g[1]:item(), g[2]:item() })
  end)

  it("tells a plain tensor from another that shares its data", function()
    local x = ty.tensor(3.0)
    local frozen = x:detach()
    assert.equal(3, run(function() return ty.gradients(x * frozen, x) end):item())
  end)

  it("uses the values that variables had when y was computed", function()
    local w = param(3)
    local before, after = run(function()
      local y = w * w
      w:assign(w * 10)
      return ty.gradients(y, w), ty.gradients(w * w, w)
    end)
    assert.same({ 6, 60 }, { before:item(), after:item() })
  end)

  it("undoes a broadcast that is known only at run time", function()
    local prog = ty.program(function()
      local a, b = ty.data("a", { -1 }), ty.data("b", { -1 })
      return ty.gradients((a * b):sum(), { a, b })
    end)
    local g = prog:run { a = { 2 }, b = { 3, 4 } }
    assert.same({ { 7 }, { 2, 2 } }, { g[1]:totable(), g[2]:totable() })
    g = prog:run { a = { 1, 2 }, b = { 3, 4 } }
    assert.same({ { 3, 4 }, { 1, 2 } }, { g[1]:totable(), g[2]:totable() })
  end)

  it("gives zeros for what y was not computed from, unless that is everything", function()
    local used, unused = param(2), param { 1, 1 }
    local g = run(function() return ty.gradients(used * used:detach(), { used, unused }) end)
    assert.same({ 2, { 0, 0 } }, { g[1]:item(), g[2]:totable() })
    local err = faults.raises("InvalidArgument", run, function() ty.gradients(used, unused) end)
    faults.says(err.hint, "allow_unused")
    faults.at(err, "ty.gradients(used, unused)")
    g = run(function() return ty.gradients(used, unused, { allow_unused = true }) end)
    assert.same({ 0, 0 }, g:totable())
  end)

  it("refuses many elements, integers, other values and eager code", function()
    local w, cyclic = param { 1, 2 }, {}
    cyclic.again = cyclic
    faults.raises("InvalidArgument", run, function() ty.gradients(w * 2, w) end)
    faults.raises("InvalidArgument", run, function() ty.gradients(w:argmax(), w) end)
    for _, wrt in ipairs { ty.tensor(1), 3, { w, "w" }, cyclic, { [true] = w } } do
      faults.raises("InvalidArgument", run, function() ty.gradients(w:sum(), wrt) end)
    end
    faults.raises("PreconditionNotMet", ty.gradients, w:sum(), w)
  end)
end)
