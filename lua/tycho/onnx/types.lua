-- ONNX's element types and Tycho's dtypes.
local dtypes = require "tycho.dtypes"
local faults = require "tycho.onnx.faults"
local ty = require "tycho"

local types = {}

---@type table<string, integer>
types.CODES = setmetatable({}, {
  __index = function(_, dtype) faults.unimplemented("ONNX has no element type for %s", dtype) end,
})

local DTYPES = {}
for _, row in ipairs(dtypes.list) do
  types.CODES[row.name] = row.onnx
  if row.onnx then DTYPES[row.onnx] = row.name end
end

-- stylua: ignore
local OTHERS = {
  [8] = "string", [14] = "complex64", [15] = "complex128", [17] = "float8e4m3fn",
  [18] = "float8e4m3fnuz", [19] = "float8e5m2", [20] = "float8e5m2fnuz",
  [21] = "uint4", [22] = "int4",
}

---@param dtype string
---@return number least, number greatest
function types.limits(dtype)
  local row = dtypes.named[dtype]
  return row.least or -math.huge, row.greatest or math.huge
end

---@param x tycho.Tensor
---@return boolean
function types.is_float(x) return dtypes.is_float(x.dtype) end

---A half as f32, and any other tensor as it is.
---@param x tycho.Tensor
---@return tycho.Tensor
function types.widened(x) return dtypes.is_half(x.dtype) and x:to "f32" or x end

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
