-- ONNX's element types and Tycho's dtypes.
local faults = require "tycho.onnx.faults"
local ty = require "tycho"

local types = {}

types.CODES = { f32 = 1, u8 = 2, i8 = 3, i32 = 6, i64 = 7, bool = 9, f16 = 10, f64 = 11, bf16 = 16 }

local DTYPES = {}
for dtype, code in pairs(types.CODES) do
  DTYPES[code] = dtype
end

-- stylua: ignore
local OTHERS = {
  [4] = "uint16", [5] = "int16", [8] = "string", [12] = "uint32", [13] = "uint64",
  [14] = "complex64", [15] = "complex128", [17] = "float8e4m3fn", [18] = "float8e4m3fnuz",
  [19] = "float8e5m2", [20] = "float8e5m2fnuz", [21] = "uint4", [22] = "int4",
}

---The least and the greatest value of each dtype that is no float.
types.LIMITS = {
  bool = { 0, 1 },
  u8 = { 0, 255 },
  i8 = { -128, 127 },
  i32 = { -1 << 31, (1 << 31) - 1 },
  i64 = { math.mininteger, math.maxinteger },
}

---@param dtype string
---@return number least, number greatest
function types.limits(dtype)
  local limits = types.LIMITS[dtype] or { -math.huge, math.huge }
  return limits[1], limits[2]
end

---@param x tycho.Tensor
---@return boolean
function types.is_float(x) return not types.LIMITS[x.dtype] end

---@param code integer?
---@return string
function types.dtype(code)
  if not code or code <= 0 then faults.invalid "an element type is missing" end
  return DTYPES[code] or faults.unimplemented("Tycho has no dtype for %s", OTHERS[code] or code)
end

---@param proto table a TensorProto
---@return tycho.Tensor
function types.tensor(proto)
  if not proto.tensor then types.dtype(proto.data_type) end
  return proto.tensor
end

---The dense tensor of a SparseTensorProto, as ops: its size is not bounded by the file's.
---@param proto table
---@return tycho.Tensor
function types.densify(proto)
  if not (proto.values and proto.indices) then faults.invalid "a sparse tensor lacks its data" end
  local values, indices = types.tensor(proto.values), types.tensor(proto.indices)
  local zeros = ty.zeros(proto.dims, values.dtype)
  if indices.ndim == 2 then
    local flat = 0
    for axis, size in ipairs(proto.dims) do
      flat = flat * size + indices[{ {}, axis }]
    end
    indices = flat
  end
  return zeros:flatten():scatter(1, indices, values, { base = 0 }):reshape(proto.dims)
end

return types
