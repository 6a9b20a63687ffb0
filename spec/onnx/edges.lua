-- Programs to export whose feeds are at the edges of what their ops take, in the form of
-- programs.lua. Each feed in `faults` is an error in the program, and must be one in its export.
local ty = require "tycho"

local INF, NAN = math.huge, 0 / 0

local cases = {}

---@return table case
local function add(name, build, ...)
  cases[#cases + 1] = { name = name, build = build, feeds = { ... }, faults = {} }
  return cases[#cases]
end

local function each(names, f)
  local results = {}
  for name in names:gmatch "%S+" do
    results[name] = f(ty[name])
  end
  return results
end

-- stylua: ignore
local FLOATS = {
  NAN, INF, -INF, 0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, -2.5, 2, -3, 7, 100, -100, 2 ^ -14, -2 ^ -14,
  300, 2 ^ 40, -2 ^ 40, 2 ^ 100, -2 ^ 100, 2 ^ -100,
}
-- stylua: ignore
local INTEGERS = {
  0, 1, -1, 2, -2, 7, -7, 127, -128, 255, 0x7FFFFFFF, -0x80000000, 0x20000000000001,
  math.maxinteger, math.mininteger,
}

-- Feeds and results have dtypes that NumPy has too.
local function input(name, shape, dtype)
  return ty.data(name, shape, dtype:find "f" and "f32" or "i64"):to(dtype)
end

local function widened(results)
  return ty.map(function(x) return x.dtype == "bf16" and x:to "f32" or x end, results)
end

for _, dtype in ipairs { "f32", "f64", "f16", "bf16" } do
  local unary = [[abs sign neg floor ceil round sqrt rsqrt exp expm1 log log1p tanh relu leaky_relu
                  sigmoid silu isnan isfinite]]
  local binary = "add sub mul div idiv mod pow minimum maximum lt le gt ge eq ne"
  if dtype ~= "f64" then -- ONNX Runtime has these only in f32
    unary = unary .. " sin cos tan asin acos atan sinh cosh erf softplus gelu"
    binary = binary .. " atan2"
  end
  add("functions of special numbers in " .. dtype, function()
    local x = input("x", { "n" }, dtype)
    local results = each(unary, function(f) return f(x) end)
    for to in ("bool u8 i8 u16 i32 i64 u64 f16 bf16"):gmatch "%S+" do
      results["to_" .. to] = x:to(to)
    end
    results.slope = ty.gradients(x:relu():sum(), x)
    return widened(results)
  end, { x = ty.tensor(FLOATS) }, { x = ty.zeros { 0 } })
  add("pairs of special numbers in " .. dtype, function()
    local x = input("x", { "n" }, dtype)
    local y = x:unsqueeze(2)
    local results = each(binary, function(f) return f(y, x) end)
    results.chosen, results.kept = ty.where(y:lt(x), y, x), ty.where(y:ne(1), x, 5)
    results.clamped, results.from_0 = x:clamp(-1, 2), x:maximum(0)
    results.along = each("minimum maximum", function(f) return f(x, -x) end)
    return widened(results)
  end, { x = ty.tensor(FLOATS) })
end

for _, dtype in ipairs { "i64", "u64", "i32", "u32", "i16", "u16", "i8", "u8", "bool" } do
  add("extreme integers in " .. dtype, function()
    local x = input("x", { "n" }, dtype)
    local y = x:unsqueeze(2)
    local results = each("abs sign neg relu round bnot nonzero", function(f) return f(x) end)
    local binary = "add sub mul minimum maximum band bor bxor lt le gt ge eq ne"
    results.pairs = each(binary, function(f) return f(y, x) end)
    local divisors = ty.where(x:eq(0), x:ones_like(), x)
    results.divided = each("idiv mod", function(f) return f(y, divisors) end)
    results.by_7 = each("idiv mod", function(f) return f(x, 7) end)
    local reductions = "sum prod max min argmax argmin any all cumsum argsort"
    results.reduced = each(reductions, function(f) return f(x, 1) end)
    results.rows = each(reductions, function(f) return f(y:expand { x:size(1), 2 }, 2) end)
    results.real, results.squares = x:to "f32", x:matmul(x)
    return results
  end, { x = ty.tensor(INTEGERS) })
end

local function rows(width)
  local list = {}
  for _, start in ipairs {
    { NAN, 1, 2 },
    { 1, NAN, INF },
    { INF, 3, NAN },
    { NAN, NAN, -INF },
    { -INF, -INF, NAN },
    { -INF, -INF, -INF },
    { INF, INF, -INF },
    { INF, 1, 2 },
    { 2, 2, -INF },
    { 1, 1, 1 },
  } do
    list[#list + 1] = ty.tensor(start, "f32"):tile { width // 3 }
  end
  return { x = ty.stack(list) }
end

for _, dtype in ipairs { "f32", "f64", "bf16" } do
  add("reductions of NaNs, infinities and ties in " .. dtype, function()
    local x, results = input("x", { "n", "m" }, dtype), {}
    local names = [[sum prod mean max min argmax argmin any all cumsum argsort logsumexp var softmax
                    log_softmax]]
    for axis, name in ipairs { "columns", "rows" } do
      results[name] = each(names, function(f) return f(x, axis) end)
    end
    results.whole = each("max min argmax norm nonzero layer_norm", function(f) return f(x) end)
    results.top, results.places = x:topk(2)
    results.falling = x:argsort(2, { descending = true })
    return widened(results)
  end, rows(3), rows(48))
end

add("empty axes", function()
  local x = ty.data("x", { "n", "m" })
  local names = "sum prod mean var logsumexp any all cumsum argsort softmax log_softmax flip"
  return {
    columns = each(names, function(f) return f(x, 1) end),
    rows = each(names, function(f) return f(x, 2) end),
    whole = each("sum mean norm nonzero tril", function(f) return f(x) end),
    product = x:matmul(x:transpose()),
    joined = ty.concat { x, x },
  }
end, { x = ty.zeros { 0, 3 } }, { x = ty.zeros { 2, 0 } })

for name in ("max min argmax"):gmatch "%S+" do
  local function build() return { y = ty[name](ty.data("x", { "n" }), 1) } end
  add(name .. " of nothing", build, { x = ty.ones { 1 } }).faults = { { x = ty.zeros { 0 } } }
end

local function image(height, width)
  local x = ty.range(1, height * width):to("f32"):sin():reshape { 1, 1, height, width }
  return { x = x }
end

local function poolings(x)
  local results = {}
  for _, w in ipairs { { 3, 2, 0 }, { 2, 3, 0 }, { 2, 2, 1 }, { 3, 3, 1 }, { 1, 2, 0 }, { 4, 3, 2 } } do
    local function pool(f, options)
      options.stride, options.padding, options.ceil_mode = w[2], w[3], true
      return f(x, w[1], options)
    end
    results["w" .. table.concat(w)] = {
      max = pool(ty.max_pool2d, {}),
      dilated = w[1] < 4 and pool(ty.max_pool2d, { dilation = 2 }) or nil,
      padded_mean = pool(ty.avg_pool2d, {}),
      mean = pool(ty.avg_pool2d, { count_include_pad = false }),
    }
  end
  return results
end

add(
  "ceil_mode on fixed sizes",
  function() return poolings(ty.data("x", { 1, 1, 6, 7 })) end,
  image(6, 7)
)
add(
  "ceil_mode on open sizes",
  function() return poolings(ty.data("x", { 1, 1, "h", "w" })) end,
  image(5, 6),
  image(7, 8),
  image(9, 10)
)

add("pooling of NaNs and infinities", function()
  local x = ty.data("x", { 1, "n", "m" })
  return { max = x:max_pool2d({ 1, 2 }, { padding = { 0, 1 } }), mean = x:avg_pool2d { 1, 2 } }
end, { x = rows(48).x:unsqueeze(1) })

add("attention to NaNs that are masked", function()
  local k, v = ty.data("k", { 1, 1, 3, 1 }), ty.data("v", { 1, 1, 3, 4 })
  local mask = ty.tensor { { true, false, false }, { true, true, false }, { false, false, false } }
  local q = ty.ones { 1, 1, 3, 1 }
  return {
    masked = ty.attention(q, k, v, { mask = mask }),
    added = ty.attention(q, k, v, { mask = ty.where(mask, ty.tensor { 0.5, -1, 2 }, -INF) }),
    causal = ty.attention(q, k, v, { causal = true }),
  }
end, {
  k = ty.tensor({ 1, 2, NAN }):reshape { 1, 1, 3, 1 },
  v = ty.tensor({ 1, 2, 3, INF, NAN, INF, -INF, -INF, 1, NAN, 3, 4 }):reshape { 1, 1, 3, 4 },
})

add("statistics of constants and of huge numbers", function()
  local x = ty.data("x", { "n", 3 })
  local results = each("var std logsumexp", function(f) return f(x, 2) end)
  results.norm, results.layer, results.rms = x:norm { axes = 2 }, x:layer_norm(), x:rms_norm()
  return results
end, { x = ty.tensor { { 1e6 + 0.1, 1e6 + 0.1, 1e6 + 0.1 }, { 3e30, -4e30, 0 }, { 0, 0, 0 } } })

local function at(...)
  local feeds = {}
  for i, index in ipairs { ... } do
    feeds[i] = { x = ty.tensor { 1.0, 2, 3 }, at = ty.tensor(index) }
  end
  return feeds
end

local function indexing(name, good, bad, f)
  local function build() return { y = f(ty.data("x", { "n" }), ty.data("at", {}, "i64")) } end
  add(name, build, table.unpack(at(table.unpack(good)))).faults = at(table.unpack(bad))
end

for name, f in pairs {
  take = function(x, i) return x:take(1, i) end,
  gather = function(x, i) return x:gather(1, i:reshape { 1 }) end,
  scatter = function(x, i) return x:scatter(1, i:reshape { 1 }, 9) end,
  scatter_add = function(x, i) return x:scatter_add(1, i:reshape { 1 }, ty.ones { 1 }) end,
  index_add = function(x, i) return x:index_add(1, i:reshape { 1 }, ty.ones { 1 }) end,
  ["take from 0"] = function(x, i) return x:take(1, i - 1, { base = 0 }) end,
  one_hot = function(_, i) return ty.one_hot(i, 3) end,
  cross_entropy = function(x, i) return ty.nn.cross_entropy(x:unsqueeze(1), i:reshape { 1 }) end,
} do
  indexing("the indices of " .. name, { 1, 3 }, { 0, -1, -2, 4, math.mininteger }, f)
end
indexing(
  "an array's index",
  { 1, -1, -3 },
  { 0, 4, -4 },
  function(x, i) return x:unstack():get(i) end
)
indexing(
  "the start of a range",
  { 1, 4, -3 },
  { 0, 5, -4 },
  function(x, i) return x[{ { i, -1 } }] end
)
indexing("the end of a range", { 0, 3, -1 }, { 4, -5 }, function(x, i) return x[{ { 1, i } }] end)
indexing("a divisor", { 2, -1 }, { 0 }, function(x, i) return x:to "i32" // i + x:to "i64" % i end)
indexing("a check", { 1 }, { 0 }, function(x, i)
  ty.check(i:gt(0), "it is too small")
  return x
end)
indexing("a check in a branch", { 1 }, { 0 }, function(x, i)
  ty.cond(i:eq(0), function() ty.check(ty.tensor(false), "it is zero") end)
  return x
end)

add("a fixed range of an open axis", function()
  local x = ty.data("x", { "n" })
  return { y = x[{ { 2, 3 } }], loss = ty.nn.mse_loss(x, ty.data("t", { "m" })) }
end, { x = ty.ones { 3 }, t = ty.zeros { 3 } }).faults =
  {
    { x = ty.ones { 2 }, t = ty.ones { 2 } },
    { x = ty.ones { 3 }, t = ty.ones { 1 } },
  }

add("repeated indices", function()
  local x, i = ty.data("x", { 3 }), ty.data("at", { 3 }, "i64")
  return { last = x:scatter(1, i, x * 10), added = x:scatter_add(1, i, x) }
end, { x = ty.tensor { 1.0, 2, 3 }, at = ty.tensor { 2, 2, 2 } })

add(
  "nms",
  function()
    return {
      kept = ty.nms(ty.data("boxes", { 1, -1, 4 }), ty.data("scores", { 1, 2, -1 }), 2, 0.5, 0),
    }
  end,
  {
    boxes = ty.tensor { { { 0.0, 0, 2, 2 }, { 2, 3, 0, 0 }, { 5, 5, 6, 6 } } },
    scores = ty.tensor { { { 0.8, 0.9, 0.3 }, { 0.7, 0.2, -1 } } },
  }
)

table.sort(cases, function(a, b) return a.name < b.name end)
return cases
