local faults = require "spec.support.faults"
local files = require "spec.support.files"
local onnx = require "tycho.onnx"
local tree = require "tycho.tree"
local ty = require "tycho"
local values = require "spec.support.values"

local function round_trip(prog, options)
  local folder <close> = files.folder()
  ty.save(folder.path .. "/m.onnx", prog, options)
  return ty.load(folder.path .. "/m.onnx")
end

local function expect_results(prog, back, feed)
  local wanted, names = tree.flatten("the results", prog:run(feed))
  local got = back:run(feed)
  for i, name in ipairs(names) do
    values.expect(wanted[i], got[name], 1e-5, name)
  end
  return wanted, names, got
end

local function is_minus_0(x) return x:eq(0) & (1 / x):lt(0) end

local function refusal(kind, build) return faults.raises(kind, round_trip, ty.program(build)) end

describe("an exported program", function()
  for _, case in ipairs(require "spec.onnx.programs") do
    it("comes back with its results, compiled or not: " .. case.name, function()
      local prog = ty.program(case.build)
      for _, back in ipairs { round_trip(prog), round_trip(prog:compiled()) } do
        for _, feed in ipairs(case.feeds) do
          expect_results(prog, back, feed)
        end
      end
    end)
  end

  for _, case in ipairs(require "spec.onnx.edges") do
    it("has the results and the errors of the program: " .. case.name, function()
      local prog = ty.program(case.build)
      local back = round_trip(prog)
      for _, feed in ipairs(case.feeds) do
        local wanted, names, got = expect_results(prog, back, feed)
        for i, name in ipairs(names) do
          values.expect(is_minus_0(wanted[i]), is_minus_0(got[name]), 0, "the zeros of " .. name)
        end
      end
      for _, feed in ipairs(case.faults) do
        local ok, err = pcall(prog.run, prog, feed)
        assert.is_false(ok)
        faults.raises(err.kind, back.run, back, feed)
      end
    end)
  end

  it("keeps the axis of a softmax, and its answer for a column of -inf", function()
    local prog = ty.program(function()
      local x = ty.data("x", { 2, 2, 2 }, "f64")
      return { weights = x:softmax(2), logarithms = x:log_softmax(1) }
    end)
    local x = values.counting({ 2, 2, 2 }, "f64"):sin():put({ 1, {}, 2 }, -math.huge)
    expect_results(prog, round_trip(prog), { x = x })
  end)

  it("keeps the side of the cut in atan2", function()
    local back = round_trip(
      ty.program(function() return ty.atan2(ty.data("y", { "n" }), ty.data("x", { "n" })) end)
    )
    local feed = { y = { -0.0, 0.0, 0.0, -math.huge }, x = { -2, -0.0, 0.0, -math.huge } }
    values.expect({ -math.pi, math.pi, 0, -0.75 * math.pi }, back:run(feed).output, 1e-6)
  end)

  it("fails a check with its message, at the line of the script", function()
    local back = round_trip(ty.program(function()
      local x = ty.data("x", { 2 })
      ty.check(x:ge(0), "a chance is negative") -- the check
      return x
    end))
    local err = faults.raises("PreconditionNotMet", back.run, back, { x = { 1, -1 } })
    faults.says(err.message, "a chance is negative")
    faults.at(err, "-- the check")
  end)

  it("keeps its inputs, its names, and the values that its variables have", function()
    local w = ty.param(ty.tensor { 1.0, 2 })
    local prog = ty.program(function()
      ty.data("unused", { 1 }, "bool")
      local hidden = (ty.data("x", { "batch", 2 }) * w):named "hidden"
      return hidden:sum():named "total", hidden:max()
    end)
    w:assign(ty.tensor { 3.0, 4 })
    local back, feed = round_trip(prog), { x = { { 1, 1 } }, unused = { true } }
    assert.same(prog:inputs(), back:inputs())
    faults.says(back, "f32[batch, 2]")
    assert.same({ total = 7, output_2 = 4 }, ty.map(ty.item, back:run(feed)))
    assert.same({ { 3, 4 } }, back:run(feed, { fetch = { "hidden" } }).hidden:totable())
  end)

  it("has errors that still show the line of the script", function()
    local function look_up(at)
      local found = ty.tensor({ 1.0, 2 }):take(1, at) -- the fault
      return found
    end
    local prog = ty.program(function() return look_up(ty.data("at", { 1 }, "i64")) + 1 end)
    local back = round_trip(prog)
    local err = faults.raises("OutOfRange", back.run, back, { at = { 3 } })
    faults.at(err, "-- the fault")
    local built, read = faults.ops_named(prog, "take")[1].callstack, back:op(err.op_id).callstack
    assert.same({ #built, table.unpack(built, 1, 3) }, { #read, table.unpack(read, 1, 3) })
    assert.equal("look_up", err.frames[1].name)
  end)

  it("has no dropout, nor has its gradient, also in a loop", function()
    local layer = ty.nn.Dropout(0.5)
    local back = round_trip(ty.program(function()
      local x = ty.data("x", { 2 })
      local y = ty.scan(function(h) return layer(h) * 2 end, ty.dropout(x), ty.ones { 2 })
      return { y = y, slope = ty.gradients(y:sum(), x) }
    end))
    assert.same({ y = { 4, 12 }, slope = { 4, 4 } }, ty.map(ty.totable, back:run { x = { 1, 3 } }))
    assert.equal(0, #faults.ops_named(back, "rand"))
  end)

  it("is refused if its dropout has been optimized", function()
    local prog = ty.program(function() return ty.dropout(ty.data("x", { 2 })) end)
    local err = faults.raises("Unimplemented", round_trip, prog:compiled())
    faults.says(err, "the dropout at", "export_spec.lua:", "dropout = true")
  end)

  it("draws afresh on each run, if it is asked to keep its dropout", function()
    local prog = ty.program(function() return ty.dropout(ty.data("x", { "n" }), 0.25) end)
    local back = round_trip(prog, { dropout = true })
    local feed = { x = ty.ones { 4000 } }
    local first = back:run(feed).output
    values.expect({ 0.25 }, first:eq(0):mean(), 0.03)
    assert.is_false(first == back:run(feed).output)
  end)

  it("is refused with all that ONNX cannot express, but not for what is unused", function()
    local err = refusal("Unimplemented", function()
      local x = ty.data("x", { 2, 2 })
      ty.linalg.svd(x)
      return ty.linalg.cholesky(x), ty.randperm(3)
    end)
    faults.says(err.message, "m.onnx: ", "cholesky (", "permutation (", "export_spec.lua:")
    assert.is_nil(err.message:find "svd")
  end)

  it("is refused if it assigns a variable, or returns nothing", function()
    local count = ty.state(ty.tensor(0))
    local err = refusal("Unimplemented", function() return count:assign(count + 1) end)
    faults.says(err, "assigns a variable at", "export_spec.lua:", "m:eval()")
    faults.says(refusal("InvalidArgument", function() end), "returns no tensor")
  end)

  it("leaves the old file whole if it is refused", function()
    local folder <close> = files.folder()
    local path = folder:write("m.onnx", "old")
    faults.raises(
      "Unimplemented",
      onnx.save,
      path,
      ty.program(function() return ty.randperm(3) end)
    )
    faults.says(faults.raises("InvalidArgument", onnx.save, path, ty.ones { 2 }), "a program, not")
    assert.equal("old", files.read(path))
  end)
end)
