-- Makes parameters of a model's weights, as they were before it was exported. Exporters store equal
-- initializers once, and store the transpose of a tied weight apart from it. So each use of an
-- initializer is looked at by itself, and gets a parameter or stays a constant.
local check = require "tycho.check"
local core = require "tycho.core"
local provenance = require "tycho.onnx.provenance"
local roles = require "tycho.onnx.roles"
local ty = require "tycho"

local PRODUCTS = { Conv = true, ConvTranspose = true, Gemm = true, MatMul = true }

---@class tycho.onnx.Usage
---@field sources table<string, tycho.onnx.Source> by their names and those of their Identities
---@field producers table<string, table> the node that gives each value
---@field modules table<string, boolean>
---@field uses tycho.onnx.Use[] in the order of the nodes

---The module of a node that is named as in `/encoder/norm/Add`, or for its second call
---`/encoder/norm_1/Add`.
---@param seen table<string, boolean> the modules so far
---@return string?
local function module_of(node, seen)
  local name = node.name or ""
  local path = name:sub(1, 1) == "/" and name:match "^(.*)/"
  if not path then return end
  local called_again = path:match "^(.*)_%d$" or path:match "^(.*)_%d%d$"
  path = seen[called_again] and called_again or path
  seen[path] = true
  return path
end

