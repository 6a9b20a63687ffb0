-- One case for each public op, with its value by plain Lua or by hand.
local ty = require "tycho"
local values = require "spec.support.values"

local function f64(data) return ty.tensor(data, "f64") end

local X = f64 { { 0.3, -1.2, 0.7 }, { 1.9, -0.4, 0.6 } }
local Y = f64 { 0.8, -0.5, 1.1 }
local POSITIVE = f64 { { 0.3, 1.2, 0.7 }, { 1.9, 0.4, 2.6 } }
local SMALL = f64 { { 0.3, -0.2, 0.7 }, { 0.9, -0.4, -0.6 } }
local I, J = ty.tensor { { 12, -7, 0 }, { 5, 3, 9 } }, ty.tensor { 5, 3, -2 }
local MASK = ty.tensor { { true, false, true }, { false, false, false } }
local SQUARE = f64 { { 2, 1 }, { 1, 5 } }
local ODD = f64 { 1, 0 / 0, math.huge, -math.huge }

local exp, log, sqrt = math.exp, math.log, math.sqrt

local function erf(x)
  local sum, term = 0, x
  for n = 0, 60 do
    sum, term = sum + term / (2 * n + 1), -term * x * x / (n + 1)
  end
  return sum * 2 / sqrt(math.pi)
end

