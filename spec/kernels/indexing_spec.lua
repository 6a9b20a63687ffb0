-- Large reads, writes, sorts, scans and integer products, which threads share.
-- Plain Lua gives the expected values.
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local flat = values.flat

local function gives(wanted, fn, label)
  local first
  ways.on_each_isa(function(isa)
    for threads = 1, 3, 2 do
      local _ <close> = ty.config { threads = threads }
      local got = fn():flatten()
      first = first or ty.tensor(wanted, got.dtype)
      assert(first:tobytes() == got:tobytes(), ("%s, %s, %d threads"):format(label, isa, threads))
    end
  end)
end

local function whole(shape, most, dtype) return ty.randint(1, most, shape):to(dtype or "i64") end

-- Calls `visit` with the number of each element of a part, and that of its element in the whole.
local function each_pair(shape, axis, indices, by_slices, visit)
  local list, own = flat(indices), by_slices and table.move(shape, 1, 3, 1, {}) or indices.shape
  if by_slices then own[axis] = #list end
  for n = 0, own[1] * own[2] * own[3] - 1 do
    local at = { n // own[3] // own[2], n // own[3] % own[2], n % own[3] }
    at[axis] = list[(by_slices and at[axis] or n) + 1] - 1
    visit(n + 1, (at[1] * shape[2] + at[2]) * shape[3] + at[3] + 1)
  end
end

describe("indices #threads", function()
  before_each(function() ty.seed(1) end)

  local function check(names, shape, axis, indices, dtype)
    local x, by_slices = whole(shape, 9, dtype), indices.ndim == 1
    local new = whole(ty[names[1]](x, axis, indices).shape, 9, dtype)
    local old, given, read, written, sums = flat(x), flat(new), {}, flat(x), flat(x)
    each_pair(shape, axis, indices, by_slices, function(n, at)
      read[n], written[at], sums[at] = old[at], given[n], sums[at] + given[n]
    end)
    local label = ("%s on axis %d"):format(values.type_of(x), axis)
    for _, own in ipairs { x, values.strided(x) } do
      gives(read, function() return ty[names[1]](own, axis, indices) end, label)
      gives(written, function() return ty[names[2]](own, axis, indices, new) end, label)
      gives(sums, function() return ty[names[3]](own, axis, indices, new) end, label)
    end
  end

  it("read, write and add slices", function()
    local names = { "take", "index_copy", "index_add" }
    check(names, { 50, 3, 67 }, 1, whole({ 400 }, 50), "f32")
    check(names, { 900, 3, 5 }, 1, whole({ 70 }, 900), "i16")
    check(names, { 3, 7, 3 }, 2, whole({ 4000 }, 7), "f64")
    check(names, { 1, 7, 3 }, 2, whole({ 30000 }, 7), "f32")
    check(names, { 300, 5, 40 }, 3, whole({ 33 }, 40), "u8")
  end)

  it("read, write and add elements", function()
    local names = { "gather", "scatter", "scatter_add" }
    check(names, { 5, 4, 70 }, 1, whole({ 200, 3, 69 }, 5), "f32")
    check(names, { 5, 2, 3 }, 1, whole({ 20000, 2, 2 }, 5), "f32")
    check(names, { 9, 1, 1 }, 1, whole({ 70001, 1, 1 }, 9), "f64")
    check(names, { 9, 1, 1 }, 1, whole({ 70001, 1, 1 }, 9), "i32")
    check(names, { 40, 6, 9 }, 2, whole({ 39, 100, 9 }, 6), "i64")
    check(names, { 40, 6, 9 }, 3, values.strided(whole({ 40, 5, 200 }, 9)), "i16")
  end)

  it("are refused at the first bad one of many", function()
    local indices = whole({ 100000 }, 5):put(70001, 6):put(99999, math.mininteger)
    local x = ty.ones { 5 }
    assert.error_matches(function() return x:take(1, indices) end, "index 6 at [70001]", 1, true)
    assert.error_matches(function() return x:scatter(1, indices, 0) end, "indexing_spec.lua:%d+")
  end)

  it("read a view without copying it", function()
    local view, indices = ty.ones({ 4000, 64 })[{ {}, { 1, 32 } }], ty.tensor { 7, 9 }
    local before = ty.memory().allocated
    view:take(1, indices)
    view:transpose():take(2, indices)
    assert.is_true(ty.memory().allocated - before < 4096)
  end)
end)

describe("a sort #threads", function()
  local function order_of(list, descends)
    local order = {}
    for i in ipairs(list) do
      order[i] = i
    end
    table.sort(order, function(i, j)
      local a, b = list[descends and j or i], list[descends and i or j]
      if a == b or (a ~= a and b ~= b) then return i < j end
      return b ~= b or a < b
    end)
    return order
  end

  ty.seed(2)
  local odd = ty.tensor { 0 / 0, -(0 / 0), math.huge, -math.huge, 0.0, -0.0, 1e-40, -1e-40 }
  for name, x in pairs {
    ["floats with NaNs"] = ty.concat { odd, ty.randn { 40000 }, odd },
    ["doubles of all sizes"] = ty.randn({ 3000 }):to "f64"
      * (ty.randn({ 3000 }):to "f64" * 99):exp(),
    ["a few that are far apart"] = ty.tensor { math.maxinteger, 0, math.mininteger, -1, 0 },
    ["bytes"] = whole({ 40000 }, 255, "u8"),
    ["negative bytes"] = whole({ 65 }, 255, "u8"):to "i8",
    ["halves"] = ty.concat({ odd, ty.randn { 700 } }):to "bf16",
    ["close integers and one far off"] = whole({ 40000 }, 5000):put(9, math.mininteger),
    ["rising numbers"] = ty.range(1, 5000):to "f32",
    ["equal numbers"] = ty.ones { 700 },
  } do
    it("is stable on " .. name .. ", and top-k is its beginning", function()
      for _, descends in ipairs { false, true } do
        local order = order_of(flat(x), descends)
        gives(order, function() return x:argsort(1, { descending = descends }) end, "all")
        for _, k in ipairs { 1, #x // 9 + 1, #x // 2 } do
          local best = table.move(order, 1, k, 1, {})
          gives(best, function() return select(2, x:topk(k, 1, { largest = descends })) end, k)
        end
      end
    end)
  end

  it("orders each column, of any length", function()
    for _, size in ipairs { 1, 7, 17, 64, 65, 300 } do
      local x, wanted = whole({ size, 5 }, 40, "f32"), {}
      for column = 1, 5 do
        table.move(order_of(flat(x[{ {}, column }])), 1, size, #wanted + 1, wanted)
      end
      gives(wanted, function() return x:argsort(1):transpose() end, size)
    end
  end)
end)

describe("a scan #threads", function()
  it("finds the true elements of dense and sparse masks", function()
    for _, shape in ipairs { { 50001 }, { 7, 3, 2501 }, { 9000, 2, 3 } } do
      for _, rarity in ipairs { 2, 300 } do
        local mask, wanted = whole(shape, rarity):eq(1), {}
        for n, is_true in ipairs(flat(mask)) do
          local rest, filled = n - 1, #wanted
          for axis = is_true and #shape or 0, 1, -1 do
            wanted[filled + axis], rest = rest % shape[axis] + 1, rest // shape[axis]
          end
        end
        gives(wanted, function() return mask:nonzero() end, values.type_of(mask))
      end
    end
  end)
end)

describe("a product of integers #threads", function()
  it("takes any sizes, and wraps round", function()
    for _, size in ipairs { { 67, 300, 83 }, { 1, 9, 70 }, { 70, 9, 1 }, { 5, 1, 5 } } do
      local m, k, n = table.unpack(size)
      local a, b = whole({ m, k }, 1 << 40), whole({ k, n }, 1 << 40)
      local left, right, wanted = flat(a), flat(b), {}
      for i = 0, m * n - 1 do
        wanted[i + 1] = 0
        for at = 0, k - 1 do
          wanted[i + 1] = wanted[i + 1] + left[i // n * k + at + 1] * right[at * n + i % n + 1]
        end
      end
      gives(wanted, function() return a:matmul(b) end, "contiguous")
      gives(wanted, function() return values.strided(a):matmul(values.strided(b)) end, "strided")
    end
  end)
end)
