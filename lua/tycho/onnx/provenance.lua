-- What a model's exporter noted about where its initializers came from. Tycho lists its parameters.
-- PyTorch's `torch.export` lists its own, and says which of them each node was given and each
-- folded constant was made of.
local core = require "tycho.core"

---@class tycho.onnx.Provenance
---@field kinds table<string, "parameter"|"buffer"|"derived"> of initializers
---@field is_complete boolean? those that have no kind are constants
---@field parameters_of fun(node: table): string[] those that the node was given before any merging
---@field is_exact boolean? nothing was merged or folded
---@field marks_merges boolean? an Identity stands for each initializer that was merged into another

local provenance = { OWN_PARAMETERS = "tycho.parameters" }

-- The numbers of the fields `metadata_props`, which Debian's schema is too old to name.
local OF_GRAPH, OF_NODE, OF_VALUE = 16, 9, 4

---@return string? value of the entry with this key
local function note(message, field, key)
  for _, entry in ipairs(message.metadata_props or message[field] or {}) do
    if type(entry) == "string" then entry = core.onnx_decode("StringStringEntryProto", entry) end
    if entry.key == key then return entry.value end
  end
end

local function none() return {} end

---@param signature string with lines such as `p_head_bias: PARAMETER target='head.bias'`
---@return tycho.onnx.Provenance
local function from_signature(graph, signature)
  local targets, kinds, is_complete = {}, {}, false
  for line in signature:gmatch "[^\n]+" do
    local argument, kind, target = line:match "^([%w_]+): ([%u_]+) target='([^']*)'"
    if kind == "PARAMETER" then targets[argument] = target end
    if kind then kinds[target] = kind == "PARAMETER" and "parameter" or "buffer" end
  end
  for _, info in ipairs(graph.value_info) do
    local sources = note(info, OF_VALUE, "pkg.onnxscript.optimizer.folded_from")
    is_complete = is_complete or sources ~= nil -- older releases do not say
    for source in (sources or ""):gmatch "'([^']*)'" do
      if kinds[source] == "parameter" and info.name then
        kinds[info.name] = kinds[info.name] or "derived"
      end
    end
  end
  local function parameters_of(node)
    local list = {}
    for argument in (note(node, OF_NODE, "pkg.torch.onnx.fx_node") or ""):gmatch "%%([%w_]+)" do
      list[#list + 1] = targets[argument]
    end
    return list
  end
  return { kinds = kinds, is_complete = is_complete, parameters_of = parameters_of }
end

local function has_alias(graph)
  local is_initializer = {}
  for _, proto in ipairs(graph.initializer) do
    is_initializer[proto.name or ""] = true
  end
  for _, node in ipairs(graph.node) do
    if node.op_type == "Identity" and is_initializer[node.input[1]] then return true end
  end
  return false
end

---Whether PyTorch's older exporter made up this name, for what it computed from initializers.
---@param name string
---@return boolean
function provenance.is_folded(name) return name:sub(1, 6) == "onnx::" end

---@param model table a ModelProto
---@return tycho.onnx.Provenance
function provenance.of(model)
  local graph, found = model.graph, { kinds = {}, parameters_of = none }
  local signature = note(graph, OF_GRAPH, "pkg.torch.export.ExportedProgram.graph_signature")
  if signature then return from_signature(graph, signature) end
  local own = note(model, nil, provenance.OWN_PARAMETERS)
  for name in (own or ""):gmatch "[^\n]+" do
    found.kinds[name] = "parameter"
  end
  found.is_complete, found.is_exact = own ~= nil, model.producer_name == "tycho"
  -- Tools that simplify a model remove those nodes, and declare the types of its values.
  found.marks_merges = model.producer_name == "pytorch"
    and (#graph.value_info == 0 or has_alias(graph))
  return found
end

return provenance
