-- An example for each public op, by the name that users call it by.
local core = require "tycho.core"

local examples = {}

---Gives each name the code, with NAME standing for its last part.
---@param prefix string
---@param names string
---@param code string
local function add(prefix, names, code)
  for name in names:gmatch "%S+" do
    examples[prefix .. name] = code:gsub("NAME", name)
  end
end

local function ty(names, code) add("ty.", names, code) end

local MATRIX = "local x = ty.tensor { { 3.0, 1, 2 }, { 4, 6, 5 } }\n"
local IMAGES = "local images = ty.randn { 1, 3, 8, 8 }\n"
local ARRAY = "local a = ty.unstack(ty.tensor { { 1, 2 }, { 3, 4 } })\n"
local TUPLE = "local t = ty.tuple { ty.ones { 2 }, ty.range(1, 3) }\n"
local SQUARE = "local a = ty.tensor { { 4.0, 1 }, { 1, 3 } }\n"
local DIAGONAL = "local s = ty.eye(3):to_coo()\n"

ty("detach", "ty.grad(function(x) return x * x:detach() end)(ty.tensor(3.0))")
ty("check", 'ty.check(ty.rand { 3 }:ge(0), "a chance is negative")')

ty("array", "ty.array { 2 }:push(ty.ones { 2 }):stack()")
ty("unstack", ARRAY .. "a:get(2)")
add("a:", "push", ARRAY .. "a:push(ty.tensor { 5, 6 }):stack()")
add("a:", "pop length stack", ARRAY .. "a:NAME()")
add("a:", "get", ARRAY .. "a:get(2)")
add("a:", "put", ARRAY .. "a:put(1, ty.tensor { 0, 0 }):stack()")
ty("tuple", TUPLE .. "t:pick(2)")
add("t:", "pick", TUPLE .. "t:pick(2)")
add("t:", "split", TUPLE .. "t:split()")

ty("zeros ones rand randn", "ty.NAME { 2, 3 }")
ty("full", "ty.full({ 2, 3 }, 0.5)")
ty("zeros_like ones_like", "ty.NAME(ty.range(1, 3))")
ty("eye", "ty.eye(3)")
ty("range", "ty.range(1, 9, 2)")
ty("linspace", "ty.linspace(0, 1, 5)")

ty("seed", "ty.seed(42)\nty.rand { 3 }")
ty("randint", "ty.randint(1, 6, { 10 })")
ty("randperm", "ty.randperm(5)")
ty("multinomial", "ty.multinomial(ty.tensor { 0.1, 0.2, 0.7 }, 10, { replacement = true })")
ty("dropout", "ty.dropout(ty.ones { 8 }, 0.25)")
ty(
  "get_rng_state set_rng_state",
  "local state = ty.get_rng_state()\nty.rand { 3 }\nty.set_rng_state(state)\nty.rand { 3 } -- the same"
)

ty("take", MATRIX .. "x:take(2, ty.tensor { 3, 1 })")
ty("gather", MATRIX .. "x:gather(2, ty.tensor { { 3 }, { 1 } })")
ty(
  "index_add scatter scatter_add",
  "ty.zeros { 3 }:NAME(1, ty.tensor { 3, 3 }, ty.tensor { 1.0, 2 })"
)
ty("one_hot", "ty.one_hot(ty.tensor { 3, 1 }, 4)")

ty("reshape", "ty.range(1, 6):reshape { 2, -1 }")
ty("permute", "ty.ones { 2, 3, 4 }:permute { 3, 1, 2 }")
ty("transpose flatten tril triu", MATRIX .. "x:NAME()")
ty("expand", "ty.range(1, 3):expand { 2, 3 }")
ty("squeeze", "ty.ones { 1, 3, 1 }:squeeze()")
ty("unsqueeze", "ty.range(1, 3):unsqueeze(2)")
ty("concat stack", "ty.NAME { ty.zeros { 2 }, ty.ones { 2 } }")
ty("split", "ty.range(1, 5):split { 2, 3 }")
ty("chunk", "ty.range(1, 6):chunk(3)")
ty("tile", "ty.range(1, 2):tile { 2, 3 }")

-- An element-wise op of one or two tensors needs a line only if these do not suit it.
local USUAL = {
  ["(x)"] = "ty.tensor { -0.5, 0, 1 }:NAME()",
  ["(a, b)"] = "ty.NAME(ty.tensor { -7.0, 1, 7 }, 2)",
}
for _, op in ipairs(core.op_table()) do
  local code = op.family == "Element-wise" and op.module and USUAL[op.signature:match "%(.*"]
  if code then ty(op.name, code) end
