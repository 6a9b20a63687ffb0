-- Writes products, normalisations, GELU and attention.
local sizes = require "tycho.onnx.sizes"

---@type tycho.onnx.Writers
local writers = {}

function writers.matmul(g, _, a, b) return g:add("MatMul", { a, b }) end

function writers.det(g, _, a) return g:add("Det", { a }) end

-- Attention has no such attribute, and takes the last axis.
local function axis_of(op) return op.attrs.axis and op.attrs.axis - 1 - op.inputs[1].ndim or -1 end

-- A row of all -inf gives `otherwise` in Tycho, and NaN in ONNX.
local function guarded(g, op_type, x, op, otherwise)
  local dtype, axis = op.inputs[1].dtype, axis_of(op)
  local counts = g:cast(g:negate(g:add("Equal", { x, g:constant(-math.huge, dtype) })), "f32")
  local is_empty =
    g:add("Equal", { g:add("ReduceSum", { counts, { axis } }), g:constant(0, "f32") })
  return g:add(
    "Where",
    { is_empty, g:constant(otherwise, dtype), g:add(op_type, { x, axis = axis }) }
  )
end

function writers.softmax(g, op, x)
  if op.attrs.empty_is_nan then return g:add("Softmax", { x, axis = axis_of(op) }) end
  return guarded(g, "Softmax", x, op, 0)
end

-- In f64, ONNX Runtime does not spread a NaN over its row.
function writers.log_softmax(g, op, x)
  local y = guarded(g, "LogSoftmax", x, op, -math.huge)
  if op.inputs[1].dtype ~= "f64" then return y end
  local has_nan = g:add("IsNaN", { g:add("ReduceL1", { y, { axis_of(op) } }) })
  return g:add("Where", { has_nan, g:constant(0 / 0, "f64"), y })
end

-- Moves and scales each row as src/ops/spread.c does, so that its sums neither cancel nor overflow.
local function in_range(g, op, x, eps)
  local dtype = op.inputs[1].dtype
  local function number(value) return g:constant(value, dtype) end
  local top, bottom = g:add("ReduceMax", { x, { -1 } }), g:add("ReduceMin", { x, { -1 } })
  local nearest = g:add("Max", { bottom, g:add("Min", { top, number(0) }) })
  local least =
    math.max(math.sqrt(math.abs(op.attrs.eps)), dtype == "f64" and 0x1p-1022 or 0x1p-126)
  local size = g:add("Max", { top, g:add("Neg", { bottom }) })
  size = g:add("Max", { g:add("Sub", { size, g:add("Abs", { nearest }) }), number(least) })
  local wanted = g:add("Min", { g:add("Max", { size, number(0x1p-32) }), number(0x1p32) })
  local scale = g:add("Div", { wanted, size })
  return g:add("Mul", { g:add("Sub", { x, nearest }), scale }),
    g:add("Mul", { g:add("Mul", { eps, scale }), scale })
end

-- Spelt out, since runtimes have no LayerNormalization without a weight, and few have one in f64.
function writers.layer_norm(g, op, x, weight, bias)
  local eps = g:constant(op.attrs.eps, op.inputs[1].dtype)
  if op.attrs.formula == 0 then
    x, eps = in_range(g, op, x, eps)
  end
  local centred = g:add("Sub", { x, g:add("ReduceMean", { x, { -1 } }) })
  local variance = g:add("ReduceMean", { g:add("Mul", { centred, centred }), { -1 } })
  local y = g:add("Div", { centred, g:add("Sqrt", { g:add("Add", { variance, eps }) }) })
  if weight then y = g:add("Mul", { y, weight }) end
  return bias and g:add("Add", { y, bias }) or y
end

local LINEAR = math.sqrt(2 / math.pi)

-- The step from 0 to 1 that GELU multiplies `x` by, and a function that makes constants.
local function gelu_step(g, op, x)
  local function number(value) return g:constant(value, op.inputs[1].dtype) end
  local odd
  if op.attrs.approximate == "tanh" then
    local cube = g:add("Mul", { g:add("Mul", { x, x }), x })
    local inner = g:add("Add", { x, g:add("Mul", { cube, number(0.044715) }) })
    odd = g:add("Tanh", { g:add("Mul", { inner, number(LINEAR) }) })
  else
    odd = g:add("Erf", { g:add("Div", { x, number(math.sqrt(2)) }) })
  end
  return g:add("Mul", { g:add("Add", { odd, number(1) }), number(0.5) }), number
