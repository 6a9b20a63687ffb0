-- The expressions that random programs are made of. Between them they call every public op.
--
-- `R` and `C` are the sizes of the matrices; `R` may be known only at run time. `H` is the
-- shape of such a matrix for attention. An operand is
--   $m  a float matrix              $b  a float that broadcasts to one
--   $s  a matrix within -1 and 1    $p  a positive matrix
--   $n  a matrix without ties or round numbers, for ops at whose jumps rounding would show
--   $k  a mask                      $i  a matrix of small integers
--   $j  a matrix of column numbers  $q  a positive definite [C, C]
--   $v  a row of C floats           $g  an image [1, 2, R, C / 2]
local cases = require "spec.ops.cases"
local core = require "tycho.core"

local statements = {}

---@param kind string of the results: m, b, k or i
---@param lines string an expression on each
local function add(kind, lines)
  for line in lines:gmatch "[^\n]+" do
    statements[#statements + 1] = { kind = kind, text = line:match "^%s*(.*)" }
  end
end

---@param kind string
---@param pattern string with @ for the name
---@param names string
local function each(kind, pattern, names)
  for name in names:gmatch "%S+" do
    add(kind, (pattern:gsub("@", name)))
  end
end

each("m", "$m:@()", "neg sin cos atan tanh erf sigmoid silu gelu softplus detach tril triu flip")
each("m", "$s:@()", "exp expm1 tan sinh cosh zeros_like ones_like")
each("m", "$p:@()", "sqrt rsqrt log log1p")
each("m", "$n:@()", "abs sign floor ceil round relu leaky_relu")
each("m", "($s * 0.9):@()", "asin acos")
each("m", "$m:@($b)", "add sub")
each("m", "$b:@($s)", "add sub mul")
each("m", "$n:@($b)", "minimum maximum")
each("m", "$m:@($p)", "div atan2")
each("m", "$n:@(0.75)", "idiv mod")
each("m", "$m:@(1) + $m:@(2)", "softmax log_softmax")
each("m", "$m + $m:@(2, { keepdims = true }) / C", "sum mean logsumexp")
each("b", "$s:@(2, { keepdims = true })", "sum mean prod var logsumexp")
each("b", "$n:@(2, { keepdims = true })", "max min std")
each("b", "$n:@(1)", "mean max min")
each("b", "$n:@()", "mean max std")
each("b", "$n:@(2, { keepdims = true }):to(F) / C", "argmax argmin")
each("b", "$k:@(2, { keepdims = true }):to(F)", "any all")
each("b", "nn.@($s, $n:sin())", "mse_loss l1_loss huber_loss")
each("k", "$n:@($b)", "lt le gt ge")
each("k", "$i:@($i)", "eq ne")
each("k", "$k:@($k)", "band bor bxor")
each("k", "$m:@()", "isnan isfinite")
each("i", "$i:@($i) % 7", "add sub mul band bor bxor minimum maximum")
each("i", "$i:@($i:abs() + 1)", "idiv mod")

add("k", "$k:bnot()")
-- No jump may lie on an asymptote, which one tanh reaches sooner than another.
add("i", "$n:argsort(2)\n($n:tanh() * 4.5):to 'i64'\n$k:cumsum(2)\n$i:to('i32'):neg():to 'i64'")
add("i", "ty.randint(-3, 3, { R, C })\n$j:one_hot(C):sum(2)\n$k:where($i, 2)")

add(
  "b",
  [[
  $n:norm { axes = 2, keepdims = true } / C
  ty.zeros({ C }, F) + $v
  ty.ones({ R, 1 }, F) * $b
  ty.full({ C }, 0.25, F)
  ty.range(1, R):to(F):unsqueeze(2):sin()
  ty.linspace(-1, 1, C, F)
  w:tanh() * 2 + 1
  (w * w):sum() / C
  $v * w
  $m[1]
  $m[{ {}, { 2, 2 } }]
  $n:gt(0):nonzero():to(F):sum():log1p()
  $n:topk(2):mean(2, { keepdims = true })
  ty.randperm(C):to(F) / C
  ty.ones({ C }, F):multinomial(C):to(F) / C
  nn.cross_entropy($m, $j[{ {}, 1 }])
  nn.bce_with_logits($m, $m:sigmoid())
  ty.linalg.det($q):log()
  ty.linalg.eigh($q + ty.eye(C, F) * ty.range(1, C)) / C
  select(2, ty.linalg.svd($q + ty.eye(C, F) * ty.range(1, C))) / C
  ty.array({ C }, F):push($v):push($v):length():to(F)
  ty.array({ C }, F):push($v):push($v):put(1, $v):get(1)
  select(2, $m:unstack():pop())
  ty.sparse.rows(ty.tensor { 2, 1, 2 }, $s[{ { 1, 3 }, {} }], 4):coalesce():to_dense():sum(1)
  ty.sparse.coo(ty.tensor { { 1, 3, 1 } }, $v[{ { 1, 3 } }], { C }):to_dense()
  ty.sparse.csr(ty.range(1, 3), ty.range(1, 2), $v[{ { 1, 2 } }], { 2, C }):to_dense():sum(1)
  pattern:to_coo():indices():to(F):mean() + $b
  (pattern:offsets():sum() + pattern:columns():sum()):to(F):sin() * $b
  $q:masked_matmul($q, pattern):values():mean():tanh()]]
)

add(
  "m",
  [[
  $p:pow($s)
  $s ^ 2 + $s ^ 3
  ($m * 1 + 0) / 1 - -$b
  $m * 0.5 + $m * 0.25
  $n:clamp(-0.5, 0.7)
  $k:where($m, $b)
  $m * $k + $i
  $m:gelu { approximate = "tanh" }
  $m + $i:to("f16"):to(F) / 4 + $k:to("bf16"):to(F)
  $m + state
  $s:cumsum(2) / 2
  ($n:sort(2))
  $m:reshape({ C, -1 }):sin():reshape { R, C }
  $m:transpose():cos():permute { 2, 1 }
  $m:unsqueeze(1):sin():squeeze(1)
  $m:flatten():flip():reshape { R, C }
  $v:expand { R, C }
  ty.concat({ $m[{ {}, { 2, C } }], $m[{ {}, { 1, 1 } }] }, 2)
  ty.stack({ $m, $m }, 3):mean(3)
  $m:split({ 1, C - 1 }, 2)[1] + $m
  $m:chunk(2, 2)[2]:tile { 1, 2 }
  $m[{ {}, { 1, C - 2 } }]:pad { 1, 1 }
  $m:put({ {}, 2 }, $m[{ {}, 1 }])
  $m:take(2, $j[1])
  ty.sparse.take($m, 2, $j[2])
  $m:gather(2, $j)
  $m:scatter(2, $j:argsort(2), $m)
  $m:scatter_add(2, $j, $s)
  $m:index_add(2, $j[1], $s)
  $m:index_copy(2, $j[1], $s)
  $m:put({ { 1, 2 }, { 2, 3 } }, $s[{ 1, { 1, 2 } }])
  $s:matmul($q) / 2
  ($s:matmul(square) + $v):tanh()
  $s:matmul(square:transpose() * 2)
  $m:matmul(ty.eye(C, F))
  ty.einsum("ij,kj->ik", $s, square)
  ty.linalg.solve($q, $m:transpose()):transpose()
  $m:matmul(ty.linalg.inv($q))
  $s:matmul(ty.linalg.cholesky($q))
  $s:matmul(select(2, ty.linalg.qr($q))) / 2
  $n:layer_norm($v:tanh(), $v, { eps = 0.1 })
  $n:rms_norm($v:tanh(), { eps = 0.1 })
  $n:batch_norm(nil, nil, nil, nil, { eps = 0.1 })
  $m:batch_norm(w, w * w + 1, w, $v)
  $s:transpose():conv1d(square:unsqueeze(3), $v):transpose()
  $g:conv2d(kernel, nil, { padding = 1 }):reshape { R, C }
  $g:conv2d(kernel, nil, { padding = 2 }):tanh():conv2d(kernel):reshape { R, C }
  $g:conv_transpose2d(kernel, nil, { padding = 1 }):reshape { R, C }
  $n:reshape({ 1, 2, R, -1 }):max_pool2d(3, { stride = 1, padding = 1 }):reshape { R, C }
  $g:avg_pool2d(3, { stride = 1, padding = 1 }):reshape { R, C }
  $g:unsqueeze(3):conv3d(kernel:unsqueeze(3), nil, { padding = { 0, 1, 1 } }):reshape { R, C }
  $s:transpose():conv_transpose1d(square:unsqueeze(3), $v):transpose()
  $g:unsqueeze(5):conv_transpose3d(kernel:unsqueeze(5), { padding = { 1, 1, 0 } }):reshape { R, C }
  $n:max_pool1d(3, { stride = 1, padding = 1 })
  $m:avg_pool1d(3, { stride = 1, padding = 1 })
  $n:reshape({ 1, 2, R, -1 }):max_pool3d(3, { stride = 1, padding = 1 }):reshape { R, C }
  $g:avg_pool3d(3, { stride = 1, padding = 1 }):reshape { R, C }
  $m + $n:adaptive_max_pool1d(1) - $m:adaptive_avg_pool1d(3):adaptive_avg_pool1d(1)
  $m + $n:unsqueeze(1):adaptive_max_pool2d({ 3, 1 }):adaptive_avg_pool2d(1):reshape { 1 }
  $m + $n:reshape({ 1, 2, R, -1 }):adaptive_max_pool3d(2):adaptive_avg_pool3d(1):reshape { 1 }
  $g:interpolate({ scale_factor = 2, mode = "bilinear" }):avg_pool2d(2):reshape { R, C }
  $s:reshape(H):attention($m:reshape(H), $m:reshape(H), { causal = true }):reshape { R, C }
  ty.tuple({ $m, $k }):pick(1)
  ty.tuple({ $i, $m }):split()[2]
  ty.array({ -1, C }, F):push($m):push($m):stack():mean(1)
  $m:unstack():stack()
  $m + ty.rand({ R, C }, F) - ty.randn({ C }, F)
  $m:dropout(0.25)
  $n:to_coo():to_csr():to_dense()
  pattern:with_values($v):matmul($m:transpose()):transpose():tanh()]]
)

-- These give nothing.
add("", "ty.check($m:isfinite(), 'finite')\nty.set_rng_state(ty.get_rng_state())\nty.seed(5)")
add("", "state:assign(state * 0.5 + $s:mean(1))\nstate:assign(state:sin() + w)")

-- An element-wise op that has no line above gets operands at which most functions are smooth. Any
-- other op gets the inputs of its case, moved a little by a value of the program.
local USUAL = { ["(x)"] = "($s * 0.25 + 0.5):@()", ["(a, b)"] = "($s * 0.25 + 0.5):@($p)" }

local function is_called(name)
  for _, statement in ipairs(statements) do
    if statement.text:find("[.:]" .. name .. " ?[({]") then return true end
  end
  return false
end

for _, op in ipairs(core.op_table()) do
  local pattern = op.family == "Element-wise" and op.module and USUAL[op.signature:match "%(.*"]
  if not is_called(op.name) then
    if pattern then
      each("m", pattern, op.name)
    elseif cases[op.name] then
      each("b", "given.case.@($s:mean() / 64):to(F):mean():tanh()", op.name)
    end
  end
end

return statements
