-- Whether one use of an initializer is that of a weight or of a constant. ONNX does not say, so
-- without notes from the exporter it goes by the op, the values and the name.
local provenance = require "tycho.onnx.provenance"
local ty = require "tycho"

---@class tycho.onnx.Use
---@field node table
---@field position integer among its inputs
---@field name string of the initializer, or of an Identity of it
---@field source tycho.onnx.Source
---@field product table? the node whose result this one adds the initializer to
---@field feeds_softmax boolean?
---@field weight table? the one that it has been given

---@class tycho.onnx.Source
---@field name string
---@field tensor tycho.Tensor
---@field is_uniform boolean whether all its elements are equal, as in a fresh bias
---@field uses tycho.onnx.Use[]

local roles = {}

-- Inputs from this position on are statistics, bounds or factors of size, or pass no gradient.
-- stylua: ignore
local SETTINGS_FROM = {
  BatchNormalization = 4, CastLike = 2, Clip = 2, DequantizeLinear = 2, Dropout = 2, Equal = 1,
  Greater = 1, GreaterOrEqual = 1, Less = 1, LessOrEqual = 1, NegativeLogLikelihoodLoss = 3,
  NonMaxSuppression = 1, OneHot = 2, Pad = 2, QuantizeLinear = 2, Range = 1, Resize = 2, Shape = 1,
  Size = 1, SoftmaxCrossEntropyLoss = 3, Upsample = 2,
}

-- The position of the last input that is a weight of the layer.
-- stylua: ignore
local LAYERS = {
  BatchNormalization = 3, Conv = 3, ConvTranspose = 3, DeformConv = 4, Einsum = math.huge, GRU = 4,
  Gemm = 3, GroupNormalization = 3, InstanceNormalization = 3, LSTM = 4, LayerNormalization = 3,
  MatMul = 2, PRelu = 2, RNN = 4,
}

local WORDS = {}
for word in ("weight bias gamma beta alpha kernel"):gmatch "%S+" do
  WORDS[word] = "weight"
end
for word in ("mean var variance std eps epsilon mask freq freqs"):gmatch "%S+" do
  WORDS[word] = "constant"
end

---@return string? what the last word of the name, such as `running_mean`, says
local function by_name(name) return WORDS[(name:reverse():match "%a+" or ""):reverse():lower()] end

local function has_only_0_and_1(x) return (x:eq(0) | x:eq(1)):all():item() end

-- Scores are masked by adding a huge negative number, or by multiplying with zeros and ones.
local function is_mask(source)
  local x, least = source.tensor, source.tensor:min():item()
  if least ~= 0 then return least <= -9984 end -- which is -10000 in bf16
  return not source.is_uniform and x.ndim > 1 and has_only_0_and_1(x)
end

-- Sines and cosines of a position from 0, or a folded part of them. Down each column of those, an
-- element's two neighbours add up to one multiple of it.
local function is_sinusoidal(source)
  local x = source.tensor:squeeze()
  if source.is_uniform or x.ndim ~= 2 or #x < 3 then return false end
  if not (provenance.is_folded(source.name) or has_only_0_and_1(x[1])) then return false end
  x = x:to "f64"
  local inner, around = x[{ { 2, -2 } }], x[{ { 1, -3 } }] + x[{ { 3, -1 } }]
  local multiple = (inner * around):sum(1) / (inner * inner):sum(1):maximum(1e-30)
  local largest = x:abs():max():item()
  return largest > 0.8 and largest <= 1 and ty.allclose(inner * multiple, around, { atol = 0.02 })
end

---@param use tycho.onnx.Use
local function looks_like_weight(use)
  local source, op, says = use.source, use.node.op_type, by_name(use.name)
  local x = source.tensor
  if x.ndim == 0 or op == "Pow" and use.position == 2 then return false end
  if use.position <= (LAYERS[op] or 0) then return true end
  if says == "constant" or is_mask(source) or is_sinusoidal(source) then return false end
  if says == "weight" or use.product and x.ndim == 1 and #use.product.uses > 0 then return true end
  local is_per_channel = x:squeeze().ndim <= 1
  local standardises = (op == "Sub" or op == "Div") and use.position == 2 and is_per_channel
  local is_blank = source.is_uniform and (LAYERS[op] or use.feeds_softmax and x.ndim > 1)
  return not (x:numel() == 1 or standardises or is_blank)
end

---@param use tycho.onnx.Use
---@param notes tycho.onnx.Provenance
---@return boolean
function roles.is_weight(use, notes)
  local source, op = use.source, use.node.op_type
  local kind = notes.kinds[source.name]
  if notes.is_exact and kind then return true end
  if use.position >= (SETTINGS_FROM[op] or math.huge) or kind == "buffer" then return false end
  if not kind then return not notes.is_complete and looks_like_weight(use) end
  -- Constants that were equal to the parameter have been merged into it.
  local may_be_merged = source.is_uniform and #source.uses > 1
  if not may_be_merged or #notes.parameters_of(use.node) > 0 then return true end
  return not op:find "Normalization$" and source.tensor:numel() > 1
end

return roles
