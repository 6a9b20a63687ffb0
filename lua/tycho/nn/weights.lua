-- What the built-in layers share: making weights, and checking sizes and inputs.
local check = require "tycho.check"
local core = require "tycho.core"
local dtypes = require "tycho.dtypes"
local ty = require "tycho"

local FLOATS = "one of " .. table.concat(dtypes.names "float", " ")

local weights = {}

---Reads the options of a layer that has weights, and so has a `dtype`.
---@param layer string
---@param given table?
---@param defaults table<string, any>
---@return table<string, any>
function weights.options(layer, given, defaults)
  defaults.dtype = "f32"
  local options = check.options(layer, given, defaults)
  local dtype = options.dtype
  check.that(check.FLOATS[dtype], layer .. ": dtype", FLOATS, dtype)
  return options
end

---A random parameter, whose values are drawn when they are first read.
---@param shape integer[]
---@param dtype string
---@param bound number? of uniform values; without it they are normal
---@return tycho.Tensor
function weights.random(shape, dtype, bound)
  local parameter = core.undrawn_param(ty.get_rng_state(), shape, dtype, bound)
  ty.rand { 0 } -- every sample advances the state alike, whatever its size
  return parameter
end

---A parameter that is uniform within `1 / sqrt(fan_in)` of zero.
---@param shape integer[]
---@param fan_in number
---@param dtype string
---@return tycho.Tensor
function weights.uniform(shape, fan_in, dtype)
  return weights.random(shape, dtype, fan_in > 0 and fan_in ^ -0.5 or 0)
end

---@type table<tycho.Tensor, boolean>
local statistics = setmetatable({}, { __mode = "k" })

---The dtype of a variable in a module of this dtype. Statistics add up, so they keep at least f32.
---@param variable tycho.Tensor
---@param dtype string
---@return string
function weights.dtype_for(variable, dtype)
  return statistics[variable] and dtype ~= "f64" and "f32" or dtype
end

---State that a layer of this dtype adds up over many batches.
---@param shape integer[]
---@param value number
---@param dtype string
---@return tycho.Tensor
function weights.statistic(shape, value, dtype)
  local variable = ty.state(ty.full(shape, value, dtype == "f64" and "f64" or "f32"))
  statistics[variable] = true
  return variable
end

---Refuses an input whose last axes are not these. A size that is not known yet passes.
---@param what string
---@param x any
---@param sizes integer[]
function weights.check_last_axes(what, x, sizes)
  check.tensor(what, x)
  local shape, fits = x.shape, true
  for i, size in ipairs(sizes) do
    local given = shape[#shape - #sizes + i]
    fits = fits and (given == size or given == -1)
  end
  if fits then return end
  local wanted = table.concat(sizes, ", ")
  check.refuse("%s must be [..., %s], not %s", what, wanted, core.describe(x))
end

return weights
