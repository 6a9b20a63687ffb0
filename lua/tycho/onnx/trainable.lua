-- Which of a model's initializers are weights. ONNX does not say, so it goes by how they are used.
local check = require "tycho.check"

-- Inputs from this position on are statistics, bounds or factors of size.
local SETTINGS_FROM = {
  BatchNormalization = 4,
  Clip = 2,
  DequantizeLinear = 2,
  Dropout = 2,
  OneHot = 2,
  Pad = 2,
  Pow = 2,
  QuantizeLinear = 2,
  Range = 1,
  Resize = 2,
  Upsample = 2,
}

---@param nodes table[]
---@param settings table<string, boolean> gets their names
local function find_settings(nodes, settings)
  for i = #nodes, 1, -1 do -- backwards, since exporters share equal values through Identity
    local node = nodes[i]
    local from = node.op_type == "Identity" and settings[node.output[1]] and 1
      or SETTINGS_FROM[node.op_type]
    for position = from or 1, from and #node.input or 0 do
      settings[node.input[position]] = true
    end
    for _, attribute in ipairs(node.attribute) do
      if attribute.g then find_settings(attribute.g.node, settings) end
    end
  end
end

---@param graph table a GraphProto
---@return table<string, tycho.Tensor> weights by name
return function(graph)
  local settings, weights = {}, {}
  find_settings(graph.node, settings)
  for _, proto in ipairs(graph.initializer) do
    local x, name = proto.tensor, proto.name or ""
    if x and check.FLOATS[x.dtype] and x.ndim > 0 and name ~= "" and not settings[name] then
      weights[name] = x
    end
  end
  return weights
end
