local faults = require "spec.support.faults"
local files = require "spec.support.files"
local onnx = require "tycho.onnx"
local tree = require "tycho.tree"
local ty = require "tycho"
local values = require "spec.support.values"

local function round_trip(prog)
  local folder <close> = files.folder()
  onnx.save(folder.path .. "/m.onnx", prog)
  return onnx.load(folder.path .. "/m.onnx")
end

local function refusal(kind, build) return faults.raises(kind, round_trip, ty.program(build)) end

describe("an exported program", function()
  for _, case in ipairs(require "spec.onnx.programs") do
    it("comes back with its results, compiled or not: " .. case.name, function()
      local prog = ty.program(case.build)
      for _, back in ipairs { round_trip(prog), round_trip(prog:compiled()) } do
        for _, feed in ipairs(case.feeds) do
          local wanted, names = tree.flatten("the results", prog:run(feed))
          local got = back:run(feed)
          for i, name in ipairs(names) do
            values.expect(wanted[i], got[name], 1e-5, name)
          end
        end
      end
    end)
  end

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

  it("draws afresh on each run", function()
    local back =
      round_trip(ty.program(function() return ty.dropout(ty.data("x", { "n" }), 0.25) end))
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