-- A case has its inputs as its list. `call` is by default the op itself; `gives` lists the elements
-- of the result, whose type is `as`.
local function elementwise(formula, a, b)
  local left, right, gives = values.flat(a), b and values.flat(b) or { 0 }, {}
  for i, element in ipairs(left) do
    gives[i] = formula(element, right[(i - 1) % #right + 1])
  end
  local as = values.type_of(a):gsub("^%w+", type(gives[1]) == "boolean" and "bool" or a.dtype)
  return { a, b, gives = gives, as = as }
end

-- `formula` takes the three elements of a row of X.
local function by_row(as, formula)
  local gives = {}
  for _, row in ipairs(X:totable()) do
    for _, element in ipairs { formula(table.unpack(row)) } do
      gives[#gives + 1] = element
    end
  end
  return { X, with = { 2 }, gives = gives, as = as }
end

local function variance(a, b, c)
  local mean = (a + b + c) / 3
  return ((a - mean) ^ 2 + (b - mean) ^ 2 + (c - mean) ^ 2) / 2
end

local function log_total(a, b, c) return log(exp(a) + exp(b) + exp(c)) end

local function moved(with, as, positions)
  local elements, gives = values.flat(X), {}
  for i, position in ipairs(positions) do
    gives[i] = elements[position]
  end
  return { X, with = with, gives = gives, as = as }
end

local function normalised(x, mean, spread, i)
  return (x - mean) / sqrt(spread + 1e-5) * values.flat(Y)[i] + 0.5
end

-- SQUARE is symmetric and positive, so these are its eigenvalues and its singular values.
local LOW, HIGH = 3.5 - sqrt(3.25), 3.5 + sqrt(3.25)

local function symmetric(a) return (a + a:transpose()) / 2 end

-- The op gives several results, of which the first is checked.
local function first_of(op, case)
  case.call = function(...) return (op(...)) end
  return case
end

-- The op gives a list, whose entries are joined backwards.
local function swapped(op, case)
  case.call = function(...)
    local pieces = op(...)
    return ty.concat({ pieces[2], pieces[1] }, 2)
  end
  return case
end

local CASES = {
  zeros = { with = { { 2 } }, gives = { 0, 0 }, as = "f32[2]" },
  ones = { with = { { 1, 2 }, "u8" }, gives = { 1, 1 }, as = "u8[1, 2]" },
  full = {
    f64(0.1),
    call = function(x) return ty.full({ 2 }, x) end,
    gives = { 0.1, 0.1 },
    as = "f64[2]",
  },
  zeros_like = elementwise(function() return 0 end, X),
  ones_like = elementwise(function() return 1 end, I),
  eye = { with = { 2 }, gives = { 1, 0, 0, 1 }, as = "f32[2, 2]" },
  range = { with = { 7, 1, -3 }, gives = { 7, 4, 1 }, as = "i64[3]" },
  linspace = { with = { 1, 2, 3 }, gives = { 1, 1.5, 2 }, as = "f32[3]" },

  add = elementwise(function(a, b) return a + b end, X, Y),
  sub = elementwise(function(a, b) return a - b end, X, Y),
  mul = elementwise(function(a, b) return a * b end, X, Y),
  div = elementwise(function(a, b) return a / b end, X, Y),
  idiv = elementwise(function(a, b) return a // b end, X, Y),
  mod = elementwise(function(a, b) return a % b end, X, Y),
  pow = elementwise(function(a, b) return a ^ b end, POSITIVE, Y),
  neg = elementwise(function(a) return -a end, X),
  band = elementwise(function(a, b) return a & b end, I, J),
  bor = elementwise(function(a, b) return a | b end, I, J),
  bxor = elementwise(function(a, b) return a ~ b end, I, J),
  bnot = elementwise(function(a) return ~a end, I),
  lt = elementwise(function(a, b) return a < b end, I, J),
  le = elementwise(function(a, b) return a <= b end, I, J),
  gt = elementwise(function(a, b) return a > b end, I, J),
  ge = elementwise(function(a, b) return a >= b end, I, J),
  eq = elementwise(function(a, b) return a == b end, I, J),
  ne = elementwise(function(a, b) return a ~= b end, I, J),
  isnan = { ODD, gives = { false, true, false, false }, as = "bool[4]" },
  isfinite = { ODD, gives = { true, false, false, false }, as = "bool[4]" },
  isclose = {
    ty.tensor({ 100, 100, 0, 1 / 0, 1, 0 / 0 }, "f64"),
    ty.tensor({ 100.0005, 100.002, 1e-9, 1 / 0, 1 / 0, 0 / 0 }, "f64"),
    gives = { true, false, true, true, false, false },
    as = "bool[6]",
  },
  where = { MASK, X, Y, gives = { 0.3, -0.5, 0.7, 0.8, -0.5, 1.1 }, as = "f64[2, 3]" },
  minimum = elementwise(math.min, X, Y),
  maximum = elementwise(math.max, X, Y),
  clamp = { X, f64(-1), Y, gives = { 0.3, -1, 0.7, 0.8, -0.5, 0.6 }, as = "f64[2, 3]" },
  abs = elementwise(function(a) return math.abs(a) end, X),
  sign = elementwise(function(a) return a > 0 and 1 or -1 end, X),
  floor = elementwise(function(a) return math.floor(a) end, X),
  ceil = elementwise(function(a) return math.ceil(a) end, X),
  round = elementwise(function(a) return math.floor(a + 0.5) end, X),
  sqrt = elementwise(function(a) return sqrt(a) end, POSITIVE),
  rsqrt = elementwise(function(a) return 1 / sqrt(a) end, POSITIVE),
  exp = elementwise(function(a) return exp(a) end, X),
  expm1 = elementwise(function(a) return exp(a) - 1 end, X),
  log = elementwise(function(a) return log(a) end, POSITIVE),
  log1p = elementwise(function(a) return log(1 + a) end, POSITIVE),
  sin = elementwise(function(a) return math.sin(a) end, X),
  cos = elementwise(function(a) return math.cos(a) end, X),
  tan = elementwise(function(a) return math.tan(a) end, SMALL),
  asin = elementwise(function(a) return math.asin(a) end, SMALL),
  acos = elementwise(function(a) return math.acos(a) end, SMALL),
  atan = elementwise(function(a) return math.atan(a) end, X),
  atan2 = elementwise(math.atan, X, Y),
  sinh = elementwise(function(a) return (exp(a) - exp(-a)) / 2 end, X),
  cosh = elementwise(function(a) return (exp(a) + exp(-a)) / 2 end, X),
  tanh = elementwise(function(a) return 1 - 2 / (exp(2 * a) + 1) end, X),
  erf = elementwise(erf, X),
  relu = elementwise(function(a) return math.max(a, 0) end, X),
  leaky_relu = elementwise(function(a) return math.max(a, 0.01 * a) end, X),
  sigmoid = elementwise(function(a) return 1 / (1 + exp(-a)) end, X),
  silu = elementwise(function(a) return a / (1 + exp(-a)) end, X),
  gelu = elementwise(function(a) return a * (1 + erf(a / sqrt(2))) / 2 end, X),
  softplus = elementwise(function(a) return log(1 + exp(a)) end, X),

  sum = by_row("f64[2]", function(a, b, c) return a + b + c end),
  mean = by_row("f64[2]", function(a, b, c) return (a + b + c) / 3 end),
  prod = by_row("f64[2]", function(a, b, c) return a * b * c end),
  max = by_row("f64[2]", math.max),
  min = by_row("f64[2]", math.min),
  var = by_row("f64[2]", variance),
  std = by_row("f64[2]", function(...) return sqrt(variance(...)) end),
  logsumexp = by_row("f64[2]", log_total),
  norm = { Y, gives = { sqrt(0.64 + 0.25 + 1.21) }, as = "f64[]" },
  cumsum = by_row("f64[2, 3]", function(a, b, c) return a, a + b, a + b + c end),
  sort = first_of(ty.sort, moved({ 2 }, "f64[2, 3]", { 2, 1, 3, 5, 6, 4 })),
  topk = first_of(ty.topk, moved({ 2 }, "f64[2, 2]", { 3, 1, 4, 6 })),
  argsort = { X, gives = { 2, 1, 3, 2, 3, 1 }, as = "i64[2, 3]" },
  nonzero = { MASK, gives = { 1, 1, 1, 3 }, as = "i64[2, 2]" },
  argmax = { X, with = { 2 }, gives = { 3, 1 }, as = "i64[2]" },
  argmin = { X, with = { 1 }, gives = { 1, 1, 2 }, as = "i64[3]" },
  any = { MASK, with = { 2 }, gives = { true, false }, as = "bool[2]" },
  all = { I, with = { 2 }, gives = { false, true }, as = "bool[2]" },

  reshape = moved({ { 3, -1 } }, "f64[3, 2]", { 1, 2, 3, 4, 5, 6 }),
  permute = moved({ { 2, 1 } }, "f64[3, 2]", { 1, 4, 2, 5, 3, 6 }),
  transpose = moved({ -1, 1 }, "f64[3, 2]", { 1, 4, 2, 5, 3, 6 }),
  expand = moved({ { 2, -1, 3 } }, "f64[2, 2, 3]", { 1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6 }),
  squeeze = { f64 { { 1 }, { 2 } }, with = { 2 }, gives = { 1, 2 }, as = "f64[2]" },
  unsqueeze = moved({ 2 }, "f64[2, 1, 3]", { 1, 2, 3, 4, 5, 6 }),
  flatten = moved({}, "f64[6]", { 1, 2, 3, 4, 5, 6 }),
  flip = moved({ 2 }, "f64[2, 3]", { 3, 2, 1, 6, 5, 4 }),
  split = swapped(ty.split, moved({ { 1, 2 }, 2 }, "f64[2, 3]", { 2, 3, 1, 5, 6, 4 })),
  chunk = swapped(ty.chunk, moved({ 2, 2 }, "f64[2, 3]", { 3, 1, 2, 6, 4, 5 })),
  tile = moved({ { 1, 2 } }, "f64[2, 6]", { 1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6 }),
  pad = {
    Y,
    f64(2),
    call = function(x, value) return x:pad({ 1, 2 }, { value = value }) end,
    gives = { 2, 0.8, -0.5, 1.1, 2, 2 },
    as = "f64[6]",
  },
  einsum = {
    X,
    Y,
    call = function(a, b) return ty.einsum("ij,j", a, b) end,
    gives = { 0.3 * 0.8 + 1.2 * 0.5 + 0.7 * 1.1, 1.9 * 0.8 + 0.4 * 0.5 + 0.6 * 1.1 },
    as = "f64[2]",
  },
  tril = { X, gives = { 0.3, 0, 0, 1.9, -0.4, 0 }, as = "f64[2, 3]" },
  triu = { X, gives = { 0.3, -1.2, 0.7, 0, -0.4, 0.6 }, as = "f64[2, 3]" },
  concat = {
    Y,
    f64 { 2, 3 },
    call = function(a, b) return ty.concat { b, a, b } end,
    gives = { 2, 3, 0.8, -0.5, 1.1, 2, 3 },
    as = "f64[7]",
  },
  stack = {
    Y,
    f64 { 2, 3, 4 },
    call = function(a, b) return ty.stack({ a, b }, 2) end,
    gives = { 0.8, 2, -0.5, 3, 1.1, 4 },
    as = "f64[3, 2]",
  },
  detach = { Y, gives = values.flat(Y), as = "f64[3]", stops_gradients = true },

  take = moved({ 2, ty.tensor { 3, 1, 3 } }, "f64[2, 3]", { 3, 1, 3, 6, 4, 6 }),
  gather = moved({ 2, ty.tensor { { 3, 3 }, { 2, 1 } } }, "f64[2, 2]", { 3, 3, 5, 4 }),
  index_copy = {
    f64 { 1, 2, 4 },
    f64 { 5, 6, 7 },
    call = function(x, new) return x:index_copy(1, ty.tensor { 3, 1, 3 }, new) end,
    gives = { 6, 2, 7 },
    as = "f64[3]",
  },
  put = {
    f64 { { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } },
    f64 { 0.5, -1 },
    call = function(x, new) return x:put({ { 2, 3 }, { 1, 2 } }, new) end,
    gives = { 1, 2, 3, 0.5, -1, 6, 0.5, -1, 9 },
    as = "f64[3, 3]",
  },
  index_add = {
    Y,
    f64 { 1, 2, 4 },
    call = function(x, added) return x:index_add(1, ty.tensor { 3, 1, 3 }, added) end,
    gives = { 2.8, -0.5, 6.1 },
    as = "f64[3]",
  },
  scatter = {
    X,
    f64 { { 1, 2 }, { 3, 4 } },
    call = function(x, put) return x:scatter(2, ty.tensor { { 3, 3 }, { 2, 1 } }, put) end,
    gives = { 0.3, -1.2, 2, 4, 3, 0.6 },
    as = "f64[2, 3]",
  },
  scatter_add = {
    X,
    f64 { { 1, 2 }, { 3, 4 } },
    call = function(x, added) return x:scatter_add(2, ty.tensor { { 3, 3 }, { 2, 1 } }, added) end,
    gives = { 0.3, -1.2, 3.7, 5.9, 2.6, 0.6 },
    as = "f64[2, 3]",
  },
  one_hot = { ty.tensor { 3, 1 }, with = { 3 }, gives = { 0, 0, 1, 1, 0, 0 }, as = "i64[2, 3]" },

  matmul = {
    X,
    f64 { { 1, 0 }, { 2, 1 }, { 0, -1 } },
    gives = { -2.1, -1.9, 1.1, -1 },
    as = "f64[2, 2]",
  },
  solve = { SQUARE, f64 { 0, -9 }, gives = { 1, -2 }, as = "f64[2]" },
  inv = { SQUARE, gives = { 5 / 9, -1 / 9, -1 / 9, 2 / 9 }, as = "f64[2, 2]" },
  det = { SQUARE, gives = { 9 }, as = "f64[]" },
  cholesky = {
    SQUARE,
    call = function(a) return ty.linalg.cholesky(symmetric(a)) end,
    gives = { sqrt(2), 0, sqrt(0.5), sqrt(4.5) },
    as = "f64[2, 2]",
  },
  qr = {
    f64 { { 3, 1 }, { 4, 3 } },
    call = function(a) return select(2, ty.linalg.qr(a)):abs() end,
    gives = { 5, 3, 0, 1 },
    as = "f64[2, 2]",
  },
  svd = {
    SQUARE,
    call = function(a) return (select(2, ty.linalg.svd(a))) end,
    gives = { HIGH, LOW },
    as = "f64[2]",
  },
  eigh = {
    SQUARE,
    call = function(a) return (ty.linalg.eigh(symmetric(a))) end,
    gives = { LOW, HIGH },
    as = "f64[2]",
  },
  softmax = by_row("f64[2, 3]", function(a, b, c)
    local total = exp(a) + exp(b) + exp(c)
    return exp(a) / total, exp(b) / total, exp(c) / total
  end),
  log_softmax = by_row("f64[2, 3]", function(a, b, c)
    local total = log_total(a, b, c)
    return a - total, b - total, c - total
  end),
  layer_norm = {
    f64 { { 1, 2, 6 } },
    Y,
    f64 { 0.5, 0.5, 0.5 },
    gives = {
      normalised(1, 3, 14 / 3, 1),
      normalised(2, 3, 14 / 3, 2),
      normalised(6, 3, 14 / 3, 3),
    },
    as = "f64[1, 3]",
  },
  mse_loss = { Y, f64 { 0.3, 1, 0.9 }, gives = { (0.25 + 2.25 + 0.04) / 3 }, as = "f64[]" },
  l1_loss = { Y, f64 { 0.3, 1, 0.9 }, gives = { (0.5 + 1.5 + 0.2) / 3 }, as = "f64[]" },
  huber_loss = { Y, f64 { 0.3, 1, 0.9 }, gives = { (0.125 + 1 + 0.02) / 3 }, as = "f64[]" },
  bce_with_logits = {
    Y,
    f64 { 0.3, 1, 0.9 },
    gives = { (log((1 + exp(0.8)) * (1 + exp(-0.5)) * (1 + exp(1.1))) - 0.24 + 0.5 - 0.99) / 3 },
    as = "f64[]",
  },
  rms_norm = {
    f64 { { 1, 5, 7 } },
    Y,
    with = { { eps = 75 } },
    gives = { 0.08, -0.25, 0.77 },
    as = "f64[1, 3]",
  },
  attention = {
    f64 { { 1 }, { 2 } },
    f64 { { 0 }, { log(3) } },
    f64 { { 10 }, { 20 } },
    with = { { causal = true } },
    gives = { 10, 19 },
    as = "f64[2, 1]",
  },
  cross_entropy = {
    X,
    ty.tensor { 3, 2 },
    gives = { (log_total(0.3, -1.2, 0.7) - 0.7 + log_total(1.9, -0.4, 0.6) + 0.4) / 2 },
    as = "f64[]",
  },
}

for _, family in ipairs { "arrays", "images" } do
  for name, case in pairs((require("spec.ops.cases." .. family))) do
    CASES[name] = case
  end
end

-- `apply` takes the inputs alone.
for name, case in pairs(CASES) do
  function case.apply(...)
    local arguments = { ... }
    table.move(case.with or {}, 1, #(case.with or {}), #arguments + 1, arguments)
    return (case.call or ty[name] or ty.linalg[name] or ty.nn[name])(table.unpack(arguments))
  end
end

return CASES
