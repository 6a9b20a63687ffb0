local faults = require "spec.support.faults"
local ty = require "tycho"

local function names(ops)
  local list = {}
  for i, op in ipairs(ops) do
    list[i] = op.name
  end
  return list
end

local function sample()
  return ty.program(function()
    local x = ty.data("x", { "batch", 3 })
    local h = x:exp():named "h"
    return h:sum(2, { keepdims = true })
  end)
end

describe("a program's IR", function()
  it("lists its ops in order, with ids from 1 that running does not change", function()
    local prog = sample()
    local text = tostring(prog)
    prog:run { x = { { 1, 2, 3 } } }
    assert.same({ "input", "exp", "sum", "yield" }, names(prog:ops()))
    for i, op in ipairs(prog:ops()) do
      assert.equal(i, op.id)
      assert.equal(op, prog:op(i))
    end
    assert.not_equal(prog:op(1), prog:op(2))
    assert.equal(text, tostring(prog))
    assert.is_true(prog:verify())
  end)

  it("refuses an id or a field that it does not have", function()
    local prog = sample()
    for _, id in ipairs { 0, -1, 5, math.maxinteger } do
      faults.raises("NotFound", prog.op, prog, id)
    end
    faults.raises("InvalidArgument", prog.op, prog, "exp")
    faults.says(faults.raises("NotFound", function() return prog:op(1).atrs end).hint, "attrs")
    faults.raises("PreconditionNotMet", function() prog:op(1).name = "log" end)
  end)

  it("prints names, types, attributes from 1, and locations", function()
    local prog = sample()
    local sum = prog:op(3)
    assert.equal("%3 = sum(%h) axes=[2] keepdims=true : f32[batch, 1]", tostring(sum))
    faults.says(prog, "%h = exp(%x) : f32[batch, 3]", ("-- %s:%d"):format(sum.file, sum.line))
  end)

  it("gives the attributes, operands and results of an op", function()
    local sum = sample():op(3)
    assert.same({ axes = { 2 }, keepdims = true }, sum.attrs)
    assert.same({ -1, 3 }, sum.inputs[1].shape)
    assert.same({ -1, 1 }, sum.results[1].shape)
    assert.same({ 3 }, sum.origins)
    assert.same({}, sum.blocks)
  end)

  it("has -1 and an i64 scalar for a size that is known at run time", function()
    local prog = ty.program(function()
      local x = ty.data("x", { -1, 2, 3 })
      local n = x:size(1)
      assert.same({ -1, 2, 3 }, x.shape)
      assert.same({ "i64", {}, 2 }, { n.dtype, n.shape, x:size(2) })
      local flat = x:reshape { n, -1 }
      assert.same({ -1, 6 }, flat.shape)
      return n, flat, ty.range(1, n)
    end)
    local n, flat, range = prog:run { x = ty.ones { 4, 2, 3 } }
    assert.same({ 4, { 4, 6 }, { 1, 2, 3, 4 } }, { n:item(), flat.shape, range:totable() })
  end)

  it("keeps the first name of a value that is named twice", function()
    local prog = ty.program(
      function() return (ty.data("x", {}):named "alias" + 1):named("first"):named "second" end
    )
    assert.equal("x", prog:inputs()[1].name)
    assert.equal("first", prog:outputs()[1].name)
    faults.raises("NotFound", prog.run, prog, { x = 1 }, { fetch = { "second" } })
  end)

  it("refuses one name for two values", function()
    local err = faults.raises("AlreadyExists", ty.program, function()
      ty.data("x", {})
      ty.data("x", { 2 }) -- again
    end)
    faults.at(err, "-- again")
    faults.raises("AlreadyExists", ty.program, function() ty.data("x", {}):exp():named "x" end)
  end)

  it("describes its inputs, outputs and variables", function()
    local model = ty.nn.Sequential { ty.nn.Linear(3, 2) }
    local prog = ty.program(function()
      ty.data("unused", { 5 }, "i64")
      return (model(ty.data("x", { "batch", 3 })) + ty.rand { 2 }):named "y"
    end)
    assert.same({
      { name = "unused", shape = { 5 }, dtype = "i64" },
      { name = "x", shape = { -1, 3 }, dtype = "f32" },
    }, prog:inputs())
    assert.same({ { name = "y", shape = { -1, 2 }, dtype = "f32" } }, prog:outputs())
    assert.same(model:parameters(), prog:variables())
    prog:variables()["1.bias"]:assign(ty.tensor { 7.0, 8.0 })
    assert.same({ 7, 8 }, model[1].bias:totable())
  end)

  it("lets the user take a name that a variable had", function()
    local layer = ty.nn.Linear(1, 1, { bias = false })
    layer.weight:assign(ty.tensor { { 2.0 } })
    local prog = ty.program(function()
      local y = layer(ty.data("x", { 1 }))
      return y * ty.data("weight", {}), (ty.rand {} * 0):named "random_state"
    end)
    assert.same({ 30 }, prog:run({ x = { 3 }, weight = 5 }):totable())
    assert.equal(layer.weight, select(2, next(prog:variables())))
  end)

  it("refuses a malformed declaration, or one outside a program", function()
    for _, arguments in ipairs {
      { "", {} },
      { 3, {} },
      { "x" },
      { "x", { 2.5 } },
      { "x", { -2 } },
      { "x", { 2 }, "float" },
    } do
      faults.raises("InvalidArgument", ty.program, function() ty.data(table.unpack(arguments)) end)
    end
    faults.raises("PreconditionNotMet", ty.data, "x", { 2 })
  end)

  it("holds, differentiates and runs 100,000 ops #slow", function()
    local prog = ty.program(function()
      local x = ty.data("x", { 2 }, "f64")
      local y = x
      for _ = 1, 25000 do
        y = (y + x):reshape({ 2, 1 }):sum(2):neg():neg()
      end
      return y, ty.gradients(y:sum(), x)
    end)
    assert.is_true(#prog:ops() > 100000 and prog:verify())
    local y, dx = prog:run { x = { 1, 2 } }
    assert.same({ { 25001, 50002 }, { 25001, 25001 } }, { y:totable(), dx:totable() })
    faults.says(prog, "yield")
    for _, op in ipairs(prog:compiled():ops()) do
      assert(op.origins[1])
    end
    for _, op in ipairs(prog:ops()) do
      op.callstack = {}
    end
    assert.is_nil(tostring(prog):find("--", 1, true))
  end)
end)

describe("a lowered program", function()
  local function chain()
    return ty.program(function()
      local x = ty.data("x", { "n", 2 })
      return ty.matmul((x * 2 + 1):relu(), ty.tensor { { 1.0 }, { 10.0 } })
    end)
  end

  it("prints its kernels, verifies and runs", function()
    local prog = chain()
    for _, lowered in ipairs { prog:lower(), prog:compiled(), prog:compiled():lower() } do
      assert.matches("fused%b()[^\n]*<cpu, f32>", tostring(lowered))
      assert.matches("matmul%b()[^\n]*<%w+, f32>", tostring(lowered))
      assert.is_true(lowered:verify())
      assert.same({ { 53 }, { 10 } }, lowered:run({ x = { { 1, 2 }, { -4, 0 } } }):totable())
    end
    assert.same({}, faults.ops_named(prog, "fused"))
  end)

  it("lists a fused group as one op, with the origins of all its members", function()
    local prog = chain()
    local group = faults.ops_named(prog:compiled(), "fused")[1]
    local members = {}
    for i, id in ipairs(group.origins) do
      members[i] = prog:op(id)
    end
    assert.same({ "mul", "add", "relu" }, names(members))
    assert.same({ "mul", "add", "relu", "yield" }, names(group.blocks[1]))
  end)

  it("refuses to compute with the argument of a block", function()
    local argument = faults.ops_named(chain():compiled(), "fused")[1].blocks[1][1].inputs[1]
    faults.raises("PreconditionNotMet", ty.exp, argument)
    faults.raises("PreconditionNotMet", ty.program, function() return argument end)
  end)

  it("updates the variables of its source", function()
    local count = ty.state(ty.tensor(0))
    local lowered = ty.program(function() count:assign(count * 2 + 1) end):lower()
    lowered:run()
    lowered:run()
    assert.equal(3, count:item())
  end)

  it("makes an Adam update one fused op for each parameter", function()
    local weights = { ty.param(ty.ones { 5, 7 }), ty.param(ty.ones { 11 }) }
    local opt = ty.optim.Adam(weights, { lr = 0.25 })
    local prog = ty.program(
      function() opt:step { ty.data("a", { 5, 7 }), ty.data("b", { 11 }) } end
    )
    local passes = {}
    for _, op in ipairs(prog:compiled():ops()) do
      local computes = #op.inputs > 0 and #op.results > 0
      if computes and op.results[1]:numel() > #weights then passes[#passes + 1] = op end
    end
    assert.same({ "fused", "fused" }, names(passes))
    prog:run { a = ty.ones { 5, 7 }, b = -ty.ones { 11 } }
    assert.near(0.75, weights[1]:mean():item(), 1e-5)
    assert.near(1.25, weights[2]:mean():item(), 1e-5)
  end)

  it("reuses memory after its last use, and allocates only results when warm", function()
    local MIB = 1 << 20
    local x = ty.ones { 512, 512 }
    local prog = ty.program(function()
      local y = ty.data("x", { 512, 512 })
      for _ = 1, 40 do
        y = y:softmax(2)
      end
      return y:sum()
    end)
    local before = ty.memory().allocated
    assert.near(512, prog:run({ x = x }):item(), 1e-2)
    local cold = ty.memory().allocated
    prog:run { x = x }
    assert.is_true(cold - before >= MIB and cold - before < 4 * MIB)
    assert.is_true(ty.memory().allocated - cold < 1024)
  end)
end)
