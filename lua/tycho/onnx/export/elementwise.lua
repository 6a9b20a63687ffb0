-- Writes element-wise ops, reductions and draws.
local sizes = require "tycho.onnx.sizes"
local types = require "tycho.onnx.types"

---@type tycho.onnx.Writers
local writers = {}

-- stylua: ignore
local SAME = {
  add = "Add", sub = "Sub", div = "Div", pow = "Pow", abs = "Abs", sign = "Sign", sqrt = "Sqrt",
  exp = "Exp", log = "Log", sin = "Sin", cos = "Cos", tan = "Tan", asin = "Asin", acos = "Acos",
  atan = "Atan", sinh = "Sinh", cosh = "Cosh", tanh = "Tanh", erf = "Erf", sigmoid = "Sigmoid",
  softplus = "Softplus", eq = "Equal",
}
for name, op_type in pairs(SAME) do
  writers[name] = function(g, _, ...) return g:add(op_type, { ... }) end
end

local function dtype_of(op) return op.inputs[#op.inputs].dtype end

local function number(g, op, value) return g:constant(value, dtype_of(op)) end

-- The second of each pair is for bool.
-- stylua: ignore
local BY_DTYPE = {
  mul = { "Mul", "And" }, minimum = { "Min", "And" }, maximum = { "Max", "Or" },
  band = { "BitwiseAnd", "And" }, bor = { "BitwiseOr", "Or" }, bxor = { "BitwiseXor", "Xor" },
}
for name, pair in pairs(BY_DTYPE) do
  writers[name] = function(g, op, ...)
    return g:add(pair[dtype_of(op) == "bool" and 2 or 1], { ... })
  end
end

for name, op_type in pairs { lt = "Less", le = "LessOrEqual", gt = "Greater", ge = "GreaterOrEqual" } do
  writers[name] = function(g, op, a, b)
    if dtype_of(op) ~= "bool" then return g:add(op_type, { a, b }) end
    return g:add(op_type, { g:cast(a, "i32"), g:cast(b, "i32") })
  end
end

for name, op_type in pairs { floor = "Floor", ceil = "Ceil", round = "Round" } do
  writers[name] = function(g, op, x)
    return types.is_float(op.inputs[1]) and g:add(op_type, { x }) or x
  end
end

function writers.ne(g, _, a, b) return g:add("Not", { g:add("Equal", { a, b }) }) end

function writers.neg(g, op, x)
  return dtype_of(op) == "u8" and g:add("Sub", { number(g, op, 0), x }) or g:add("Neg", { x })
end

function writers.relu(g, op, x)
  return types.is_float(op.inputs[1]) and g:add("Relu", { x })
    or g:add("Max", { x, number(g, op, 0) })
end

function writers.relu_backward(g, op, a, b)
  return g:add("Where", { g:add("Greater", { b, number(g, op, 0) }), a, number(g, op, 0) })
end

function writers.rsqrt(g, _, x) return g:add("Reciprocal", { g:add("Sqrt", { x }) }) end

-- With t = tanh(x / 2), exp(x) - 1 is t * (exp(x) + 1), which keeps its precision near 0.
function writers.expm1(g, op, x)
  local half = g:add("Tanh", { g:add("Mul", { x, number(g, op, 0.5) }) })
  return g:add("Mul", { half, g:add("Add", { g:add("Exp", { x }), number(g, op, 1) }) })
end

-- The rounding of 1 + x is undone by the ratio of x to what is left of it.
function writers.log1p(g, op, x)
  local one = number(g, op, 1)
  local sum = g:add("Add", { x, one })
  local log, left = g:add("Log", { sum }), g:add("Sub", { sum, one })
  local ratio = g:add("Where", { g:add("Equal", { x, left }), one, g:add("Div", { x, left }) })
  return g:add("Where", { g:add("Equal", { sum, one }), x, g:add("Mul", { log, ratio }) })
end

function writers.atan2(g, op, y, x)
  local zero = number(g, op, 0)
  local function is(op_type, a) return g:add(op_type, { a, zero }) end
  local slope = g:add("Where", { is("Equal", y), zero, g:add("Div", { y, x }) })
  local turn = g:add("Where", { is("Less", y), number(g, op, -math.pi), number(g, op, math.pi) })
  return g:add("Add", { g:add("Atan", { slope }), g:add("Where", { is("Less", x), turn, zero }) })
end

-- On floats, ONNX has only the remainder with the sign of the dividend.
function writers.mod(g, op, a, b)
  if not types.is_float(op.inputs[1]) then return g:add("Mod", { a, b }) end
  local rest = g:add("Mod", { a, b, fmod = true })
  local opposed = g:add("Less", { g:add("Mul", { rest, g:add("Sign", { b }) }), number(g, op, 0) })
  return g:add("Where", { opposed, g:add("Add", { rest, b }), rest })
end

function writers.idiv(g, op, a, b)
  if types.is_float(op.inputs[1]) then return g:add("Floor", { g:add("Div", { a, b }) }) end
  return g:add("Div", { g:add("Sub", { a, g:add("Mod", { a, b }) }), b })
end

-- Runtimes choose only among wide numbers.
function writers.where(g, op, mask, a, b)
  local dtype = dtype_of(op)
  local wide = (dtype == "bool" or dtype == "i8") and "i32" or dtype == "bf16" and "f32"
  if not wide then return g:add("Where", { mask, a, b }) end
  return g:cast(g:add("Where", { mask, g:cast(a, wide), g:cast(b, wide) }), dtype)
end

function writers.cast(g, op, x)
  return op.attrs.dtype == dtype_of(op) and x or g:cast(x, op.attrs.dtype)
end

local REDUCTIONS = { sum = "ReduceSum", prod = "ReduceProd", max = "ReduceMax", min = "ReduceMin" }
for name, op_type in pairs(REDUCTIONS) do
  writers[name] = function(g, op, x)
    local axes = op.attrs.axes
    if #axes == 0 then return x end
    axes = sizes.times(#axes, function(i) return axes[i] - 1 end)
    return g:add(op_type, { x, axes, keepdims = op.attrs.keepdims })
  end
end

for name, op_type in pairs { argmax = "ArgMax", argmin = "ArgMin" } do
  writers[name] = function(g, op, x)
    return g:from_0(g:add(op_type, { x, axis = op.attrs.axis - 1, keepdims = op.attrs.keepdims }))
  end
end

function writers.cumsum(g, op, x) return g:add("CumSum", { x, op.attrs.axis - 1 }) end

function writers.ranking(g, op, x)
  local attrs = op.attrs
  local count = g:vector { attrs.count >= 0 and attrs.count or g:size(x, attrs.axis) }
  x = dtype_of(op) == "bool" and g:cast(x, "i32") or x
  local _, indices =
    g:add("TopK", { x, count, axis = attrs.axis - 1, largest = attrs.descending }, 2)
  return g:from_0(indices)
end

function writers.nonzero(g, _, x) return g:from_0(g:add("Transpose", { g:add("NonZero", { x }) })) end

-- The runtime draws from its own stream, so the state of Tycho's passes through unused.
local function draw(g, op_type, dtype, ...)
  local like = g:add("ConstantOfShape", { g:shape(...) })
  return g:cast(g:add(op_type, { like }), dtype)
end

function writers.rand(g, op, state, ...)
  return draw(g, "RandomUniformLike", op.attrs.dtype, ...), state
end

function writers.randn(g, op, state, ...)
  return draw(g, "RandomNormalLike", op.attrs.dtype, ...), state
end

return writers
