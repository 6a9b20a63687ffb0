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
