-- From a model's messages to a program: walks the graphs, and applies the rule of each node.
local Node = require "tycho.onnx.node"
local assertions = require "tycho.onnx.assertions"
local constants = require "tycho.onnx.constants"
local core = require "tycho.core"
local faults = require "tycho.onnx.faults"
local folding = require "tycho.onnx.folding"
local origins = require "tycho.onnx.origins"
local rules = require "tycho.onnx.rules"
local sizes = require "tycho.onnx.sizes"
local survey = require "tycho.onnx.survey"
local trainable = require "tycho.onnx.trainable"
local ty = require "tycho"
local types = require "tycho.onnx.types"
local values = require "tycho.onnx.values"

---@class tycho.onnx.Scope
---@field state table what the whole import shares
---@field names table<string, any> those of outer graphs show through
---@field opset integer?
---@field origin table of the node that holds this graph
---@field arguments table<string, table>? the attributes of the function's call
---@field ranks table<string, integer>? those that the graph declares
---@field is_main boolean?

-- Ops whose rules compute nothing, or reach beyond their inputs.
local NEVER_FOLDED =
  { Constant = true, Identity = true, Shape = true, If = true, Loop = true, Scan = true }

local function look_up(scope, name)
  local value = scope.names[name or ""]
  if value == nil then faults.invalid("nothing before it defines '%s'", name) end
  if type(value) ~= "function" then return value end
  return faults.within(("initializer '%s'"):format(name), value)
end

-- One that is never used may have any element type.
local function add_initializers(scope, graph)
  local budget = scope.state.budget
  for _, proto in ipairs(graph.initializer) do
    scope.names[proto.name or ""] = proto.tensor or function() return types.tensor(proto) end
    if proto.tensor and scope.is_main then
      budget.elements = budget.elements + 4 * proto.tensor:numel()
    end
  end
  for _, proto in ipairs(graph.sparse_initializer) do
    scope.names[proto.values and proto.values.name or ""] = types.densify(proto)
  end
end

local function attributes_of(scope, proto, defaults)
  local attributes = {}
  for name, default in pairs(defaults or {}) do
    attributes[name] = default
  end
  for _, attribute in ipairs(proto.attribute) do
    local name, reference = attribute.name or "", attribute.ref_attr_name or ""
    if reference ~= "" then attribute = (scope.arguments or {})[reference] end
    attributes[name] = attribute or attributes[name]
  end
  return attributes
end

local import_nodes

local function move_to(state, node, origin)
  state.node, state.origin = node, origin
  core.onnx_origin(origin)
end

---The number of axes of each value whose type the graph declares.
---@return table<string, integer>
local function declared_ranks(graph)
  local ranks = {}
  for _, list in ipairs { graph.value_info, graph.output } do
    for _, info in ipairs(list) do
      local shape = info.type and info.type.tensor_type and info.type.tensor_type.shape
      if shape then ranks[info.name or ""] = #shape.dim end
    end
  end
  return ranks
end

