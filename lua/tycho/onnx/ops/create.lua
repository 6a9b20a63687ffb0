-- ONNX's ops that make tensors: constants, shapes, ranges and random numbers.
local dtypes = require "tycho.dtypes"
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"
local types = require "tycho.onnx.types"
local values = require "tycho.onnx.values"

---@type tycho.onnx.Rules
local rules = {}

function rules.Constant(n)
  local has = n.attributes
  if has.value_int then return ty.tensor(n:int "value_int", "i64") end
  if has.value_float then return ty.tensor(n:float "value_float", "f32") end
  if has.value_ints then return ty.tensor(n:attribute("value_ints", "ints"), "i64") end
  if has.value_floats then return ty.tensor(n:attribute("value_floats", "floats"), "f32") end
  if has.sparse_value then return types.densify(n:attribute("sparse_value", "sparse_tensor")) end
  if has.value_string or has.value_strings then
    faults.unimplemented "Tycho has no dtype for string"
  end
  return types.tensor(n:attribute("value", "t"))
end

function rules.ConstantOfShape(n)
  local value = n:attribute("value", "t", false)
  return (value and types.tensor(value):reshape {} or ty.tensor(0.0)):expand(n:sizes(1))
end

function rules.Shape(n)
  local x = n:value(1)
  local function clamp(axis) return math.max(0, math.min(sizes.wrap(axis, x.ndim), x.ndim)) end
  local from, to = clamp(n:int("start", 0)) + 1, clamp(n:int("end", x.ndim))
  if values.is_list(x) then return values.list({ from <= to and #x.items or nil }, "i64") end
  return values.list(sizes.shape(n:tensor(1), from, to), "i64")
end

function rules.Size(n)
  local x = n:value(1)
  local count = values.is_list(x) and #x.items or sizes.product(sizes.shape(n:tensor(1)))
  return values.list({ count }, "i64", true)
end

function rules.Range(n)
  local start, limit, step, dtype = n:scalar(1), n:scalar(2), n:scalar(3), n:value(1).dtype
  if step == 0 then faults.invalid "the step is 0" end
  local count = sizes.sub(limit, start)
  if dtypes.is_float(dtype) then
    local turns = sizes.iota(sizes.max(-sizes.floor(-count / step), 0))
    return (turns:to "f64" * step + start):to(dtype)
  end
  if step ~= 1 then count = -(-count // step) end
  return sizes.add(sizes.mul(sizes.iota(sizes.max(count, 0)), step), start):to(dtype)
end

-- How far each element of a matrix lies above its diagonal.
local function diagonals(x) return sizes.iota(x:size(-1)) - sizes.iota(x:size(-2)):unsqueeze(2) end

function rules.EyeLike(n)
  local x = n:ranked(1, 2, 2)
  return diagonals(x):eq(n:int("k", 0)):to(n:dtype("dtype", x.dtype))
end

function rules.Trilu(n)
  local x = n:ranked(1, 2)
  local kept = (n:flag("upper", 1) and ty.ge or ty.le)(diagonals(x), n:scalar(2, 0))
  return ty.where(kept, x, ty.zeros({}, x.dtype))
end

-- Draws come from Tycho's one stream, so a node's own seed is not used.
local DRAWS = {
  RandomNormal = function(n, shape, dtype)
    return ty.randn(shape, dtype) * n:float("scale", 1) + n:float("mean", 0)
  end,
  RandomUniform = function(n, shape, dtype)
    local low = n:float("low", 0)
    return ty.rand(shape, dtype) * (n:float("high", 1) - low) + low
  end,
}
for op, draw in pairs(DRAWS) do
  rules[op] = function(n) return draw(n, n:attribute("shape", "ints"), n:dtype("dtype", "f32")) end
  rules[op .. "Like"] = function(n)
    local x = n:tensor(1)
    return draw(n, sizes.shape(x), n:dtype("dtype", x.dtype))
  end
end

function rules.Bernoulli(n)
  local chance = n:tensor(1)
  return ty.rand(sizes.shape(chance), "f64"):lt(chance:to "f64"):to(n:dtype("dtype", chance.dtype))
end

function rules.Multinomial(n)
  local options = { replacement = true, base = 0 }
  return n:tensor(1)
    :softmax()
    :multinomial(n:int("sample_size", 1), options)
    :to(n:dtype("dtype", "i32"))
end

return rules
