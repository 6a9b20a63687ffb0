-- Writes element-wise ops and random ops.
local dtypes = require "tycho.dtypes"
local types = require "tycho.onnx.types"

---@type tycho.onnx.Writers
local writers = {}

for name, op_type in pairs { div = "Div", pow = "Pow", erf = "Erf" } do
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

-- Of 0 and -0, Tycho gives the second operand, and a runtime either.
for _, name in ipairs { "minimum", "maximum" } do
  local write = writers[name]
  writers[name] = function(g, op, a, b)
    local row = dtypes.named[dtype_of(op)]
    if row.kind ~= "float" and row.size == 2 then -- which ONNX Runtime lacks
      return g:cast(write(g, op, g:cast(a, "i32"), g:cast(b, "i32")), row.name)
    end
    local y, may_be_zeros = write(g, op, a, b), (g:number(a) or 0) == 0 and (g:number(b) or 0) == 0
    if not (may_be_zeros and types.is_float(op.inputs[1])) then return y end
    return g:select(dtype_of(op), g:add("Equal", { a, b }), b, y)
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

function writers.ne(g, _, a, b) return g:negate(g:add("Equal", { a, b })) end

-- A zero keeps its sign.
function writers.sign(g, op, x)
  local sign = g:add("Sign", { x })
  if not types.is_float(op.inputs[1]) then return sign end
  return g:add("Where", { g:add("Greater", { g:add("Abs", { x }), number(g, op, 0) }), sign, x })
end

function writers.neg(g, op, x)
  if dtypes.is_unsigned(dtype_of(op)) then return g:add("Sub", { number(g, op, 0), x }) end
  return g:add("Neg", { x })
end

function writers.relu(g, op, x)
  if types.is_float(op.inputs[1]) then return g:add("Relu", { x }) end
  return writers.maximum(g, op, x, number(g, op, 0))
end

function writers.relu_backward(g, op, a, b)
  return g:add("Where", { g:add("LessOrEqual", { b, number(g, op, 0) }), number(g, op, 0), a })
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
  return g:select(dtype_of(op), g:add("Equal", { sum, one }), x, g:add("Mul", { log, ratio }))
end

-- Which counts -0 among the negative numbers.
local function is_negative(g, op, x)
  return g:add("Less", { g:add("Add", { x, g:add("Reciprocal", { x }) }), number(g, op, 0) })
end

local function with_sign_of(g, op, model, magnitude)
  local sign = g:add("Where", { is_negative(g, op, model), number(g, op, -1), number(g, op, 1) })
  return g:add("Mul", { magnitude, sign })
end

-- The slope is 0 at the origin, and 1 if both are infinite.
function writers.atan2(g, op, y, x)
  local rise, run = g:add("Abs", { y }), g:add("Abs", { x })
  local is_diagonal = g:add("Equal", { rise, run })
  local slope =
    g:add("Where", { is_diagonal, g:add("Sign", { rise }), g:add("Div", { rise, run }) })
  local acute = g:add("Atan", { slope })
  local obtuse = g:add("Sub", { number(g, op, math.pi), acute })
  return with_sign_of(g, op, y, g:add("Where", { is_negative(g, op, x), obtuse, acute }))
end

local function divide_unsigned(g, op, a, b)
  local is_zero = g:add("Equal", { g:cast(b, "i64"), 0 })
  g:forbid(g:any(is_zero), "InvalidArgument", "integer division by zero")
  b = g:add("Add", { b, g:cast(is_zero, "u64") })
  return g:add(op.name == "mod" and "Mod" or "Div", { a, b })
end

