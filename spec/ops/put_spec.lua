-- Masks as indices, and the ops that overwrite a part of a tensor.
local outcome = require "spec.support.outcome"
local slopes = require "spec.support.slopes"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local gives, refuses = outcome.gives, outcome.refuses

local X = values.counting { 2, 3 }

describe("several tensors of indices", function()
  local x = ty.range(1, 24):reshape { 2, 3, 4 }
  local i, j = ty.tensor { 2, 1 }, ty.tensor { 3, 2 }

  it("pick pair by pair, and broadcast", function()
    assert.same({ { 21, 22, 23, 24 }, { 5, 6, 7, 8 } }, x[{ i, j }]:totable())
    assert.same({ { 7, 2 }, { 19, 14 } }, x[{ {}, i, j }]:totable())
    assert.same({ { 21, 17 }, { 9, 5 } }, x[{ i:unsqueeze(2), j, 1 }]:totable())
    assert.same({ 23, 6 }, x[{ i, j, j }]:totable())
  end)

  it(
    "come first when a range lies between them, as in NumPy",
    function() assert.same({ { 15, 19, 23 }, { 2, 6, 10 } }, x[{ i, {}, j }]:totable()) end
  )

  it("are each held to their own axis", function()
    assert.fails_with(
      { message = "index 4 at [1] is outside 1..3" },
      function() return x[{ i, j + 1 }] end
    )
  end)
end)

describe("a mask as an index", function()
  it("picks elements of the axes that it covers", function()
    gives({ 2, 4, 6 }, function(x) return x[(x % 2):eq(0)] end, X)
    gives({ { 1, 3 }, { 4, 6 } }, function(x) return x[{ {}, x[1]:ne(2) }] end, X)
    gives({ 10, 12 }, function(x) return x[{ X:gt(4), 2 }] end, values.counting { 2, 3, 2 })
    gives({ 11, 12 }, function(x) return x[{ 2, X:gt(4) }] end, values.counting { 2, 2, 3 })
    gives(ty.zeros({ 0 }, "i64"), function(x) return x[x:lt(0)] end, X)
  end)

  it("passes gradients", function()
    slopes(function(x) return x[x:gt(2.5)]:cumsum(1):sum() end, X:to "f64")
  end)

  it("must have the shape of those axes", function()
    local function masked(x, mask) return x[mask] end
    refuses("the mask bool[3] does not match i64[2, 3] from axis 1 on", masked, X, X[1]:gt(0))
    refuses("does not match", masked, X[1], X:gt(0))
    refuses("does not match", masked, X, ty.tensor(true))
    refuses("leaves no axis of i64[2, 3] for entry 2", function(x) return x[{ x:gt(0), 1 }] end, X)
    for _, shape in ipairs { { 1 }, { 3 }, { 3, 2 }, { 1, 3 } } do
      assert.fails_with(
        { kind = "InvalidArgument" },
        ways.dynamic,
        masked,
        X,
        ty.ones(shape, "bool")
      )
    end
  end)
end)

describe("scatter", function()
  it("takes a scalar, a base, and bool", function()
    local function marked(x) return x:scatter(2, ty.tensor { { 0 }, { 2 } }, 9, { base = 0 }) end
    gives({ { 9, 2, 3 }, { 4, 5, 9 } }, marked, X)
    gives(
      { false, true },
      function(x) return x:scatter(1, ty.tensor { 2 }, ty.tensor(true)) end,
      ty.zeros({ 2 }, "bool")
    )
  end)

  it("refuses bad indices, and values of another shape", function()
    local function write(x, indices, put) return x:scatter(1, indices, put) end
    refuses("index 4 at [1] is outside 1..3", write, X[1], ty.tensor { 4 }, ty.tensor { 1 })
    refuses("indices must be integers", write, X[1], ty.tensor { 1.0 }, ty.tensor { 1 })
    refuses("these indices need values i64[1]", write, X[1], ty.tensor { 1 }, X[1])
  end)
end)

describe("put", function()
  it("takes every kind of index, and broadcasts the value", function()
    gives({ { 1, 2, 3 }, { 0, 0, 0 } }, function(x) return x:put(-1, 0) end, X)
    gives(
      { { 8, 2, 7 }, { 8, 5, 7 } },
      function(x) return x:put({ {}, { 3, 1, step = -2 } }, ty.tensor { 7, 8 }) end,
      X
    )
    gives({ { 1, 2, 3 }, { 4, 50, 60 } }, function(x) return x:put(x:gt(4), x[x:gt(4)] * 10) end, X)
    gives(
      { { 1, 2, 3 }, { 8, 5, 7 } },
      function(x) return ty.put(x, { 2, ty.tensor { 3, 1 } }, ty.tensor { 7, 8 }) end,
      X
    )
    gives({ false, true }, function(x) return x:put(2, true) end, ty.zeros({ 2 }, "bool"))
  end)

  it("passes gradients, to the last of repeats only", function()
    local function written(x, value) return x:put({ {}, ty.tensor { 3, 3 } }, value) end
    slopes(written, X:to "f64", ty.tensor({ 0.3, 0.7 }, "f64"))
  end)

  it("leaves a variable as it was", function()
    local v = ty.state(X)
    assert.equal(0, v:put({ 1, 1 }, 0)[{ 1, 1 }]:item())
    values.expect(X, v:detach())
  end)

  it("refuses what does not fit", function()
    refuses(
      "index 3 is outside 1..2 on axis 1 of f32[2, 3]",
      function(x) return x:put(3, 0) end,
      X:to "f32"
    )
    refuses("does not broadcast to i64[3]", function(x) return x:put(1, x) end, X)
    refuses("different float dtypes", function(x) return x:put(1, ty.ones { 3 }) end, X:to "f64")
    refuses("value must be a tensor, not nil", function(x) return x:put(1) end, X)
  end)
end)
