-- A graph that is being written: nodes, constants and names. A value here is its name.
local assertions = require "tycho.onnx.assertions"
local core = require "tycho.core"
local origins = require "tycho.onnx.origins"
local sizes = require "tycho.onnx.sizes"
local tree = require "tycho.tree"
local ty = require "tycho"
local types = require "tycho.onnx.types"

---@class tycho.onnx.Graph
---@field model table what all graphs share, such as names and initializers
---@field nodes table[]
---@field op any the op that nodes are made for
---@field program userdata
---@field entry string? of an inner graph: a scalar that is no constant and is never negative
---@field export fun(g: tycho.onnx.Graph, op: any, block: integer, arguments: any[]): any[]
local Graph = {}
Graph.__index = Graph

---A graph for a node of this one to hold.
---@param entry? string
---@return tycho.onnx.Graph
function Graph:inner(entry)
  local inner = { model = self.model, nodes = {}, op = self.op, program = self.program }
  inner.export, inner.entry = self.export, entry
  return setmetatable(inner, Graph)
end

---A name that no value has yet: `wanted` itself, if that is free.
---@param wanted? string
---@return string
function Graph:claim(wanted)
  local model, name = self.model, wanted
  while not name or model.taken[name] do
    model.count = model.count + 1
    name = ("%s_%d"):format(wanted or "t", model.count)
  end
  model.taken[name] = true
  return name
end

---@param x tycho.Tensor
---@return table
function Graph.tensor_proto(x)
  return { dims = x.shape, data_type = types.CODES[x.dtype], raw_data = x:tobytes() }
end