---@param usage tycho.onnx.Usage
local function add_uses(usage, node)
  node.uses, node.module = {}, module_of(node, usage.modules)
  for position, name in ipairs(node.input) do
    local source = usage.sources[name]
    if source then
      local use = { node = node, position = position, name = name, source = source }
      local other = node.op_type == "Add" and usage.producers[node.input[3 - position]]
      if other and PRODUCTS[other.op_type] then
        use.product, other.bias = other, use
      end
      for _, list in ipairs { usage.uses, source.uses, node.uses } do
        list[#list + 1] = use
      end
    end
  end
end

---@param usage tycho.onnx.Usage
local function find_uses(usage, nodes)
  for _, node in ipairs(nodes) do
    local first = node.input[1]
    if node.op_type == "Identity" and usage.sources[first] then
      usage.sources[node.output[1] or ""] = usage.sources[first]
    else
      add_uses(usage, node)
    end
    local scores = node.op_type == "Softmax" and usage.producers[first]
    for _, use in ipairs(scores and scores.uses or {}) do
      use.feeds_softmax = true
    end
    for _, name in ipairs(node.output) do
      usage.producers[name] = node
    end
    for _, attribute in ipairs(node.attribute) do
      if attribute.g then find_uses(usage, attribute.g.node) end
    end
  end
end

---@return tycho.onnx.Usage
local function usage_of(graph)
  local usage = { sources = {}, producers = {}, modules = {}, uses = {} }
  for _, proto in ipairs(graph.initializer) do
    local x, name = proto.tensor, proto.name or ""
    if x and check.FLOATS[x.dtype] and x:numel() > 0 and name ~= "" then
      local is_uniform = x:min() == x:max()
      usage.sources[name] = { name = name, tensor = x, is_uniform = is_uniform, uses = {} }
    end
  end
  find_uses(usage, graph.node)
  return usage
end

---Of the parameters that a layer was given, such as its weight and its bias, the one for this use.
---@param use tycho.onnx.Use
---@param given string[]
local function choose(use, given)
  local is_bias = use.node.op_type == "Add" or use.position > 2
  return given[is_bias and math.min(2, #given) or 1]
end

---The weight that a bias goes with.
---@param use tycho.onnx.Use
---@return string?
local function partner_of(use)
  for _, other in ipairs((use.product or use.node).uses or {}) do
    if not other.source.is_uniform then return other.name end
  end
end

---Uses of one initializer share a parameter if this is the same for them.
---@param use tycho.onnx.Use
---@param notes tycho.onnx.Provenance
---@return any identity, string? name that the parameter had
local function identify(use, notes)
  local source, given = use.source, notes.parameters_of(use.node)
  if notes.is_exact then return source end
  if #given > 0 then
    local target = choose(use, given)
    return target, #source.uses > 1 and notes.kinds[source.name] == "parameter" and target or nil
  end
  local module, bias = use.node.module, use.node.bias
  if not notes.marks_merges then
    if not source.is_uniform then return source end
    return partner_of(use) or module and module ~= "" and module .. use.position or use, use.name
  end
  if not provenance.is_folded(use.name) then return use.name, use.name end
  -- A weight is folded anew for each use, tied or not. A copy of a layer has a copy of its bias.
  if bias then return bias.name ~= bias.source.name and bias.name or source, use.name end
  return module or use.name, use.name
end

---Gives each use that is a weight its `weight`, which has a name and the source.
---@return table[] weights
local function find_weights(usage, notes, is_weight)
  local weights, taken, known = {}, {}, {}
  for _, use in ipairs(usage.uses) do
    if is_weight(use, notes) then
      local source, identity, name = use.source, identify(use, notes)
      known[source] = known[source] or { count = 0, weights = {} }
      local copies = known[source]
      if not copies.weights[identity] then
        name = name or source.name
        while taken[name] or (usage.sources[name] or source) ~= source do
          copies.count = copies.count + 1
          name = ("%s_%d"):format(source.name, copies.count + 1)
        end
        taken[name], weights[#weights + 1] = true, { name = name, source = source, first = use }
        copies.weights[identity] = weights[#weights]
      end
      use.weight = copies.weights[identity]
    end
  end
  return weights
end

---@param x tycho.Tensor a matrix
local function fingerprint(x) return x.dtype .. x[1]:tobytes() .. x[-1]:tobytes() .. #x end

---Gives a weight that is the transpose of another, and that a MatMul reads, that other as `turns`.
local function find_transposes(weights)
  local matrices, by_fingerprint = {}, {}
  for _, weight in ipairs(weights) do
    local x = weight.source.tensor
    if x.ndim == 2 and not weight.source.is_uniform then
      local key = fingerprint(x)
      matrices[#matrices + 1] = weight
      by_fingerprint[key] = by_fingerprint[key] == nil and weight -- false if there are several
    end
  end
  for i = #matrices, 1, -1 do
    local weight = matrices[i]
    local turned = weight.first.node.op_type == "MatMul" and weight.source.tensor:transpose()
    local other = turned and by_fingerprint[fingerprint(turned)]
    if other and other ~= weight and not other.turns and other.source.tensor == turned then
      weight.turns = other
    end
  end
end

---@param names string[]
local function among(names, usage)
  local is_listed = {}
  for _, name in ipairs(names) do
    check.that(type(name) == "string", "each entry of trainable", "a name", name)
    if not usage.sources[name] then
      local message = ("it has no float initializer '%s'"):format(name)
      core.fail("NotFound", message, check.nearest(name, usage.sources))
    end
    is_listed[name] = true
  end
  return function(use) return is_listed[use.name] end
end

---Gives each node that reads a weight a table `weights`, with a function for each such position
---that gives the value.
---@param model table a ModelProto
---@param names? string[] of the initializers to train, if they are not to be found
return function(model, names)
  local _ <close> = core.suspend()
  local usage, notes = usage_of(model.graph), provenance.of(model)
  local weights = find_weights(usage, notes, names and among(names, usage) or roles.is_weight)
  if not notes.is_exact then find_transposes(weights) end
  for _, use in ipairs(usage.uses) do
    local weight = use.weight and (use.weight.turns or use.weight)
    if weight and not weight.param then
      weight.param = ty.param(weight.source.tensor)
      core.rename(weight.param, weight.name)
    end
    if weight then
      use.node.weights = use.node.weights or {}
      use.node.weights[use.position] = function()
        return use.weight.turns and weight.param:transpose() or weight.param
      end
    end
  end
end
