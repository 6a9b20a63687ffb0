-- Every integer dtype in every way of running. Expected values come from Lua's own arithmetic on 64
-- bits, or from NumPy.
local device = require "spec.support.device"
local files = require "spec.support.files"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local INTEGERS = { "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64" }
-- stylua: ignore
local EDGES = {
  0, 1, -1, 2, -2, 7, -7, 127, -128, 255, 32767, -32768, 65535, 0x7FFFFFFF, -0x80000000,
  0x20000000000001, math.maxinteger, math.mininteger,
}

-- An element is held as its 64 bits, so a large u64 is a negative Lua integer.
local function wrapped(dtype, n)
  local spare = 64 - tonumber(dtype:sub(2))
  local low = n << spare >> spare
  return dtype:find "^i" and n << spare < 0 and low - (1 << 64 - spare) or low
end

local function less(dtype, a, b)
  if dtype == "u64" then return math.ult(a, b) end
  return a < b
end

local function quotient(dtype, a, b)
  if dtype ~= "u64" then return a // b end
  if b < 0 then return math.ult(a, b) and 0 or 1 end
  local q = (a >> 1) // b << 1
  return math.ult(a - q * b, b) and q or q + 1
end

local function tensor(dtype, list) return ty.tensor(list):to(dtype) end

local function bits(x) return values.flat(x:to "i64") end

local function map(list, f)
  local results = {}
  for i, item in ipairs(list) do
    results[i] = f(item)
  end
  return results
end

local BINARY = {
  add = function(_, a, b) return a + b end,
  sub = function(_, a, b) return a - b end,
  mul = function(_, a, b) return a * b end,
  bxor = function(_, a, b) return a ~ b end,
  idiv = quotient,
  mod = function(dtype, a, b) return a - quotient(dtype, a, b) * b end,
  minimum = function(dtype, a, b) return less(dtype, a, b) and a or b end,
  maximum = function(dtype, a, b) return less(dtype, a, b) and b or a end,
  lt = function(dtype, a, b) return less(dtype, a, b) and 1 or 0 end,
  ge = function(dtype, a, b) return less(dtype, a, b) and 0 or 1 end,
}
local UNARY = {
  neg = function(_, a) return -a end,
  bnot = function(_, a) return ~a end,
  abs = function(dtype, a) return less(dtype, a, 0) and -a or a end,
  relu = function(dtype, a) return less(dtype, a, 0) and 0 or a end,
  sign = function(dtype, a) return less(dtype, a, 0) and -1 or a ~= 0 and 1 or 0 end,
}

