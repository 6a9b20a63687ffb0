-- The table of dtypes, which comes from src/tensor/dtype_table.h.
local core = require "tycho.core"

---@class tycho.DtypeRow
---@field name string
---@field kind "bool"|"signed"|"unsigned"|"float"
---@field size integer the bytes of an element
---@field accumulator string the dtype in which it is summed
---@field onnx? integer its element type in ONNX
---@field precision? integer the bits in the significand of a float
---@field least? integer of a dtype that is no float
---@field greatest? number of a dtype that is no float; a float if no Lua integer holds it

local dtypes = {}

---@type tycho.DtypeRow[]
dtypes.list = core.dtypes()

---@type table<string, tycho.DtypeRow>
dtypes.named = {}
for _, row in ipairs(dtypes.list) do
  dtypes.named[row.name] = row
end

---@param kind? string by default any
---@return string[]
function dtypes.names(kind)
  local names = {}
  for _, row in ipairs(dtypes.list) do
    if row.kind == (kind or row.kind) then names[#names + 1] = row.name end
  end
  return names
end

---@param name string
---@return boolean
function dtypes.is_float(name) return dtypes.named[name].kind == "float" end

---@param name string
---@return boolean
function dtypes.is_unsigned(name) return dtypes.named[name].kind == "unsigned" end

---Whether it is a float that computes in a wider one.
---@param name string
---@return boolean
function dtypes.is_half(name)
  return dtypes.is_float(name) and dtypes.named[name].accumulator ~= name
end

return dtypes
