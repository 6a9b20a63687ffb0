-- Writes ONNX's messages byte by byte, so that specs can make wrong ones too.
local files = require "spec.support.files"
local onnx = require "tycho.onnx"

local wire = { FLOAT = 1, INT64 = 7, BOOL = 9 }

function wire.varint(number)
  local low, rest = number & 0x7F, number >> 7
  return rest == 0 and string.char(low) or string.char(low | 0x80) .. wire.varint(rest)
end

---A field of integers or of bytes, once for each entry of a list, and nothing for nil.
function wire.field(number, value)
  if type(value) == "number" then return wire.varint(number << 3) .. wire.varint(value) end
  if type(value) == "string" then
    return wire.varint(number << 3 | 2) .. wire.varint(#value) .. value
  end
  local parts = {}
  for i, entry in ipairs(value or {}) do
    parts[i] = wire.field(number, entry)
  end
  return table.concat(parts)
end
local field = wire.field

---@param data string its fields
function wire.tensor(name, code, dims, data)
  return field(1, dims) .. field(2, code) .. field(8, name) .. data
end

function wire.floats(name, dims, ...)
  return wire.tensor(
    name,
    wire.FLOAT,
    dims,
    field(9, string.pack(("f"):rep(select("#", ...)), ...))
  )
end

function wire.integers(name, dims, list) return wire.tensor(name, wire.INT64, dims, field(7, list)) end

---@param entries string[] keys and values in turn
function wire.external(name, dims, entries)
  local data = field(14, 1)
  for i = 1, #entries, 2 do
    data = data .. field(13, field(1, entries[i]) .. field(2, entries[i + 1]))
  end
  return wire.tensor(name, wire.FLOAT, dims, data)
end

function wire.input(name, sizes, code)
  local dims = {}
  for i, size in ipairs(sizes) do
    dims[i] = field(type(size) == "string" and 2 or 1, size)
  end
  return field(1, name)
    .. field(2, field(1, field(1, code or wire.FLOAT) .. field(2, field(1, dims))))
end

function wire.int(name, value) return field(1, name) .. field(3, value) .. field(20, 2) end

function wire.subgraph(name, graph)
  return field(1, name) .. field(6, wire.graph(graph)) .. field(20, 5)
end

---@param text string such as "y = domain.Op(a, , b)"; the node is named after its first output
---@param ... string attributes
function wire.node(text, ...)
  local outputs, domain, op, inputs = text:match "^(.-) = ([%w.]-)%.?(%w+)%((.*)%)$"
  local function names(list)
    local found = {}
    for name in (list == "" and "" or list .. ","):gmatch " ?([^,]*)," do
      found[#found + 1] = name
    end
    return found
  end
  return field(1, names(inputs))
    .. field(2, names(outputs))
    .. field(3, "make_" .. names(outputs)[1])
    .. field(4, op)
    .. field(5, { ... })
    .. field(7, domain)
end

---An entry of `metadata_props`, which has this number in its message.
function wire.note(number, key, value) return field(number, field(1, key) .. field(2, value)) end

---@param parts table nodes, with `inputs`, `initializers`, `sparse`, `declared` values, `notes`,
---and `outputs`, by default y
function wire.graph(parts)
  local outputs = {}
  for i, name in ipairs(parts.outputs or { "y" }) do
    outputs[i] = field(1, name)
  end
  return field(1, parts)
    .. field(5, parts.initializers)
    .. field(11, parts.inputs)
    .. field(12, outputs)
    .. field(13, parts.declared)
    .. field(15, parts.sparse)
    .. (parts.notes or "")
end

---@param parts table those of the graph, with `opset`, `producer` and `functions`
function wire.model(parts)
  return field(1, 8)
    .. field(2, parts.producer)
    .. field(7, wire.graph(parts))
    .. field(8, field(2, parts.opset or 18))
    .. field(25, parts.functions)
end

---@param model string|table bytes, or parts
---@param load? function
function wire.load(model, load)
  local folder <close> = files.folder()
  local bytes = type(model) == "table" and wire.model(model) or model
  return (load or onnx.load)(folder:write("model.onnx", bytes))
end

return wire
