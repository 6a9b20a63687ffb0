-- Copies between layouts. Each element is made from its position, which gives the expected values.
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local DTYPES = { "u8", "i16", "f32", "i64" }

-- `element` is given a position as one tensor for each axis, counted from 0.
local function by_position(shape, dtype, element)
  local positions = {}
  for axis, size in ipairs(shape) do
    local own = {}
    for i = 1, #shape do
      own[i] = i == axis and size or 1
    end
    positions[axis] = ty.range(0, size - 1):reshape(own)
  end
  return (element(table.unpack(positions)) % 251 + ty.zeros(shape, "i64")):to(dtype)
end

local function code(a, b, c, d) return a * 101 + b * 7 + (c or 0) * 29 + (d or 0) * 3 end

local function same(wanted, view, label)
  ways.on_each_isa(function(isa)
    for threads = 1, 3, 2 do
      local _ <close> = ty.config { threads = threads }
      local got = view()
      assert.same(wanted.shape, got.shape)
      assert(
        wanted:tobytes() == got:flatten():tobytes(),
        ("%s, %s, %s"):format(label, got.dtype, isa)
      )
    end
  end)
end

describe("a copy of a view #threads", function()
  it("transposes matrices of any sizes", function()
    for _, dtype in ipairs(DTYPES) do
      for _, size in ipairs {
        { 2, 301 },
        { 3, 6000 },
        { 4, 77 },
        { 5, 33 },
        { 17, 19 },
        { 130, 515 },
      } do
        for _, shape in ipairs { size, { size[2], size[1] } } do
          local x = by_position(shape, dtype, code)
          local wanted = by_position(
            { shape[2], shape[1] },
            dtype,
            function(i, j) return code(j, i) end
          )
          same(wanted, function() return x:transpose() end, table.concat(shape, "x"))
        end
      end
    end
  end)

  it("permutes four axes in every order", function()
    local shape = { 37, 2, 21, 3 }
    local x = by_position(shape, "f32", code)
    for n = 0, 255 do
      local order = { n % 4 + 1, n // 4 % 4 + 1, n // 16 % 4 + 1, n // 64 + 1 }
      if 1 << order[1] | 1 << order[2] | 1 << order[3] | 1 << order[4] == 30 then
        local wanted = by_position(x:permute(order).shape, "f32", function(...)
          local at = {}
          for i, axis in ipairs(order) do
            at[axis] = select(i, ...)
          end
          return code(table.unpack(at))
        end)
        same(wanted, function() return x:permute(order) end, table.concat(order, ", "))
      end
    end
  end)

  it("steps over, reverses and repeats runs of any length", function()
    for _, dtype in ipairs(DTYPES) do
      for _, run in ipairs { 1, 2, 3, 5, 12, 70 } do
        local x = by_position({ 3, 205, run }, dtype, code)
        for _, step in ipairs { -3, -1, 2, 7 } do
          local view, first = x[{ {}, { step = step } }], step < 0 and 204 or 0
          local wanted = by_position(
            view.shape,
            dtype,
            function(i, j, k) return code(i, first + j * step, k) end
          )
          same(wanted, function() return view end, ("runs of %d by %d"):format(run, step))
        end
        local repeated = by_position(x.shape, dtype, function(i, _, k) return code(i, 0, k) end)
        same(repeated, function() return x[{ {}, { 1, 1 } }]:expand(x.shape) end, "repeats")
      end
    end
  end)

  it("joins narrow, empty and strided operands on each axis", function()
    for _, dtype in ipairs { "u8", "f32" } do
      local whole = by_position({ 5, 9, 4001, 6 }, dtype, code)
      for axis, size in ipairs(whole.shape) do
        local parts = whole:split({ 1, 0, size - 3, 2 }, axis)
        parts[3] = values.strided(parts[3])
        same(whole, function() return ty.concat(parts, axis) end, "axis " .. axis)
      end
    end
  end)
end)

describe("an op on a permuted view", function()
  local x = by_position({ 150, 3, 301 }, "f32", code)
  local view = x:permute { 3, 1, 2 }
  local copy = by_position(view.shape, "f32", function(k, i, j) return code(i, j, k) end)

  for name, fn in pairs {
    ["with a number"] = function(v) return v * 2 end,
    ["with itself and a row"] = function(v) return ty.where(v:gt(100), v, ty.tensor { 1.0, 2, 3 }) end,
    ["with a contiguous tensor"] = function(v) return v + copy end,
    ["with a transposed matrix"] = function(v) return v:flatten(2, 3) + copy:flatten(2, 3) end,
    ["with more axes"] = function(v) return v + ty.ones { 2, 1, 1, 1 } end,
    ["that is a sum"] = function(v) return v:sum(2) end,
    ["that keeps its axes"] = function(v) return v:max({ 1, 3 }, { keepdims = true }) end,
    ["that converts it"] = function(v) return v:to("u8"):sum() end,
  } do
    it(name .. " gives what a copy gives", function()
      for _, way in ipairs(ways.all) do
        local got = way.run(function(t) return fn(t:permute { 3, 1, 2 }) end, x)
        values.expect(fn(copy), got, 0, way.name)
      end
    end)
  end

  it("is refused in the shapes that the user knows", function()
    assert.error_matches(function() return view + ty.ones { 50 } end, "f32[301, 150, 3]", 1, true)
  end)
end)
