-- Files that the first release stored, as spec/data/released/make_files.lua shows.
local faults = require "spec.support.faults"
local ty = require "tycho"

local DATA = "spec/data/released/"

describe("a program that the release saved", function()
  it("runs its loop and its gradient, and goes on from its variables", function()
    local got = ty.load(DATA .. "loop.tycho"):run { x = { 1, 10 }, n = 3, at = { 2 } }
    assert.same({ 2 ^ 3, 10 * 3 ^ 3 }, got.y:totable())
    assert.same({ 3 * 2 ^ 2, 10 * 3 * 3 ^ 2 }, got.slope:totable())
    assert.same({ 270, 2 }, { got.picked:item(), got.calls:item() })
  end)

  it("fails at its script's line, which it shows", function()
    local prog = ty.load(DATA .. "loop.tycho")
    local err = faults.raises("OutOfRange", prog.run, prog, { x = { 1, 1 }, n = 0, at = { 3 } })
    assert.same({ "make_files.lua", 10 }, { err.file, err.line })
    faults.says(err, "local picked = y:take(1")
  end)

  it("runs from ONNX, and fails at its script's line", function()
    local prog = ty.load(DATA .. "lookup.onnx")
    assert.same({ 0, 1 + 2, 7 + 8 }, prog:run({ ids = { 1, 3, 6 } }).y:totable())
    local err = faults.raises("OutOfRange", prog.run, prog, { ids = { 7 } })
    assert.same({ "make_files.lua", 18 }, { err.file, err.line })
  end)
end)

describe("tensors that the release saved", function()
  local counted = { { 0, 1, 2 }, { 3, 4, 5 } }

  for name, more in pairs { ["tensors.npz"] = "", ["tensors.safetensors"] = "bf16" } do
    it("have their dtypes and values in " .. name, function()
      local got = ty.load(DATA .. name)
      for dtype in ("i8 u8 i32 i64 f16 f32 f64 " .. more):gmatch "%S+" do
        assert.same({ dtype, counted }, { got[dtype].dtype, got[dtype]:totable() })
      end
      assert.same({ { false, true, true }, { true, true, true } }, got.bool:totable())
      assert.same({ { 0, 2 }, -7 }, { got.empty.shape, got["nested.scalar"]:item() })
    end)
  end

  it(
    "have their values in a PNG",
    function() assert.same(counted, ty.load(DATA .. "picture.png"):squeeze(3):totable()) end
  )
end)
