-- Cutting, repeating, padding and triangles.
local outcome = require "spec.support.outcome"
local slopes = require "spec.support.slopes"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local gives, refuses = outcome.gives, outcome.refuses

local X = values.counting { 2, 3 }
local DTYPES = require("tycho.dtypes").names()

local function tables_of(list)
  local tables = {}
  for i, x in ipairs(list) do
    tables[i] = x:totable()
  end
  return tables
end

describe("split", function()
  it("gives a list of any length, with empty pieces too", function()
    for _, way in ipairs(ways.all) do
      local pieces = way.run(function(x) return x:split({ 2.0, 0, 1 }, -1) end, X)
      assert.same({ { { 1, 2 }, { 4, 5 } }, { {}, {} }, { { 3 }, { 6 } } }, tables_of(pieces))
    end
    assert.equal(12, #ty.range(1, 12):split(ty.ones({ 12 }, "i64"):totable()))
  end)

  it("takes sizes that are known only at run time", function()
    gives({ { 2, 3 }, { 5, 6 } }, function(x) return x:split({ 1, x:size(2) - 1 }, 2)[2] end, X)
  end)

  it("gives pieces of a variable that keep their value", function()
    local v = ty.state(X)
    local pieces = v:split { 2 }
    v:assign(X * 0)
    values.expect(X, pieces[1])
  end)

  it("refuses sizes that do not add up, or are not sizes", function()
    local function short(x) return x:split({ 1, 1 }, 2) end
    refuses("the sizes add up to 2, but axis 2 of i64[2, 3] has 3", short, X)
    assert.fails_with({ kind = "InvalidArgument" }, ways.dynamic, short, X)
    refuses(
      "size 2 must be a whole number from 0 up, not -1",
      function(x) return x:split { 3, -1 } end,
      X
    )
    refuses("not 0.5", function(x) return x:split { 0.5, 1.5 } end, X)
    assert.fails_with({ kind = "OutOfRange" }, ty.split, X, { math.maxinteger, math.maxinteger, 4 })
  end)
end)

describe("chunk", function()
  local function four(x) return x:chunk(4) end

  it("rounds the size of a piece up", function()
    for _, way in ipairs(ways.all) do
      assert.same({ { 1, 2 }, { 3, 4 }, { 5, 6 }, { 7 } }, tables_of(way.run(four, ty.range(1, 7))))
      assert.same({ {}, {}, {}, {} }, tables_of(way.run(four, ty.zeros { 0 })))
    end
  end)

  it("leaves out empty pieces unless the size is known only at run time", function()
    assert.same({ { 1, 2 }, { 3, 4 }, { 5 } }, tables_of(four(ty.range(1, 5))))
    assert.same({ { 1, 2 }, { 3, 4 }, { 5 }, {} }, tables_of(ways.dynamic(four, ty.range(1, 5))))
  end)

  it("refuses a count that is not positive", function()
    refuses("n must be from 1", function(x) return x:chunk(0) end, X)
  end)
end)

describe("tile", function()
  it("matches repeats and axes from the last", function()
    gives({ { 1, 2, 3, 1, 2, 3 }, { 4, 5, 6, 4, 5, 6 } }, function(x) return x:tile { 2 } end, X)
    gives({ { 1, 2 }, { 1, 2 } }, function(x) return x:tile { x:size(1), 1 } end, ty.range(1, 2))
    gives(ty.zeros({ 0, 6 }, "i64"), function(x) return x:tile { 0, 2 } end, X)
  end)

  it("works at the highest rank", function()
    local x = X:reshape { 1, 1, 1, 1, 1, 1, 2, 3 }
    assert.has_shape({ 2, 1, 1, 1, 1, 1, 4, 3 }, x:tile({ 2, 1, 1, 1, 1, 1, 2, 1 }))
  end)

  it("refuses negative and huge repeats", function()
    refuses("repeat 1 must not be negative", function(x) return x:tile { -1 } end, X)
    refuses("too large", function(x) return x:tile { 1 << 62 } end, X)
  end)
end)

describe("tril and triu", function()
  it("take a diagonal, and keep the dtype", function()
    for _, dtype in ipairs(DTYPES) do
      local x = X:to(dtype)
      values.expect(ty.tensor({ { 0, 0, 0 }, { 4, 0, 0 } }):to(dtype), x:tril(-1))
      values.expect(ty.tensor({ { 0, 2, 3 }, { 0, 0, 6 } }):to(dtype), x:triu(1))
    end
    gives(X, function(x) return x:tril(math.maxinteger) end, X)
  end)

  it("zero a NaN too, in each matrix of a batch", function()
    local nan = 0 / 0
    gives({ { { nan, 0 } }, { { nan, 0 } } }, ty.tril, ty.full({ 2, 1, 2 }, nan))
  end)

  it("refuse a vector", function() refuses("two axes or more", ty.triu, X[1]) end)
end)

describe("pad", function()
  it("refuses a fraction that integers would lose", function()
    local _, fault = pcall(ty.pad, ty.tensor { 1, 2 }, { 1, 1 }, { value = 0.5 })
    assert.matches("cannot hold the value 0.5", fault.message, 1, true)
  end)

  it("pads the last axis, or each", function()
    gives({ { 0, 1, 2, 3 }, { 0, 4, 5, 6 } }, function(x) return x:pad { 1, 0 } end, X)
    local function each(x) return ty.pad(x, { { 1, 0 }, { 0, x:size(1) - 1 } }, { value = 9 }) end
    gives({ { 9, 9, 9, 9 }, { 1, 2, 3, 9 }, { 4, 5, 6, 9 } }, each, X)
    gives({ 0.0, 0.0 }, function(x) return x:pad { 1, 1 } end, ty.zeros { 0 })
  end)

  it("keeps the dtype", function()
    for _, dtype in ipairs(DTYPES) do
      values.expect(ty.tensor({ 0, 1, 0 }):to(dtype), ty.ones({ 1 }, dtype):pad { 1, 1 })
    end
  end)

  it("passes gradients to the tensor and to the value", function()
    local function padded(x, value) return x:pad({ { 1, 2 }, { 2, 0 } }, { value = value }) end
    slopes(padded, X:to "f64", ty.tensor(0.3, "f64"))
  end)

  it("refuses other paddings, at the caller's line", function()
    refuses("a pair for each of its 2 axes, not 1", function(x) return x:pad { { 1, 1 } } end, X)
    refuses("{ before, after }", function(x) return x:pad { 1, 1, 1, 1 } end, X)
    refuses("before must be a whole number from 0 up", function(x) return x:pad { -1, 1 } end, X)
    assert.fails_with({ file = "arrange_spec.lua" }, function() return (X:pad { 1 }) end)
  end)
end)