local function check_arithmetic(way, dtype)
  local all = map(EDGES, function(n) return wrapped(dtype, n) end)
  local left, right = {}, {}
  for _, a in ipairs(all) do
    for _, b in ipairs(all) do
      left[#left + 1], right[#right + 1] = a, b == 0 and 3 or b
    end
  end
  local got = way.run(function(x, y)
    local results = {}
    for name in pairs(BINARY) do
      results[name] = ty[name](x, y)
    end
    for name in pairs(UNARY) do
      results[name] = ty[name](x)
    end
    return results
  end, tensor(dtype, left), tensor(dtype, right))
  for name, result in pairs(got) do
    local wanted = {}
    for i = 1, #left do
      wanted[i] = wrapped(dtype, (BINARY[name] or UNARY[name])(dtype, left[i], right[i]))
    end
    assert.same(wanted, bits(result), ("%s of %s, %s"):format(name, dtype, way.name))
  end
end

local function reduced(dtype, line)
  local r = { sum = 0, prod = 1, argmax = 1, argmin = 1, any = 0, all = 1, cumsum = {} }
  for i, n in ipairs(line) do
    r.sum, r.prod = r.sum + n, r.prod * n
    r.cumsum[i] = r.sum
    if less(dtype, line[r.argmax], n) then r.argmax = i end
    if less(dtype, n, line[r.argmin]) then r.argmin = i end
    r[n == 0 and "all" or "any"] = n == 0 and 0 or 1
  end
  r.max, r.min = line[r.argmax], line[r.argmin]
  return r
end

-- The lines are a random one, one of odd numbers, and one whose only change is near its end.
local function check_reductions(way, dtype, length)
  local lines = { {}, {}, {} }
  for i = 1, length do
    local n = math.random(0)
    for k, raw in ipairs { n, n | 1, i == length - 1 and -1 or 0 } do
      lines[k][i] = dtype == "bool" and raw & 1 or wrapped(dtype, raw)
    end
  end
  local wanted = map(lines, function(line) return reduced(dtype, line) end)
  local got = way.run(function(rows, columns)
    local results = {}
    for name in pairs(wanted[1]) do
      results[name] = { ty[name](rows, 2), ty[name](columns, 1) }
    end
    results.cumsum[2] = results.cumsum[2]:transpose(1, 2)
    return results
  end, tensor(dtype, lines), tensor(dtype, lines):transpose(1, 2))
  for name, results in pairs(got) do
    local list = ty.tensor(map(wanted, function(r) return r[name] end))
    for _, result in ipairs(results) do
      assert.same(bits(list), bits(result), ("%s of %s, %s"):format(name, dtype, way.name))
    end
  end
  assert.equal(dtype == "u64" and "u64" or "i64", got.sum[1].dtype)
  assert.equal(dtype, got.max[1].dtype)
end

local function check_casts(way)
  local reals = ty.tensor({ 2.9, -1.5, 0 / 0, 65537, 2 ^ 63, 2 ^ 63 + 2 ^ 40, 1e30 }, "f64")
  local got = way.run(
    function(x, top) return { x:to "u64", x:to "f32":to "u64", x:to "u16", top:to "f64" } end,
    reals,
    tensor("u64", { -1, math.mininteger })
  )
  local wanted = { 2, -1, 0, 65537, 1 << 63, 1 << 63 | 1 << 40, -1 }
  assert.same(wanted, bits(got[1]))
  assert.same(wanted, bits(got[2]))
  assert.same({ 2, 65535, 0, 1, 65535, 65535, 65535 }, bits(got[3]))
  assert.same({ 2 ^ 64, 2 ^ 63 }, got[4]:totable())
end

local function check_all(way)
  for _, dtype in ipairs(INTEGERS) do
    check_arithmetic(way, dtype)
  end
  for _, dtype in ipairs { "bool", table.unpack(INTEGERS) } do
    check_reductions(way, dtype, 5)
    check_reductions(way, dtype, 4300)
  end
  check_casts(way)
end

describe("integers of each dtype", function()
  for _, way in ipairs(ways.all) do
    it("compute, reduce and convert exactly: " .. way.name, function() check_all(way) end)
  end

  it("do so on a device #gpu #slow", function() check_all(device.program) end)

  it("sort by their values, and serve as indices", function()
    for _, dtype in ipairs(INTEGERS) do
      local order = dtype:find "^u" and { 2, 3, 1 } or { 1, 2, 3 }
      assert.same(order, tensor(dtype, { -1, 0, 5 }):argsort():totable())
      assert.same({ 30, 10 }, ty.tensor({ 10, 20, 30 }):take(1, tensor(dtype, { 3, 1 })):totable())
    end
  end)

  it("reduce empty axes, and no axes", function()
    for _, dtype in ipairs { "bool", table.unpack(INTEGERS) } do
      local none = ty.zeros({ 2, 0 }, dtype)
      assert.same({ { 0, 0 }, { 1, 1 } }, { none:sum(2):totable(), none:prod(2):totable() })
      assert.same({ false, true }, { none:any():item(), none:all():item() })
      assert.equal(1, ty.ones({}, dtype):sum():item())
    end
  end)

  it("have a mean whose sum does not wrap round", function()
    for dtype, n in pairs { u8 = 255, u16 = 65535, u32 = 1 << 31, i64 = 1 << 62, u64 = 1 << 62 } do
      assert.equal(n, ty.full({ 5000 }, n, dtype):mean():item())
    end
  end)

  it("meet in the dtype that NumPy gives, which holds both", function()
    -- stylua: ignore
    for _, case in ipairs {
      "u8 i16 i16", "i8 i16 i16", "u8 u16 u16", "i8 u16 i32", "i16 u16 i32", "u16 i32 i32",
      "u16 u32 u32", "i8 u32 i64", "i32 u32 i64", "u32 i64 i64", "u32 u64 u64", "bool u64 u64",
    } do
      local a, b, wanted = case:match "(%w+) (%w+) (%w+)"
      assert.equal(wanted, (ty.ones({}, a) + ty.ones({}, b)).dtype, case)
      assert.equal(wanted, (ty.ones({}, b) + ty.ones({}, a)).dtype, case)
    end
  end)

  it("are saved and loaded with all their bits #onnx", function()
    local folder <close> = files.folder()
    for _, dtype in ipairs(INTEGERS) do
      local x = tensor(dtype, EDGES)
      for _, name in ipairs { "x.npz", "x.safetensors" } do
        local path = folder.path .. "/" .. name
        ty.save(path, { x = x })
        local loaded = ty.load(path).x
        assert.same({ dtype, x:tobytes() }, { loaded.dtype, loaded:tobytes() })
      end
      for _, name in ipairs { "x.tycho", "x.onnx" } do
        local path, last = folder.path .. "/" .. name, tensor(dtype, -1)
        ty.save(
          path,
          ty.program(function() return { y = ty.data("a", { 1 }, dtype) + x + last } end)
        )
        local y = ty.load(path):run({ a = ty.ones({ 1 }, dtype) }).y
        assert.same({ dtype, x:tobytes() }, { y.dtype, y:tobytes() })
      end
    end
  end)
end)

describe("a u64 beyond Lua's integers", function()
  local top = tensor("u64", -1)

  it("is printed in full", function() assert.equal("u64[] 18446744073709551615", tostring(top)) end)

  it("is refused by item and totable", function()
    local fault = { kind = "OutOfRange", message = "18446744073709551615 is too large" }
    assert.fails_with(fault, ty.item, top)
    assert.fails_with(fault, ty.totable, top:reshape { 1 })
  end)

  it("is compared by its value", function()
    assert.is_false(top == ty.tensor(-1) or top == ty.tensor(2 ^ 64, "f64") or top == top - 1)
    assert.is_true(tensor("u64", 1 << 63) == ty.tensor(2 ^ 63, "f64"))
    assert.all_close(top, ~ty.tensor(0, "u64"))
    assert.is_not.all_close(top, top - 1)
  end)

  it("is read from CSV", function()
    local folder <close> = files.folder()
    local path = folder:write("a.csv", "id\n18446744073709551615\n7\n")
    assert.same({ -1, 7 }, bits((ty.read_csv(path, { dtype = "u64" }))))
    path = folder:write("b.csv", "id\n18446744073709551616\n")
    assert.fails_with({ message = "u64 cannot hold" }, ty.read_csv, path, { dtype = "u64" })
  end)

  it("is no index from the end", function()
    assert.fails_with({ kind = "OutOfRange" }, function() return ty.ones({ 3 })[top] end)
  end)

  it("meets no signed integer", function()
    local fault = { kind = "InvalidArgument", message = "integers of both u64[] and i8[]" }
    assert.fails_with(fault, ty.add, top, ty.tensor(1, "i8"))
    assert.fails_with({ message = "-1 does not fit in u64" }, ty.add, top, -1)
  end)
end)

describe("a reduction of bytes or of a mask", function()
  it("makes no copy of its operand", function()
    local count = 1 << 20
    local x = ty.randint(0, 255, { count }, "u8")
    for name in ("sum prod mean max min argmax argmin any all"):gmatch "%S+" do
      for _, operand in ipairs { x, x:gt(9) } do
        for _, reduce in ipairs { ty[name], ty.jit(function(a) return ty[name](a) end) } do
          local before = ty.memory().allocated
          reduce(operand)
          assert.is_true(ty.memory().allocated - before < count / 2, name)
        end
      end
    end
  end)
end)

describe("on both sides of the range of i32", function()
  local small = { 1, -1, 7, -7, 255, 46341, -99999, (1 << 31) - 300, 300 - (1 << 31) }
  local large = { -(1 << 31), 1 << 31, (1 << 53) + 1, math.mininteger, table.unpack(small) }

  it("integers divide as in Lua", function()
    ways.on_each_isa(function()
      for _, numbers in ipairs { small, large } do
        local x = ty.tensor(numbers)
        for _, y in ipairs(numbers) do
          local function each(fn)
            return values.generate(x.shape, "i64", function(i) return fn(numbers[i]) end)
          end
          assert.is_true(x // y == each(function(a) return a // y end))
          assert.is_true(x % y == each(function(a) return a % y end))
          assert.is_true(y // x == each(function(a) return y // a end))
        end
      end
    end)
  end)

  it("floats are truncated and then wrapped round", function()
    ways.on_each_isa(function()
      values.expect({ 255, 1, 44 }, ty.tensor({ -1.5, 1.9, 300.2 }):to "u8")
      values.expect({ 255, 5, 0 }, ty.tensor({ -1.5, 2 ^ 32 + 5, 0 / 0 }, "f64"):to "u8")
      values.expect({ -1, 1 << 31, -(1 << 32) }, ty.tensor({ -1.5, 2 ^ 31, -2 ^ 32 }):to "i64")
    end)
  end)
end)