end
ty("band bor bxor", "ty.NAME(ty.tensor { 12, 10 }, 6)")
ty("bnot", "ty.bnot(ty.tensor { true, false })")
ty("lt le gt ge eq ne", "ty.tensor { 1, 2, 3 }:NAME(2)")
ty("isnan isfinite", "ty.tensor { 1, 1 / 0, 0 / 0 }:NAME()")
ty("where", MATRIX .. "ty.where(x:gt(3), x, 0)")
ty("clamp", MATRIX .. "x:clamp(2, 4)")
ty("neg abs sign floor ceil round", "ty.tensor { -1.5, 0, 2.5 }:NAME()")
ty("sqrt rsqrt log log1p", "ty.tensor { 1.0, 4, 9 }:NAME()")
ty("relu leaky_relu sigmoid silu gelu softplus", "ty.linspace(-2, 2, 5):NAME()")

ty("sum mean prod max min argmax argmin var std logsumexp", MATRIX .. "x:NAME()\nx:NAME(2)")
ty("norm", MATRIX .. "x:norm()\nx:norm { axes = 2, p = 1 }")
ty("any all", MATRIX .. "x:gt(3):NAME(2)")
ty("flip cumsum argsort sort softmax log_softmax", MATRIX .. "x:NAME(2)")
ty("topk", MATRIX .. "x:topk(2)")
ty("nonzero", MATRIX .. "x:gt(4):nonzero()")

ty("matmul", MATRIX .. "ty.matmul(x, x:transpose())")
add("ty.dist.", "all_reduce broadcast all_gather", "ty.dist.NAME(ty.tensor { ty.dist.rank, 10 })")
add("ty.linalg.", "solve", SQUARE .. "ty.linalg.solve(a, ty.tensor { 6.0, 7 })")
add("ty.linalg.", "inv det cholesky qr svd eigh", SQUARE .. "ty.linalg.NAME(a)")

ty("layer_norm batch_norm rms_norm", MATRIX .. "ty.NAME(x)")
ty("conv1d", "ty.conv1d(ty.ones { 1, 2, 8 }, ty.ones { 4, 2, 3 }, nil, { padding = 1 })")
ty(
  "conv2d",
  IMAGES .. "ty.conv2d(images, ty.randn { 4, 3, 3, 3 }, nil, { stride = 2, padding = 1 })"
)
ty(
  "conv_transpose2d",
  IMAGES .. "ty.conv_transpose2d(images, ty.randn { 3, 4, 2, 2 }, nil, { stride = 2 })"
)
ty("max_pool2d avg_pool2d", IMAGES .. "ty.NAME(images, 4)")
ty("interpolate", IMAGES .. 'ty.interpolate(images, { size = 2, mode = "bilinear" })')
ty("attention", "local x = ty.randn { 1, 2, 3, 4 }\nty.attention(x, x, x, { causal = true })")

add("nn.", "cross_entropy", MATRIX .. "nn.cross_entropy(x, ty.tensor { 1, 2 })")
add(
  "nn.",
  "mse_loss l1_loss huber_loss bce_with_logits",
  "nn.NAME(ty.tensor { 2.5, -1 }, ty.tensor { 1.0, 0 })"
)

local function sparse(names, code) add("ty.sparse.", names, code) end

sparse("take", MATRIX .. "ty.sparse.take(ty.param(x), 1, ty.tensor { 2 })")
sparse("coo", "ty.sparse.coo(ty.tensor { { 1, 2 }, { 3, 1 } }, ty.tensor { 5.0, 7 }, { 2, 3 })")
sparse(
  "csr",
  "ty.sparse.csr(ty.tensor { 1, 2, 3 }, ty.tensor { 3, 1 }, ty.tensor { 5.0, 7 }, { 2, 3 })"
)
sparse("rows", "ty.sparse.rows(ty.tensor { 3 }, ty.ones { 1, 2 }, 4):to_dense()")
sparse("values indices", DIAGONAL .. "s:NAME()")
sparse("with_values", DIAGONAL .. "s:with_values(s:values() * 2)")
sparse("offsets columns", "ty.eye(3):to_csr():NAME()")
ty("to_coo to_csr", "ty.eye(3):NAME()")
ty("to_dense coalesce", DIAGONAL .. "s:NAME()")
ty("masked_matmul", DIAGONAL .. "ty.masked_matmul(ty.ones { 3, 2 }, ty.ones { 2, 3 }, s)")

return examples
