-- ONNX's element-wise ops.
local dtypes = require "tycho.dtypes"
local faults = require "tycho.onnx.faults"
local ty = require "tycho"
local types = require "tycho.onnx.types"
local values = require "tycho.onnx.values"

---@type tycho.onnx.Rules
local rules = {}

local function truncated_remainder(a, b)
  if types.is_float(a) then return a:abs() % b:abs() * a:sign() end
  local rest = a % b
  return ty.where(rest:ne(0) & (a:lt(0) ~ b:lt(0)), rest - b, rest)
end

local function quotient(a, b)
  return types.is_float(a) and a / b or (a - truncated_remainder(a, b)) // b
end

-- Halves would round at each step of a formula.
local function in_full(f)
  return function(x, ...) return f(types.widened(x), ...):to(x.dtype) end
end

-- stylua: ignore
local UNARY = {
  BitwiseNot = ty.bnot, Ceil = ty.ceil, Erf = in_full(ty.erf), Floor = ty.floor, IsNaN = ty.isnan,
  Neg = ty.neg, Not = ty.bnot, Relu = ty.relu, Round = ty.round, Sign = ty.sign,
  Reciprocal = function(x) return 1 / x end,
  Softsign = in_full(function(x) return x / (1 + x:abs()) end),
  Mish = in_full(function(x) return x * x:softplus():tanh() end),
  HardSwish = in_full(function(x) return x * (x / 6 + 0.5):clamp(0, 1) end),
  Acosh = in_full(function(x) return (x - 1 + (x - 1):sqrt() * (x + 1):sqrt()):log1p() end),
  Atanh = in_full(function(x) return (x:log1p() - x:neg():log1p()) / 2 end),
  Asinh = in_full(function(x)
    local a = x:abs()
    local near = (a + a * a / (1 + (1 + a * a):sqrt())):log1p()
    return x:sign() * ty.where(a:gt(1e9), a:log() + math.log(2), near)
  end),
}
for op, f in pairs(UNARY) do
  rules[op] = function(n) return f(n:tensor(1)) end
end

-- stylua: ignore
local BINARY = {
  And = ty.band, Or = ty.bor,
  BitwiseAnd = ty.band, BitwiseOr = ty.bor, BitwiseXor = ty.bxor, Less = ty.lt,
  LessOrEqual = ty.le, Greater = ty.gt, GreaterOrEqual = ty.ge,
  Div = quotient,
  PRelu = function(x, slope) return ty.where(x:lt(0), x * slope, x) end,
  CastLike = function(x, like) return x:to(like.dtype) end,
}
for op, f in pairs(BINARY) do
  rules[op] = function(n) return f(n:tensors(2)) end
end

for op, f in pairs { Max = ty.maximum, Min = ty.minimum, Sum = ty.add } do
  rules[op] = function(n)
    local result = n:tensor(1)
    for i = 2, n.count do
      result = f(result, n:tensor(i))
    end
    return result
  end
end

function rules.Mean(n) return rules.Sum(n) / n.count end

function rules.Identity(n) return n:value(1) end

function rules.Cast(n) return n:tensor(1):to(n:dtype "to") end

-- Tycho's exports spell a choice that keeps a -0 with Xor, two Wheres and a Mul. It becomes one op
-- again, so that passes recognise what it is part of.
local negated, choices = setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "k" })

local function is_scalar(x, value)
  return values.is_constant(x) and x.ndim == 0 and x.dtype ~= "u64" and x:item() == value
end

function rules.Xor(n)
  local a, b = n:tensors(2)
  local y = ty.bxor(a, b)
  negated[y] = is_scalar(b, true) and a or nil
  return y
end

function rules.Where(n)
  local mask, a, b = n:tensors(3)
  if negated[mask] then
    mask, a, b = negated[mask], b, a
  end
  local y = ty.where(mask, a, b)
  choices[y] = not values.is_constant(y) and { mask = mask, a = a, b = b } or nil
  return y
end

function rules.Mul(n)
  local x, y = n:tensors(2)
  local first, second = choices[x], choices[y]
  local is_choice = first and second and rawequal(first.mask, second.mask)
  if is_choice and is_scalar(first.b, 1) and is_scalar(second.a, 1) then
    return ty.where(first.mask, first.a, second.b)
  end
  return x * y
end

function rules.Mod(n) return (n:flag "fmod" and truncated_remainder or ty.mod)(n:tensors(2)) end

-- An exponent that is a Lua number lets a square become a product.
function rules.Pow(n)
  local x, exponent = n:tensors(2)
  local dtype = types.is_float(x) and x.dtype or "f64"
  local is_number = values.is_constant(exponent) and exponent.ndim == 0
  local power = x:to(dtype) ^ (is_number and exponent:item() or exponent:to(dtype))
  if types.is_float(x) then return power end
  -- A power that is whole must not be cut down for an error in its last bit.
  return ty.where((power - power:round()):abs():le(power:abs() * 1e-15), power:round(), power)
    :to(x.dtype)
end

function rules.BitShift(n)
  local x, count = n:tensors(2)
  if not dtypes.is_unsigned(x.dtype) then
    faults.invalid("it takes unsigned integers, not %s", x.dtype)
  end
  local bits, powers = 8 * dtypes.named[x.dtype].size, {}
  for i = 1, bits do
    powers[i] = 1 << i - 1
  end
  local factor = ty.tensor(powers):to(x.dtype):take(1, count:minimum(bits - 1), { base = 0 })
  local shifted = n:choice("direction", "LEFT", "RIGHT") == "LEFT" and x * factor or x // factor
  return ty.where(count:lt(bits), shifted, 0)
end

function rules.Clip(n)
  local x, low, high = n:tensor(1), n:optional(2), n:optional(3)
  if n.opset < 11 then
    low, high = n:float("min", -3.4028234663852886e38), n:float("max", 3.4028234663852886e38)
  end
  if low then x = x:maximum(low) end
  return high and x:minimum(high) or x
end

function rules.IsInf(n)
  local x = n:tensor(1)
  local above, below = x:eq(math.huge), x:eq(-math.huge)
  return above
    & ty.tensor(n:flag("detect_positive", 1))
    | below
    & ty.tensor(n:flag("detect_negative", 1))
end

local function elu(x, alpha) return ty.where(x:gt(0), x, alpha * x:expm1()) end

function rules.Elu(n) return elu(n:tensor(1), n:float("alpha", 1)) end

function rules.Celu(n)
  local alpha = n:float("alpha", 1)
  return elu(n:tensor(1) / alpha, 1) * alpha
end

function rules.Selu(n)
  return elu(n:tensor(1), n:float("alpha", 1.6732632423543772))
    * n:float("gamma", 1.0507009873554805)
end

function rules.Gelu(n)
  return n:tensor(1):gelu { approximate = n:choice("approximate", "none", "tanh") }
end

function rules.LeakyRelu(n)
  return n:tensor(1):leaky_relu { negative_slope = n:float("alpha", 0.01) }
end

function rules.HardSigmoid(n)
  return (n:tensor(1) * n:float("alpha", 0.2) + n:float("beta", 0.5)):clamp(0, 1)
end

function rules.ThresholdedRelu(n)
  local x = n:tensor(1)
  return ty.where(x:gt(n:float("alpha", 1)), x, 0)
end

function rules.Shrink(n)
  local x, bound, bias = n:tensor(1), n:float("lambd", 0.5), n:float("bias", 0)
  return ty.where(x:lt(-bound), x + bias, ty.where(x:gt(bound), x - bias, 0)):to(x.dtype)
end

return rules
