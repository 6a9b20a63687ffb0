-- Programs to export, each with its feeds. The specs load them back, and scripts/interop/onnx.py
-- has ONNX Runtime run them. Each returns a table by name.
local ty = require "tycho"
local nn = ty.nn

local programs = {}

---@param build function gives the results
---@param ... table the feeds
local function add(name, build, ...)
  programs[#programs + 1] = { name = name, build = build, feeds = { ... } }
end

ty.seed(1)

local mlp = nn.Sequential { nn.Linear(6, 16), ty.relu, nn.Dropout(0.5), nn.Linear(16, 3) }
mlp:eval()
add("an MLP", function()
  local logits = mlp(ty.data("x", { "batch", 6 }))
  return { chances = logits:softmax(), logs = logits:log_softmax(), class = logits:argmax(2) }
end, { x = ty.randn { 4, 6 } }, { x = ty.randn { 1, 6 } })

local cnn = nn.Sequential {
  nn.Conv2d(2, 4, 3, { padding = 1 }),
  nn.BatchNorm2d(4),
  ty.relu,
  nn.MaxPool2d(2),
  nn.Conv2d(4, 4, 2, { groups = 2, dilation = 2 }),
  nn.ConvTranspose2d(4, 3, 3, { stride = 2, padding = 1, output_padding = 1 }),
  nn.AvgPool2d(2),
}
cnn(ty.randn { 3, 2, 8, 8 })
cnn:eval()
add("a CNN", function()
  local y = cnn(ty.data("image", { "batch", 2, "height", "width" }))
  return { y = y, larger = y:interpolate { scale_factor = 2, mode = "bilinear" } }
end, { image = ty.randn { 2, 2, 8, 8 } }, { image = ty.randn { 1, 2, 11, 14 } })

add("windows along one and three axes", function()
  local x, results = ty.data("x", { "n", 2, 5, 6, 7 }), {}
  for axes, image in pairs { [1] = x:flatten(3, 5), [3] = x } do
    local function op(name) return ty[name .. axes .. "d"] end
    local w = ty.range(1, 4 << axes)
      :to("f32")
      :sin()
      :reshape { table.unpack({ 2, 2, 2, 2, 2 }, 1, axes + 2) }
    results["along" .. axes] = {
      conv = op "conv"(image, w, { stride = 2, padding = 1 }),
      transposed = op "conv_transpose"(image, w, { stride = 2, padding = 1, output_padding = 1 }),
      max = op "max_pool"(image, 2, { dilation = 2, ceil_mode = true }),
      mean = op "avg_pool"(image[1], 3, { stride = 2, padding = 1, ceil_mode = true }),
      adaptive_max = op "adaptive_max_pool"(image, 4),
      adaptive_mean = op "adaptive_avg_pool"(image, 4),
    }
  end
  return results
end, { x = ty.range(1, 420):to("f32"):pow(2):sin():reshape { 1, 2, 5, 6, 7 } })

add("pooling that overhangs", function()
  local x = ty.data("x", { 1, 2, 5 })
  return { y = x:max_pool2d({ 1, 2 }, { stride = 2, ceil_mode = true }) }
end, { x = ty.randn { 1, 2, 5 } })

local embed, norm, qkv, out =
  nn.Embedding(11, 8), nn.LayerNorm(8), nn.Linear(8, 24), nn.Linear(8, 8)
add("a transformer block", function()
  local x = embed(ty.data("tokens", { "batch", "time" }, "i64"))
  local mask = ty.data("mask", { "batch", 1, 1, "time" }, "bool")
  local heads = qkv(norm(x)):reshape({ x:size(1), x:size(2), 3, 2, 4 }):permute { 3, 1, 4, 2, 5 }
  local mixed = ty.attention(heads[1], heads[2], heads[3], { causal = true, mask = mask })
  x = x + out(mixed:transpose(2, 3):flatten(3)):gelu()
  return { y = x:rms_norm(), last = x[{ {}, -1 }] }
end, { tokens = ty.randint(1, 11, { 2, 5 }), mask = ty.rand({ 2, 1, 1, 5 }):gt(0.4) }, {
  tokens = ty.tensor { { 11, 1 } },
  mask = ty.tensor { { { { false, true } } } },
})

add("attention with a mask of floats, and rows at the edges", function()
  local x, mask = ty.data("x", { "time", 3 }), ty.data("mask", { "time" })
  local rows = ty.data("rows", { "n", 3 })
  return { y = ty.attention(x[{ { 1, 2 } }], x, x, { mask = mask }), z = rows:layer_norm() }
end, {
  x = ty.tensor { { 1, 2, 0.5 }, { -1, 0, 1 }, { 0 / 0, math.huge, 1 } },
  mask = ty.tensor { 0.5, -1, -math.huge },
  rows = ty.tensor { { 1.7e9, 1.7e9, 1.7e9 }, { -1e30, 2e30, 0 }, { 1, 2, 4 } },
})

add("branches and loops", function()
  local x, limit = ty.data("x", { "n" }), ty.data("limit", {})
  local function is_small(_, h) return h:abs():sum():lt(limit) end
  local function grow(turns, h)
    return turns + 1,
      ty.cond((turns % 2):eq(0), function() return h * 2 end, function() return h + x end)
  end
  local turns, y = ty.while_loop(is_small, grow, 0, x)
  local total, partial = ty.scan(function(sum, item) return sum + item, sum * item end, 0.0, y)
  return { turns = turns, y = y, total = total, partial = partial }
end, { x = ty.tensor { 1, -2, 0.5 }, limit = ty.tensor(50.0) }, {
  x = ty.tensor({}, "f32"),
  limit = ty.tensor(0.0),
})

local lstm = nn.LSTM(3, 4)
add("an LSTM", function() return { y = (lstm(ty.data("x", { "batch", "time", 3 }))) } end, {
  x = ty.randn { 2, 5, 3 },
})

add("arrays and tuples", function()
  local x = ty.data("x", { 3, 2 })
  local array = x:unstack():push(x[1] * 2)
  local rest, last = array:pop()
  local parts = ty.tuple { last, rest:length() }
  return { all = array:stack(), second = array:get(2), last = parts:pick(1), length = parts:pick(2) }
end, { x = ty.randn { 3, 2 } })

add("the maths of floats", function()
  local x, y = ty.data("x", { "n" }), ty.data("y", { "n" })
  local results = { tiny = ((x * 1e-9):expm1() + (x * 1e-9):log1p()) * 1e9 }
  for name in
    ([[abs sign neg floor ceil round exp expm1 log1p sin cos tan asin acos atan sinh cosh
      tanh erf relu leaky_relu sigmoid silu softplus isnan isfinite]]):gmatch "%S+"
  do
    results[name] = ty[name](x)
  end
  for name in ("add sub mul div idiv mod atan2 minimum maximum lt le gt ge eq ne"):gmatch "%S+" do
    results[name] = ty[name](y, x)
  end
  results.roots = x:abs():sqrt() + x:abs():rsqrt() + x:abs():log() + x:abs() ^ y
  return results
end, { x = ty.tensor { -0.9, -0.3, 0.2, 0.7, -0.5 }, y = ty.tensor { 1.3, -2.2, -0.5, 0.7, 0 } })

add("the maths of integers and masks", function()
  local a, b = ty.data("a", { 4 }, "i64"), ty.data("b", { 4 }, "i64")
  local p, q = a:gt(0), b:gt(0)
  return {
    numbers = ty.stack {
      a // b,
      a % b,
      a & b,
      a | b,
      a ~ b,
      ~a,
      -a,
      a:relu(),
      a:floor(),
      a:abs(),
    },
    masks = ty.stack { p & q, p | q, ~p, p * q, p:lt(q), ty.where(p, q, ~q) },
    narrow = -a:to "u8",
  }
end, { a = ty.tensor { -7, 7, -7, 6 }, b = ty.tensor { 2, -2, -2, 3 } })

add("reductions and orders", function()
  local x = ty.data("x", { "n", 4 })
  local top, places = x:topk(2)
  return {
    stats = ty.stack { x:sum(1), x:prod(1), x:max(1), x:min(1), x:var(1), x:logsumexp(1) },
    least = x:argmin(2, { base = 0, keepdims = true }),
    running = x:cumsum(2),
    order = x:argsort(1, { descending = true }),
    top = top,
    places = places,
    where = x:gt(0):nonzero(),
    det = ty.linalg.det(x:transpose():matmul(x) + ty.eye(4)),
  }
end, { x = ty.randn { 3, 4 } })

add("indexing", function()
  local x, at = ty.data("x", { "n", 4 }), ty.data("at", { 2, 2 }, "i64")
  return {
    ranges = ty.concat { x[{ { 2, -1 } }], x[{ { -2, 1, step = -1 } }], x[{ { 1, 3, step = 2 } }] },
    fed = ty.concat { x[{ { 2, x:size(1) } }], x[{ { x:size(1), -3, step = -1 } }] },
    gathered = x:gather(1, at),
    written = x:scatter(2, at, 9):scatter_add(1, at, at:to "f32"),
    added = x:index_add(1, at, x:take(1, at)),
    copied = x:index_copy(1, at[{ 1, 1 }], x[2]),
    block = x:put({ { 1, 2 }, { 2, 2 } }, 9),
    padded = x:pad({ 1, 2 }, { value = 3 }):tril(),
    positive = x[x:gt(0)],
    same = x,
  }
end, { x = ty.randn { 5, 4 }, at = ty.tensor { { 1, 3 }, { 2, 3 } } })

add("the gradient of a loop", function()
  local x, w = ty.data("x", { 3, 2 }), ty.data("w", { 2 })
  local last = ty.scan(function(h, row) return (h * w + row):relu() + 1 end, w, x[{ { 1, 3 } }])
  return { slopes = ty.gradients(last:sum() + (x * w)[{ { 2, 3 } }]:sum(), { x = x, w = w }) }
end, { x = ty.randn { 3, 2 }, w = ty.randn { 2 } })

return programs
