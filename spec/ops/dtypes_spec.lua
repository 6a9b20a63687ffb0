local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local WHOLE = { "bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64" }
local FLOATS = { "f16", "bf16", "f32", "f64" }

local function one(dtype) return ty.ones({ 2 }, dtype) end

local MEETINGS = {
  add = ty.add,
  maximum = ty.maximum,
  matmul = ty.matmul,
  clamp = ty.clamp,
  where = function(a, b) return ty.where(one "bool", a, b) end,
  concat = function(a, b) return ty.concat { a, b } end,
  index_add = function(a, b) return a:index_add(1, ty.tensor { 1, 2 }, b) end,
}
local FLOAT_MEETINGS = { div = ty.div, pow = ty.pow, atan2 = ty.atan2, layer_norm = ty.layer_norm }

local function meet_in(wanted, meetings, a, b)
  for name, fn in pairs(meetings) do
    local label = ("%s of %s and %s"):format(name, a, b)
    assert.equal(wanted, fn(one(a), one(b)).dtype, label)
    assert.equal(wanted, fn(one(b), one(a)).dtype, label)
  end
end

describe("two tensors", function()
  it("meet in the float dtype if one is an integer or bool", function()
    for _, float in ipairs(FLOATS) do
      for _, whole in ipairs(WHOLE) do
        meet_in(float, MEETINGS, float, whole)
        meet_in(float, FLOAT_MEETINGS, float, whole)
      end
    end
  end)

  it("meet in the wider of two integer dtypes, which holds both", function()
    meet_in("u8", MEETINGS, "bool", "u8")
    meet_in("i32", MEETINGS, "i8", "i32")
    meet_in("i64", MEETINGS, "i32", "i64")
    meet_in("f32", FLOAT_MEETINGS, "i32", "i64")
    values.expect({ 127 }, ty.tensor({ -128 }, "i8") + ty.tensor({ 255 }, "u8"))
  end)

  it("of different float dtypes are refused, and both are named", function()
    for i, a in ipairs(FLOATS) do
      local b = FLOATS[i % #FLOATS + 1]
      for _, meetings in ipairs { MEETINGS, FLOAT_MEETINGS, { lt = ty.lt } } do
        for name, fn in pairs(meetings) do
          local message = ("%s[2] and %s[2]"):format(a, b)
          assert
            .message(name)
            .fails_with({ kind = "InvalidArgument", message = message }, fn, one(a), one(b))
        end
      end
    end
  end)
end)

describe("a Lua number", function()
  it("takes the dtype of the tensor", function()
    for _, dtype in ipairs { "i8", "u8", "i32", "i64", table.unpack(FLOATS) } do
      values.expect(ty.tensor({ 3, 3 }, dtype), one(dtype) + 2)
      values.expect(ty.tensor({ 1, 1 }, dtype), 2 - one(dtype))
    end
  end)

  it("that is a float makes an integer tensor f32", function()
    for _, dtype in ipairs(WHOLE) do
      values.expect(ty.tensor { 2.0, 2.0 }, one(dtype) * 2.0)
    end
  end)

  it("that does not fit is refused", function()
    for dtype, number in pairs { i8 = 128, u8 = -1, i32 = 1 << 31 } do
      local message = number .. " does not fit in " .. dtype
      assert.fails_with({ kind = "InvalidArgument", message = message }, ty.add, one(dtype), number)
    end
  end)

  it("that is a whole float is a size", function()
    assert.has_shape({ 3, 2 }, ty.zeros({ 3.0, 2 }))
    assert.has_shape({ 3, 3 }, ty.eye(6 / 2))
    assert.has_shape({ 3 }, ty.randperm(6 / 2))
    assert.has_shape({ 3 }, ty.linspace(0, 1, 6 / 2))
  end)
end)

describe("an integer tensor", function()
  it("of any width is a size", function()
    local three = ty.tensor(3, "i32")
    assert.has_shape({ 3 }, ty.zeros({ three }))
    assert.has_shape({ 3, 3 }, ty.eye(three))
    assert.has_shape({ 3 }, ty.randperm(three))
  end)

  it("wraps round", function()
    values.expect({ 0, 254 }, ty.tensor({ 255, 253 }, "u8") + 1)
    values.expect({ -128 }, ty.tensor({ -128 }, "i8"):abs())
    values.expect({ math.mininteger }, ty.tensor { math.maxinteger } + 1)
    values.expect({ 250 }, ~ty.tensor({ 5 }, "u8"))
  end)

  it("becomes f32 in functions of real numbers", function()
    for _, name in ipairs { "exp", "sqrt", "sigmoid", "gelu", "silu", "mean", "std", "softmax" } do
      values.expect(ty[name](ty.tensor { 1.0, 4.0 }), ty[name](ty.tensor { 1, 4 }), 0, name)
    end
  end)
end)

describe("a cast", function()
  it("keeps small whole numbers between any two dtypes, in bodies and tails", function()
    local dtypes = { "i8", "u8", "i32", "i64", table.unpack(FLOATS) }
    ways.on_each_isa(function()
      for _, from in ipairs(dtypes) do
        local x = values.counting({ 101 }, from)
        for _, to in ipairs(dtypes) do
          values.expect(values.counting({ 101 }, to), x:to(to))
        end
        values.expect(values.counting({ 101 }):ne(1):to(from), (x - 1):to("bool"):to(from))
      end
    end)
  end)

  it("to i64 truncates, saturates, and makes NaN 0", function()
    local x = ty.tensor { -1.9, 1.9, 1e30, -math.huge, 0 / 0 }
    ways.on_each_isa(
      function() values.expect({ -1, 1, math.maxinteger, math.mininteger, 0 }, x:to "i64") end
    )
  end)

  it("to bool asks whether an element is not zero", function()
    values.expect({ true, false, true }, ty.tensor({ 0.1, -0.0, 0 / 0 }):to "bool")
    values.expect({ true, false }, ty.tensor({ 256, 0 }):to "bool")
  end)
end)
