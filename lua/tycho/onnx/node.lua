-- A node as its rule sees it: inputs and attributes, each checked as it is read.
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"
local types = require "tycho.onnx.types"
local values = require "tycho.onnx.values"

---@class tycho.onnx.Node
---@field op string
---@field opset integer
---@field inputs table<integer, any> with holes for those that are absent
---@field count integer of the inputs
---@field outputs string[]
---@field attributes table<string, table>
---@field run fun(graph: table, arguments: any[]): any[] imports a graph of this node
---@field attempt fun(f: function, ...: any): any, tycho.onnx.Failure? like `pcall`
---@field declared_rank fun(output: integer): integer?
local Node = {}
Node.__index = Node

---@alias tycho.onnx.Rules table<string, fun(n: tycho.onnx.Node): ...>

---@return any
function Node:value(i) return self.inputs[i] or faults.invalid("input %d is missing", i) end

---@return tycho.Tensor
function Node:tensor(i) return values.tensor(self:value(i)) end

---@return tycho.Tensor?
function Node:optional(i) return self.inputs[i] and self:tensor(i) end

---The first inputs, by default all; there is at least one.
---@param count? integer
---@return tycho.Tensor[]
function Node:all(count)
  return sizes.times(count or math.max(self.count, 1), function(i) return self:tensor(i) end)
end

---@return tycho.Tensor ...
function Node:tensors(count) return table.unpack(self:all(count)) end

---Whether the model uses an output.
function Node:wants(i) return (self.outputs[i] or "") ~= "" end

-- The field of an AttributeProto for each of its types, and what an absent number or string is.
local TYPES = { f = 1, i = 2, s = 3, t = 4, g = 5, floats = 6, ints = 7, strings = 8 }
TYPES.sparse_tensor = 11
local ZEROS = { f = 0.0, i = 0, s = "" }
local WANTED = { f = "a float", i = "an integer", s = "a string", t = "a tensor", g = "a graph" }

---@param name string
---@param field string of the AttributeProto
---@param default? any without one the attribute is required
---@return any
function Node:attribute(name, field, default)
  local proto = self.attributes[name]
  if not proto then
    if default == nil then faults.invalid("the attribute '%s' is missing", name) end
    return default
  end
  local value = proto[field] or proto.type and ZEROS[field]
  if not value or proto.type and proto.type ~= TYPES[field] then
    faults.invalid(
      "the attribute '%s' must be %s",
      name,
      WANTED[field] or ("of the type " .. field)
    )
  end
  return value
end

function Node:int(name, default) return self:attribute(name, "i", default) end
function Node:float(name, default) return self:attribute(name, "f", default) end
function Node:flag(name, default) return self:int(name, default or 0) ~= 0 end

---@param default? string
---@return string
function Node:dtype(name, default)
  return types.dtype(self:int(name, default and types.CODES[default]))
end

---A string among the given ones, of which the first is the default.
---@param ... string
---@return string
function Node:choice(name, ...)
  local chosen = self:attribute(name, "s", (...))
  for _, known in ipairs { ... } do
    if chosen == known then return chosen end
  end
  return faults.invalid("%s must be one of %s, not '%s'", name, table.concat({ ... }, ", "), chosen)
end

---The attribute `axis`, counted from 1.
---@param rank integer
---@param default? integer
---@return integer
function Node:axis(rank, default) return sizes.axis(self:int("axis", default), rank) end

---A list of integers of a fixed length.
---@param default? integer for each entry
---@return integer[]
function Node:ints(name, count, default)
  local list = self:attribute(name, "ints", default and sizes.times(count, default))
  if #list ~= count then faults.invalid("%s must have %d entries, not %d", name, count, #list) end
  return list
end

---The elements of an input, or nil. Earlier opsets have many such lists as attributes.
---@param i integer
---@param name? string of that attribute
---@return any[]?
function Node:list(i, name)
  if name and self.attributes[name] then return self:attribute(name, "ints") end
  return self.inputs[i] and values.items(self.inputs[i])
end

---Like `list`, for one that is required.
---@return any[]
function Node:sizes(i, name) return self:list(i, name) or self:value(i) end

---The one element of an input.
---@param default? any without one the input is required
---@return any
function Node:scalar(i, default)
  if default ~= nil and not self.inputs[i] then return default end
  local items = self:sizes(i)
  if #items ~= 1 then faults.invalid("input %d must have one element, not %d", i, #items) end
  return items[1]
end

---@param i integer
---@param least integer
---@param most? integer
---@return tycho.Tensor
function Node:ranked(i, least, most)
  local x = self:tensor(i)
  if x.ndim < least or x.ndim > (most or x.ndim) then
    local wanted = most and (most == least and least or least .. " to " .. most)
    faults.invalid(
      "input %d must have %s axes, not %d",
      i,
      wanted or ("at least " .. least),
      x.ndim
    )
  end
  return x
end

return Node
