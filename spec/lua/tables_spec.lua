local faults = require "spec.support.faults"
local ty = require "tycho"

local function refused(data)
  local err = faults.raises("InvalidArgument", function() ty.tensor(data) end)
  faults.at(err, "ty.tensor(data)")
  return err
end

describe("a table that is no tensor", function()
  it("names the place where it is ragged", function()
    faults.says(refused({ { 1, 2 }, { 3 } }).message, "ragged", "data[2]")
    faults.says(refused({ { 1 }, 2 }).message, "data[2]")
    faults.says(refused { { 1, 2 }, { 3, { 4 } } }, "ragged", "data[2][2]")
  end)

  it("names the place where it is cyclic", function()
    local first, later = {}, { 1 }
    first[1], later[2] = { first }, later
    faults.says(refused(first).message, "cyclic", "data[1][1]")
    faults.says(refused(later), "cyclic", "data[2]")
  end)

  it("names its hole, or its key that is no position", function()
    faults.says(refused({ { 1, 2, 3 }, { 1, nil, 3 } }).message, "hole", "data[2]", "entry 2")
    faults.says(refused({ [0] = 1, 2 }).message, "the number 0")
    faults.says(refused({ 1, n = 1 }).message, "'n'")
  end)

  it(
    "names a string among its numbers, even one that Lua would convert",
    function() faults.says(refused({ { 1, 2 }, { "3", 4 } }).message, "data[2][1]", "'3'") end
  )
end)

describe("a shape whose product overflows", function()
  it("is refused before anything is allocated", function()
    local huge, one = { 1 << 32, 1 << 32, 4 }, ty.ones { 1 }
    local before = ty.memory().allocated
    faults.raises("ResourceExhausted", ty.zeros, huge)
    faults.raises("ResourceExhausted", ty.rand, huge)
    faults.raises("ResourceExhausted", ty.expand, one, huge)
    faults.raises("ResourceExhausted", ty.frombytes, "", huge)
    faults.raises("ResourceExhausted", ty.program, function() ty.data("x", huge) end)
    assert.is_true(ty.memory().allocated - before < 1024)
  end)

  it("is refused when a few shared tables stand for it", function()
    local data = 1
    for _ = 1, 8 do
      local rows = {}
      for i = 1, 256 do
        rows[i] = data
      end
      data = rows
    end
    faults.raises("ResourceExhausted", ty.tensor, data)
  end)
end)

describe("a method that is called with a dot", function()
  it("says to use a colon, at the user's line", function()
    local x = ty.ones { 2 }
    for _, name in ipairs { "sum", "item", "reshape", "to", "totable" } do
      local err = faults.raises("InvalidArgument", function() return x[name]() end)
      faults.says(err.hint, "x:" .. name)
      faults.at(err, "x[name]()")
    end
  end)
end)

describe("a list", function()
  it("may mix integers and floats, and may have been grown or shortened", function()
    local grown = {}
    for i = 1, 11 do
      grown[i] = i <= 3 and i or i + 0.5
    end
    grown[11], grown[10] = nil, nil
    assert.equal(9, #grown)
    assert.same({ 1, 2, 3, 4.5, 5.5, 6.5, 7.5, 8.5, 9.5 }, ty.tensor(grown):totable())
    assert.same({ 1, 2, 3, 4, 5, 6, 7, 8, 9 }, ty.tensor(grown, "i64"):totable())
    grown[13] = 1
    faults.says(refused(grown).message, "hole", "entry 10")
  end)
end)

describe("one element of a tensor", function()
  it("is found in a view, from either end, in any dtype", function()
    for _, dtype in ipairs { "u8", "bf16", "f32", "i64" } do
      local x = ty.range(1, 12):to(dtype):reshape({ 3, 4 }):transpose():flip(1)
      local picked = x[{ 1, -1 }]
      assert.same({ 12, dtype, {} }, { picked:item(), picked.dtype, picked.shape })
      assert.equal(5, x[{ -1, 2 }]:item())
    end
  end)

  it("keeps its value when its variable changes, however often it is used", function()
    local v = ty.state(ty.tensor { 1.0, 2 })
    local picked = v[2]
    v:assign(v * 10)
    for _ = 1, 20 do
      assert.same({ 2, 2 }, picked:expand({ 2 }):totable())
    end
  end)

  it("is refused outside the tensor", function()
    for _, at in ipairs { 0, 3, -3, math.mininteger } do
      local err = faults.raises("OutOfRange", function() return ty.ones({ 2 })[at] end)
      faults.at(err, "[at]")
    end
  end)
end)

describe("the leaves of a tree", function()
  it("come in the order of their numbers, and then of the bytes of their names", function()
    local seen = {}
    local tree =
      { "c", "d", [10] = "e", [-1] = "a", [0.5] = "b", B = "f", a = { ab = "h", a = "g" } }
    local copy = ty.map(function(leaf)
      seen[#seen + 1] = leaf
      return leaf
    end, tree)
    assert.same({ "abcdefgh", tree }, { table.concat(seen), copy })
  end)
end)
