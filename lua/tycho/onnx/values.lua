-- What a name in a graph stands for while it is imported: a tensor, which is a constant or a value
-- of the program; a list; or a sequence.
--
-- A list is a short tensor of integers or booleans, such as a shape, whose elements are kept apart
-- as sizes. A sequence is a table of tensors for as long as its length is known, and then an array.
local core = require "tycho.core"
local dtypes = require "tycho.dtypes"
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"

local values = {}

local LONGEST = 4096

function values.is_constant(value)
  return core.role(value) == "tensor" and not core.onnx_identify(value)
end

function values.is_list(value) return type(value) == "table" and value.items ~= nil end

function values.is_sequence(value)
  return type(value) == "table" and value.elements ~= nil
    or core.role(value) and value.kind == "array"
end

---A list, or a constant if all is known.
---@param items any[]
---@param dtype string
---@param is_scalar? boolean
function values.list(items, dtype, is_scalar)
  if not sizes.are_known(items) then
    return { items = items, dtype = dtype, ndim = is_scalar and 0 or 1 }
  end
  if is_scalar then return ty.tensor(items[1], dtype) end
  return ty.tensor(items, dtype)
end

---The elements of a list or a small tensor. Those of a tensor of the program are i64 or f64.
---@return any[]
function values.items(value)
  if values.is_list(value) then return sizes.join(value.items) end
  local x = values.tensor(value)
  local count = x:numel()
  if not sizes.is_known(count) or count > LONGEST then
    local message = "%s is used as a list, whose length must be fixed and at most %d"
    faults.unimplemented(message, core.describe(x), LONGEST)
  end
  if values.is_constant(x) then
    local _ <close> = core.suspend()
    return x:flatten():totable()
  end
  x = x:to(dtypes.is_float(x.dtype) and "f64" or "i64")
  if x.ndim == 0 then return { x } end
  x = x:flatten()
  return sizes.times(count, function(i) return x[i] end)
end

---@return tycho.Tensor
function values.tensor(value)
  if values.is_sequence(value) then faults.invalid "a sequence is used as a tensor" end
  if not values.is_list(value) then return value end
  local parts = {}
  for i, item in ipairs(value.items) do
    parts[i] = type(item) == "boolean" and ty.tensor(item) or item
  end
  local x = value.ndim == 0 and parts[1] or ty.stack(parts)
  return x:to(value.dtype)
end

---A sequence as an array, whose elements may have any sizes.
---@param rank? integer of the elements, for an empty sequence
---@return tycho.Tensor
function values.array(sequence, rank)
  if core.role(sequence) then return sequence end
  rank = sequence.elements[1] and sequence.elements[1].ndim
    or rank
    or faults.unimplemented "the elements of an empty sequence have no known rank"
  local array = ty.array(sizes.times(rank --[[@as integer]], -1), sequence.dtype)
  for _, x in ipairs(sequence.elements) do
    if x.ndim ~= rank then faults.unimplemented "the elements of a sequence differ in rank" end
    array = array:push(x)
  end
  return array
end

return values