-- A runtime rounds a quotient towards zero, and may raise a signal for a divisor of 0, and for the
-- least integer over -1.
local function divide_integers(g, op, a, b)
  local dtype, divisor = dtype_of(op), g:number(b)
  if dtype == "u64" then return divide_unsigned(g, op, a, b) end
  a, b = g:cast(a, "i64"), g:cast(b, "i64")
  if not divisor or divisor == 0 or divisor == -1 then
    local is_zero, negates = g:add("Equal", { b, 0 }), g:add("Equal", { b, -1 })
    g:forbid(g:any(is_zero), "InvalidArgument", "integer division by zero")
    a = g:add("Where", { negates, g:add("Sub", { 0, a }), a })
    b = g:add("Where", { g:add("Or", { is_zero, negates }), 1, b })
  end
  if op.name == "mod" then return g:cast(g:add("Mod", { a, b }), dtype) end
  local quotient = g:add("Div", { a, b })
  local rest = g:add("Sub", { a, g:add("Mul", { quotient, b }) })
  local is_above = g:add("Less", { g:add("Mul", { rest, g:add("Sign", { b }) }), 0 })
  return g:cast(g:add("Sub", { quotient, g:cast(is_above, "i64") }), dtype)
end

-- On floats, ONNX has only the remainder with the sign of the dividend.
function writers.mod(g, op, a, b)
  if not types.is_float(op.inputs[1]) then return divide_integers(g, op, a, b) end
  local rest = g:add("Mod", { a, b, fmod = true })
  local opposed = g:add("Less", { g:add("Mul", { rest, g:add("Sign", { b }) }), number(g, op, 0) })
  return g:add("Where", { opposed, g:add("Add", { rest, b }), rest })
end

function writers.idiv(g, op, a, b)
  if not types.is_float(op.inputs[1]) then return divide_integers(g, op, a, b) end
  return g:add("Floor", { g:add("Div", { a, b }) })
end

-- Runtimes choose only among wide signed numbers, and u8.
local function wider(dtype)
  if dtypes.is_half(dtype) then return "f32" end
  local row = dtypes.named[dtype]
  if row.kind == "float" or dtype == "u8" then return nil end
  if row.size < 4 then return "i32" end
  return row.kind == "unsigned" and "i64" or nil
end

function writers.where(g, op, mask, a, b)
  local dtype = dtype_of(op)
  local wide = wider(dtype)
  if wide then
    a, b = g:cast(a, wide), g:cast(b, wide)
  end
  local y = types.is_float(op.results[1]) and g:select(wide or dtype, mask, a, b)
    or g:add("Where", { mask, a, b })
  return wide and g:cast(y, dtype) or y
end

-- ONNX leaves open what becomes of a float that the integers do not hold. Tycho makes NaN 0, stops
-- at the ends of i64, and wraps that round.
local function truncate(g, x, dtype)
  local fits = g:add("Less", { g:add("Abs", { x }), g:constant(2 ^ 63, dtype) })
  local zero = g:constant(0, dtype)
  local below = g:add("Where", { g:add("Less", { x, zero }), math.mininteger, 0 })
  local limit = g:add("Where", { g:add("Greater", { x, zero }), math.maxinteger, below })
  return g:add("Where", { fits, g:cast(g:add("Where", { fits, x, zero }), "i64"), limit })
end

-- Moves the floats of the upper half of u64 to the negative numbers with the same bits.
local function as_signed(g, x, dtype)
  local lowered = g:add("Sub", { x, g:constant(2 ^ 64, dtype) })
  local is_upper = g:add("GreaterOrEqual", { x, g:constant(2 ^ 63, dtype) })
  return g:add("Where", { is_upper, g:add("Min", { lowered, g:constant(-1, dtype) }), x })
end

function writers.cast(g, op, x)
  local from, to = dtype_of(op), op.attrs.dtype
  if dtypes.is_float(from) and not dtypes.is_float(to) and to ~= "bool" then
    if dtypes.is_half(from) then
      x, from = g:cast(x, "f32"), "f32"
    end
    x = truncate(g, to == "u64" and as_signed(g, x, from) or x, from)
    from = "i64"
  end
  return to == from and x or g:cast(x, to)
end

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