---@return any[]
local function import_subgraph(outer, origin, graph, arguments)
  if #graph.input ~= #arguments then
    faults.invalid("its graph has %d inputs, and is given %d", #graph.input, #arguments)
  end
  local names = setmetatable({}, { __index = outer.names })
  local scope = { state = outer.state, names = names, opset = outer.opset, origin = origin }
  scope.arguments, scope.ranks = outer.arguments, declared_ranks(graph)
  add_initializers(scope, graph)
  for i, input in ipairs(graph.input) do
    names[input.name or ""] = arguments[i]
  end
  import_nodes(scope, graph.node)
  return sizes.times(#graph.output, function(i) return look_up(scope, graph.output[i].name) end)
end

local function call_function(outer, origin, callee, n)
  local scope = { state = outer.state, names = {}, opset = callee.opset, origin = origin }
  scope.arguments = n.attributes
  for i, name in ipairs(callee.input) do
    scope.names[name] = n.inputs[i] or false
  end
  import_nodes(scope, callee.node)
  return sizes.times(#callee.output, function(i) return look_up(scope, callee.output[i]) end)
end

---@param n tycho.onnx.Node
local function apply_rule(n, budget)
  for _, input in pairs(folding[n.op] and n.inputs or {}) do
    if values.is_list(input) then
      local folded = folding[n.op](n)
      return folded and { folded } or { rules[n.op](n) }
    end
  end
  return not NEVER_FOLDED[n.op] and constants.fold(rules[n.op], n, budget) or { rules[n.op](n) }
end

-- Values of the main graph go by their names, so that they can be fetched.
local function define(scope, name, value)
  if rawget(scope.names, name) then faults.invalid("'%s' is defined twice", name) end
  scope.names[name] = value
  if not scope.is_main or core.role(value) ~= "tensor" then return end
  local id, earlier = core.onnx_identify(value)
  if id and not earlier and value.kind == "dense" then value:named(name) end
end

---An error in a graph that a run may never enter, to be raised if it does.
---@class tycho.onnx.Failure
---@field raise fun() raises it now
---@field defer fun() records an op that raises it

local DEFERRED = { InvalidArgument = true, OutOfRange = true, Unimplemented = true }

---@return any result, tycho.onnx.Failure? failure
local function attempt(state, f, ...)
  local node, origin = state.node, state.origin
  local ok, err = pcall(f, ...)
  if ok then return err end
  if type(err) ~= "table" or not DEFERRED[err.kind] then error(err, 0) end
  local culprit, location, failure = state.node, state.origin, {}
  move_to(state, node, origin)
  function failure.raise()
    move_to(state, culprit, location)
    error(err, 0)
  end
  function failure.defer()
    core.onnx_origin(location)
    local op, rest = err.message:match "^([%l_%d]+): (.*)$"
    core.onnx_fault(ty.tensor(false), rest or err.message, err.kind, op or "")
    core.onnx_origin(origin)
  end
  return nil, failure
end

local function import_node(scope, proto, origin)
  if proto.objection then faults.unimplemented("unsupported op: %s", proto.objection) end
  local n = setmetatable({ op = proto.op_type, opset = scope.opset, inputs = {} }, Node)
  n.count, n.outputs = #proto.input, proto.output
  n.attributes = attributes_of(scope, proto, proto.callee and proto.callee.defaults)
  for i, name in ipairs(proto.input) do
    local weight = proto.weights and proto.weights[i]
    n.inputs[i] = weight and weight() or name ~= "" and look_up(scope, name) or nil
  end
  if proto.assertion then
    return core.onnx_fault(
      n:tensor(2):eq(0),
      proto.assertion.message,
      proto.assertion.kind,
      "check"
    )
  end
  function n.run(graph, arguments) return import_subgraph(scope, origin, graph, arguments) end
  function n.attempt(f, ...) return attempt(scope.state, f, ...) end
  function n.declared_rank(i) return scope.ranks and scope.ranks[proto.output[i]] end
  local results = proto.callee and call_function(scope, origin, proto.callee, n)
    or apply_rule(n, scope.state.budget)
  for i, name in ipairs(proto.output) do
    if name ~= "" then
      define(scope, name, results[i] or faults.invalid("this op has no output %d", i))
    end
  end
end

-- `state.node` is left at the innermost node that failed.
function import_nodes(scope, nodes)
  local state = scope.state
  local outer, callers = state.node, scope.is_main and {} or scope.origin
  for _, proto in ipairs(nodes) do
    state.visits = state.visits + 1
    if state.is_own then assertions.read(proto) end
    local origin = origins.of_node(state.path, proto, callers, state.is_own)
    move_to(state, proto, origin)
    if state.visits > survey.MOST_NODES then survey.refuse_size() end
    import_node(scope, proto, origin)
  end
  move_to(state, outer, scope.origin)
end

-- Only a plain name ties sizes together: exporters write "?" and formulas for any size.
local function declared_size(dim)
  if dim.dim_value and dim.dim_value >= 0 then return dim.dim_value end
  return dim.dim_param and dim.dim_param:match "^[A-Za-z_][A-Za-z0-9_]*$" or -1
end

local function declare(input)
  if not (input.name and input.type) then faults.invalid "it has no name or no type" end
  local declared = input.type.tensor_type
  if not declared then faults.unimplemented "it is not a dense tensor" end
  if not declared.shape then faults.unimplemented "its number of axes is not declared" end
  local dims = declared.shape.dim
  sizes.check_rank(#dims)
  local shape = sizes.times(#dims, function(axis) return declared_size(dims[axis]) end)
  return ty.data(input.name, shape, types.dtype(declared.elem_type))
end

local function deliver(scope, name)
  local value = look_up(scope, name)
  if values.is_sequence(value) then return values.array(value) end
  value = values.tensor(value)
  if core.role(value) == "param" or select(2, core.onnx_identify(value)) == name then
    return value
  end
  return core.fresh(value):named(name)
end

local function import_main(state, graph, opset)
  local scope = { state = state, names = {}, opset = opset, is_main = true }
  scope.origin = origins.of_part(state.path, state.is_own and "program" or "graph", 1, graph.name)
  scope.ranks = declared_ranks(graph)
  core.onnx_origin(scope.origin)
  add_initializers(scope, graph)
  for i, input in ipairs(graph.input) do
    core.onnx_origin(origins.of_part(state.path, "input", i, input.name))
    local name = input.name or ""
    scope.names[name] = scope.names[name]
      or faults.within(("input '%s'"):format(name), declare, input)
  end
  import_nodes(scope, graph.node)
  local outputs = {}
  for _, output in ipairs(graph.output) do
    local name = output.name or ""
    outputs[name] = outputs[name]
      or faults.within(("output '%s'"):format(name), deliver, scope, name)
  end
  return outputs
end

---@param model table a ModelProto
---@param path string
---@param to_train? boolean|string[] whether weights become parameters, or which
---@return userdata program
return function(model, path, to_train)
  local opset = survey.check(model)
  local state = { path = path, is_own = model.producer_name == "tycho", visits = 0 }
  state.budget = { elements = 1 << 24 }
  if to_train then trainable(model, to_train ~= true and to_train or nil) end
  local ok, result = pcall(ty.program, function() return import_main(state, model.graph, opset) end)
  if ok then return result end
  if not state.node then error(result, 0) end
  return faults.raise_at(("%s (%s)"):format(survey.label(state.node), state.node.op_type), result)
end
