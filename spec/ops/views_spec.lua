-- Indexing and reshaping. The tensors count 1, 2, 3..., so an element says where it came from.
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local function picks(wanted, x, index)
  for _, way in ipairs(ways.all) do
    values.expect(ty.tensor(wanted), way.run(function(t) return t[index] end, x), 0, way.name)
  end
end

describe("an index", function()
  local row, cube = values.counting { 5 }, values.counting { 2, 3, 4 }

  it("counts from 1, or from the end, and removes its axis", function()
    picks(1, row, 1)
    picks(5, row, -1)
    picks(2, row, 2.0)
    picks({ 17, 18, 19, 20 }, cube, { 2, -2 })
    picks({ 8, 20 }, cube, { {}, 2, 4 })
  end)

  it("gives, for each range, the elements of Lua's for", function()
    for _, step in ipairs { 1, 2, 3, 7, -1, -2, -7 } do
      for from = 1, 5 do
        for to = from, step > 0 and 5 or 1, step > 0 and 1 or -1 do
          local wanted = {}
          for i = from, to, step do
            wanted[#wanted + 1] = i
          end
          picks(wanted, row, { { from, to, step = step } })
          picks(wanted, row, { { from - 6, to, step = step } })
          picks(wanted, row, { { from - 6, to - 6, step = step } })
        end
      end
    end
  end)

  it("takes a whole axis with a step alone", function()
    picks({ 1, 3, 5 }, row, { { step = 2 } })
    picks({ 5, 3, 1 }, row, { { step = -2 } })
  end)

  it("gives nothing for a range that ends just before it begins", function()
    assert.has_shape({ 0 }, row[{ { 1, 0 } }])
    assert.has_shape({ 0 }, row[{ { 6, 5 } }])
  end)

  it("puts the axes of a tensor where NumPy does", function()
    local i = ty.tensor { 4, 1 }
    picks({ { 4, 1 }, { 16, 13 } }, cube, { {}, 1, i })
    picks({ { 16, 20, 24 }, { 13, 17, 21 } }, cube, { 2, {}, i })
    picks({ { 13, 17, 21 }, { 1, 5, 9 } }, cube, { ty.tensor { 2, 1 }, {}, 1 })
    picks({ { 2, 2 }, { 5, 1 } }, row, ty.tensor({ { 2, 2 }, { 5, 1 } }, "u8"))
    picks({ 5, 17 }, cube, { {}, ty.tensor(2), 1 })
  end)

  it("takes ends that are known at run time", function()
    local function middle(x) return x[{ { 2, x:size(1) - 1 } }] end
    local run = ways.compile(middle, { row }, true)
    values.expect({ 2, 3, 4 }, run(row))
    values.expect({}, run(values.counting { 2 }))
    values.expect({ 2, 3, 4, 5, 6 }, run(values.counting { 7 }))
  end)

  it("sends gradients back to the elements that it picked", function()
    local function slope(x)
      local picked = x[{ -1, { 3, 1, step = -2 }, { 2, 3 } }]
      return ty.gradients((picked * picked):sum() / 2, x)
    end
    local wanted = values.generate(
      { 2, 3, 4 },
      "f64",
      function(i) return (i == 14 or i == 15 or i == 22 or i == 23) and i or 0 end
    )
    for _, way in ipairs(ways.programs) do
      values.expect(wanted, way.run(slope, cube:to "f64"))
    end
  end)
end)

describe("reshape", function()
  local function shuffled(count)
    local list = {}
    for i = 1, count do
      table.insert(list, math.random(i), i)
    end
    return list
  end

  local function random_view(dtype)
    local shape, index, expanded = {}, {}, {}
    for axis = 1, math.random(4) do
      shape[axis] = ({ 1, 2, 3, 4, 6 })[math.random(5)]
      index[axis] = { step = ({ 1, 1, 1, 2, -1 })[math.random(5)] }
    end
    local x = values.generate(shape, dtype, function(i) return i % 251 end)[index]
    if math.random(2) == 1 then x = x:permute(shuffled(#shape)) end
    for axis, size in ipairs(x.shape) do
      expanded[axis] = size == 1 and math.random(3) or size
    end
    return x:expand(expanded)
  end

  local function random_shape(count)
    local shape = {}
    while count > 1 and #shape < 4 do
      local size = math.random(6)
      if count % size == 0 then
        shape[#shape + 1], count = size, count // size
      end
    end
    table.insert(shape, math.random(#shape + 1), count)
    return shape
  end

  it("keeps the row-major order of any strided view", function()
    math.randomseed(1)
    for turn = 1, 1500 do
      local x = random_view(({ "u8", "f16", "f32", "i64" })[turn % 4 + 1])
      local shape = random_shape(x:numel())
      local way = ways.all[turn % 10 < 8 and 1 or turn % 10 - 6]
      local y = way.run(function(t) return t:reshape(shape) end, x)
      assert.has_shape(shape, y)
      values.expect(values.flat(x), y, 0, "turn " .. turn)
    end
  end)

  it("shares memory where strides can express it", function()
    local x = ty.zeros({ 64, 2, 64, 64 }):permute { 2, 1, 3, 4 }
    local before = ty.memory().allocated
    local view = x:reshape { 2, 8, 8, 4096 }
    assert.equal(before, ty.memory().allocated)
    view:reshape { -1 }
    assert.is_true(ty.memory().allocated > before)
  end)
end)