---@param x tycho.Tensor
---@param wanted? string
---@return string
function Graph:initializer(x, wanted)
  local proto, model = Graph.tensor_proto(x), self.model
  local is_shared = not wanted and #proto.raw_data <= 64
  local key = is_shared and x.dtype .. table.concat(proto.dims, ",") .. ":" .. proto.raw_data
  if model.constants[key] then return model.constants[key] end
  proto.name = self:claim(wanted)
  model.initializers[#model.initializers + 1] = proto
  if key then
    local is_number = x.ndim == 0 and x.dtype ~= "u64" -- which Lua's integers may not hold
    model.constants[key], model.numbers[proto.name] = proto.name, is_number and x:item() or nil
  end
  return proto.name
end

---@param data number|boolean|table
---@param dtype? string by default i64
---@return string
function Graph:constant(data, dtype) return self:initializer(ty.tensor(data, dtype or "i64")) end

---The number that a scalar constant holds, or nil for any other value.
function Graph:number(name) return self.model.numbers[name] end

local function attribute_proto(name, value)
  if type(value) == "boolean" then return { name = name, type = 2, i = value and 1 or 0 } end
  if math.type(value) == "integer" then return { name = name, type = 2, i = value } end
  if type(value) == "string" then return { name = name, type = 3, s = value } end
  if value.node then return { name = name, type = 5, g = value } end
  return { name = name, type = 7, ints = value }
end

---Adds a node, and gives its outputs. An input that is a number or a table is an i64 constant.
---@param op_type string
---@param inputs any[] attributes go in its named fields
---@param count? integer of outputs
---@return string ...
function Graph:add(op_type, inputs, count)
  local node = { op_type = op_type, input = {}, output = {}, attribute = {} }
  for _, key in ipairs(tree.keys(inputs)) do
    local value = inputs[key]
    if type(key) == "string" then
      node.attribute[#node.attribute + 1] = attribute_proto(key, value)
    else
      node.input[key] = type(value) == "string" and value or self:constant(value)
      self.model.is_read[node.input[key]] = true
    end
  end
  for i = 1, count or 1 do
    node.output[i] = self:claim()
  end
  local op = self.op
  node.name = self:claim(("%s%s_%d"):format(op.layer and op.layer .. "/" or "", op.name, op.id))
  node.doc_string = origins.write(op.callstack)
  self.nodes[#self.nodes + 1] = node
  return table.unpack(node.output)
end

function Graph:cast(x, dtype) return self:add("Cast", { x, to = types.CODES[dtype] }) end

---Makes a run fail if the scalar `is_bad` is true.
---@param kind string of the error
---@param message string
function Graph:forbid(is_bad, kind, message)
  if self.model.forbid then return self.model.forbid(self, is_bad) end
  local index = self:cast(is_bad, "i64")
  -- A runtime computes constants as it loads a model, also in a graph that it never enters.
  if self.entry then
    index = self:add("Mul", { index, self:add("Add", { self:cast(self.entry, "i64"), 1 }) })
  end
  self:add("Gather", { { 0 }, index })
  local node = self.nodes[#self.nodes]
  node.name = assertions.name(node.name, kind, message)
end

---Whether some element of a mask is true, as a scalar.
function Graph:any(mask)
  local count = self:add("ReduceSum", { self:cast(mask, "i64"), keepdims = false })
  return self:add("Greater", { count, 0 })
end

---Not a Not, which ONNX Runtime would merge into a Where by swapping its choices.
function Graph:negate(mask) return self:add("Xor", { mask, self:constant(true, "bool") }) end

---Where, for floats of this dtype. ONNX Runtime's turns a -0 into 0 if that is its first choice.
function Graph:select(dtype, mask, a, b)
  local function may_be_minus_0(x) return not self:number(x) or 1 / self:number(x) == -math.huge end
  if not may_be_minus_0(a) then return self:add("Where", { mask, a, b }) end
  if not may_be_minus_0(b) then return self:add("Where", { self:negate(mask), b, a }) end
  local one = self:constant(1, dtype)
  local first = self:add("Where", { self:negate(mask), one, a })
  return self:add("Mul", { first, self:add("Where", { mask, one, b }) })
end

---The size of an axis, counted from 1, as a scalar.
function Graph:size(x, axis) return self:add("Gather", { self:add("Shape", { x }), axis - 1 }) end

---A vector of numbers and scalars.
---@param items (integer|string)[]
---@return string
function Graph:vector(items)
  local parts, is_known = { axis = 0 }, true
  for i, item in ipairs(items) do
    is_known = is_known and type(item) == "number"
    parts[i] = type(item) == "number" and { item } or self:add("Unsqueeze", { item, { 0 } })
  end
  if is_known then return self:constant(items) end
  return #parts == 1 and parts[1] or self:add("Concat", parts)
end

---The shape that the op has as its attribute.
---@param ... string the operands that are its sizes
---@return string
function Graph:shape(...)
  local shape, operands = core.onnx_shape(self.program, self.op.id), { ... }
  for axis, size in ipairs(shape) do
    shape[axis] = size or table.remove(operands, 1)
  end
  return self:vector(shape)
end

---Indices as ONNX counts them, from those into `x` that count from the op's base. ONNX would count
---a negative one from the end, so that is moved to before the start.
function Graph:to_0(indices, x)
  local attrs = self.op.attrs
  if attrs.base ~= 0 then indices = self:add("Sub", { indices, 1 }) end
  local size = self.op.inputs[1].shape[attrs.axis]
  local before = self:add("Sub", { indices, size >= 0 and size or self:size(x, attrs.axis) })
  return self:add("Where", { self:add("Less", { indices, 0 }), before, indices })
end

---Indices that count from the op's base, from ONNX's.
function Graph:from_0(x) return self.op.attrs.base == 0 and x or self:add("Add", { x, 1 }) end

---A ValueInfoProto for a value of the type of `like`.
---@param name string
---@param like tycho.Tensor|{ kind: string, dtype: string, shape: integer[] }
---@return table
function Graph.describe(name, like)
  local dims = {}
  for axis, size in ipairs(like.shape) do
    local symbol = core.role(like) and select(2, core.onnx_symbol(like, axis)) or nil
    dims[axis] = { dim_value = size >= 0 and size or nil, dim_param = symbol }
  end
  local proto = { tensor_type = { elem_type = types.CODES[like.dtype], shape = { dim = dims } } }
  return {
    name = name,
    type = like.kind == "array" and { sequence_type = { elem_type = proto } } or proto,
  }
end

---The GraphProto of an inner graph. Its outputs must be made by its own nodes, each by another.
---@param inputs table[] from `describe`
---@param results string[]
---@param likes tycho.Tensor[] for the types of the results
---@return table
function Graph:finish(inputs, results, likes)
  local outputs = {}
  for i, result in ipairs(results) do
    outputs[i] = Graph.describe(self:add("Identity", { result }), likes[i])
  end
  return { name = self:claim "graph", node = self.nodes, input = inputs, output = outputs }
end

---Adds a Loop. `iterate` takes its graph, the iteration number and the carried values, and gives
---the condition and the next values.
function Graph:loop(most, condition, initial, likes, iterate)
  local inner, truth = self:inner(), ty.tensor(true)
  local carried = sizes.times(#initial, function() return self:claim() end)
  local inputs = { Graph.describe(self:claim(), ty.tensor(0)), Graph.describe(self:claim(), truth) }
  inner.entry = inputs[1].name
  for i, name in ipairs(carried) do
    inputs[2 + i] = Graph.describe(name, likes[i])
  end
  local body =
    inner:finish(inputs, iterate(inner, inputs[1].name, carried), sizes.join(truth, likes))
  return self:add("Loop", { most, condition, body = body, table.unpack(initial) }, #initial)
end

return Graph