end

function writers.gelu(g, op, x) return g:add("Mul", { x, (gelu_step(g, op, x)) }) end

function writers.gelu_slope(g, op, x)
  local step, number = gelu_step(g, op, x)
  local square = g:add("Mul", { x, x })
  local density
  if op.attrs.approximate == "tanh" then
    local rate =
      g:add("Add", { g:add("Mul", { square, number(6 * 0.044715 * LINEAR) }), number(2 * LINEAR) })
    density = g:add("Mul", { g:add("Mul", { step, g:add("Sub", { number(1), step }) }), rate })
  else
    density =
      g:add("Mul", { g:add("Exp", { g:add("Mul", { square, number(-0.5) }) }), number(LINEAR / 2) })
  end
  return g:add("Add", { step, g:add("Mul", { x, density }) })
end

-- Counted back from the end, where `causal` aligns queries and keys.
local function positions(g, x, rank)
  return g:add("Range", { g:add("Neg", { g:size(x, rank - 1) }), 0, 1 })
end

-- A weight of 0 would not keep out a hidden NaN. So values that are not finite count as 0, and a
-- query that gives one of them some weight gets it added. A NaN is added as both infinities.
local function mix_carefully(g, weights, v, dtype)
  local zero, infinity = g:constant(0, dtype), g:constant(math.huge, dtype)
  local is_finite = g:add("Less", { g:add("Abs", { v }), infinity })
  local y = g:add("MatMul", { weights, g:add("Where", { is_finite, v, zero }) })
  for _, side in ipairs { { "Less", infinity }, { "Greater", g:constant(-math.huge, dtype) } } do
    local reaches = g:cast(g:negate(g:add(side[1], { v, side[2] })), dtype)
    local is_seen = g:add("Greater", { g:add("MatMul", { weights, reaches }), zero })
    y = g:add("Add", { y, g:add("Where", { is_seen, side[2], zero }) })
  end
  return y
end

local function mix_seen(g, weights, v, dtype)
  local plain, careful, result = g:inner(), g:inner(), { g.op.results[1] }
  local total = g:add("ReduceL1", { v, keepdims = false })
  return g:add("If", {
    g:add("Less", { total, g:constant(math.huge, dtype) }),
    then_branch = plain:finish({}, { plain:add("MatMul", { weights, v }) }, result),
    else_branch = careful:finish({}, { mix_carefully(careful, weights, v, dtype) }, result),
  })
end

function writers.attention(g, op, q, k, v, scale, mask)
  local dtype, rank = op.inputs[1].dtype, op.inputs[2].ndim
  local order = sizes.times(rank, function(i) return i < rank - 1 and i - 1 or 2 * rank - 2 - i end)
  local scores = g:add("MatMul", { q, g:add("Transpose", { k, perm = order }) })
  scores = g:add("Mul", { scores, g:cast(scale, dtype) })
  local lowest, given = g:constant(-math.huge, dtype), op.inputs[5]
  if given.dtype ~= "bool" then
    scores = g:add("Add", { scores, mask })
    mask = op.attrs.reads_hidden and g:constant(true, "bool")
      or g:add("Not", { g:add("Equal", { mask, lowest }) })
  end
  if op.attrs.causal then
    local queries = g:add("Unsqueeze", { positions(g, q, op.inputs[1].ndim), { 1 } })
    mask = g:add("And", { mask, g:add("GreaterOrEqual", { queries, positions(g, k, rank) }) })
  end
  scores = g:add("Where", { mask, scores, lowest })
  local weights = writers.softmax(g, op, scores)
  local may_hide = op.attrs.causal
    or given.shape[given.ndim] ~= 1
    or given.shape[given.ndim - 1] ~= 1
  if may_hide and not op.attrs.reads_hidden then return mix_seen(g, weights, v, dtype) end
  return g:add("MatMul", { weights, v })
end

return writers
