-- A look over a whole model before anything is built: it numbers the nodes, bounds what functions
-- expand to, and reports every op that has no rule, if each run would come to one.
local core = require "tycho.core"
local faults = require "tycho.onnx.faults"
local rules = require "tycho.onnx.rules"
local tree = require "tycho.tree"

local survey = { MOST_NODES = 1000000 }

local DEEPEST, NEWEST_OPSET = 64, 22
-- Before this opset, attributes asked for broadcasts and modes that no rule knows.
local OLDEST_OPSET = 7
-- Fields that Debian's schema is too old to name.
local NODE_OVERLOAD, FUNCTION_DEFAULTS, FUNCTION_OVERLOAD = 8, 11, 13

local function is_default(domain) return domain == nil or domain == "" or domain == "ai.onnx" end

local function full_name(domain, name, overload)
  if type(overload) == "table" then overload = overload[1] end
  name = (is_default(domain) and "" or domain .. ".") .. (name or "")
  return (overload or "") == "" and name or name .. ":" .. overload
end

---@param owner table a model or a function
---@return integer?
local function opset_of(owner)
  for _, import in ipairs(owner.opset_import) do
    if is_default(import.domain) then return import.version end
  end
end

local function defaults_of(callee)
  local defaults = {}
  for _, proto in ipairs(callee.attribute_proto or callee[FUNCTION_DEFAULTS] or {}) do
    if type(proto) == "string" then proto = core.onnx_decode("AttributeProto", proto) end
    defaults[proto.name or ""] = proto
  end
  return defaults
end

local count_nodes

local function count_attributes(state, attributes, opset, depth)
  local count = 0
  for _, attribute in pairs(attributes) do
    if attribute.g then count = count + count_nodes(state, attribute.g.node, opset, depth + 1) end
  end
  return count
end

local function count_call(state, callee, opset, depth)
  if callee.size == false then faults.invalid("the function '%s' calls itself", callee.name) end
  if not callee.size then
    callee.size, callee.opset, callee.defaults =
      false, opset_of(callee) or opset, defaults_of(callee)
    local count, is_blocked = count_nodes(state, callee.node, callee.opset, depth + 1)
    callee.size = count + count_attributes(state, callee.defaults, callee.opset, depth)
    callee.is_blocked = is_blocked
  end
  return callee.size
end

---@return string? reason why the node cannot be imported
local function objection(node, name, opset)
  if not (is_default(node.domain) and rules[node.op_type]) then return name end
  if not opset then faults.invalid "it names no opset of the default domain" end
  if opset < OLDEST_OPSET and #node.attribute > 0 or name == "Scan" and opset < 9 then
    return ("%s of opset %d"):format(name, opset)
  end
end

---Gives each node its `number`, one that calls a function its `callee`, and one that cannot be
---imported its `objection`.
---@return integer count with functions expanded
---@return boolean is_blocked whether there is such a node outside all branches and loops
function count_nodes(state, nodes, opset, depth)
  if depth > DEEPEST then
    core.fail("ResourceExhausted", ("graphs and functions are nested over %d deep"):format(DEEPEST))
  elseif opset and opset > NEWEST_OPSET then
    faults.unimplemented(
      "it has opset %d, and the newest that Tycho knows is %d",
      opset,
      NEWEST_OPSET
    )
  end
  local count, is_blocked = #nodes, false
  for _, node in ipairs(nodes) do
    state.numbered = state.numbered + 1
    if not node.op_type then faults.invalid("node %d has no op", state.numbered) end
    local name = full_name(node.domain, node.op_type, node.overload or node[NODE_OVERLOAD])
    node.number, node.callee = state.numbered, state.functions[name]
    local reason = not node.callee and objection(node, name, opset)
    if reason then state.unsupported[reason] = state.unsupported[reason] or node end
    if node.callee then count = count + count_call(state, node.callee, opset, depth) end
    node.objection = reason
    is_blocked = is_blocked or reason and true or node.callee and node.callee.is_blocked or false
    count = count + count_attributes(state, node.attribute, opset, depth)
    if count > survey.MOST_NODES then survey.refuse_size() end
  end
  return count, is_blocked
end

function survey.refuse_size()
  core.fail("ResourceExhausted", ("it expands to over %d nodes"):format(survey.MOST_NODES))
end

---@param node table
---@return string
function survey.label(node)
  local name = (node.name or "") == "" and "" or (" '%s'"):format(node.name)
  return ("node %d%s"):format(node.number, name)
end

---@param model table
---@return integer? opset
function survey.check(model)
  if not model.graph or #model.opset_import == 0 then
    local part = model.graph and "opsets" or "graph"
    faults.invalid("it is cut off, or not an ONNX model: it has no %s", part)
  end
  local state = { numbered = 0, functions = {}, unsupported = {} }
  for _, callee in ipairs(model.functions or {}) do
    local overload = callee.overload or callee[FUNCTION_OVERLOAD]
    state.functions[full_name(callee.domain, callee.name, overload)] = callee
  end
  local _, is_blocked = count_nodes(state, model.graph.node, opset_of(model), 1)
  local reasons = tree.keys(state.unsupported)
  for i, reason in ipairs(reasons) do
    reasons[i] = ("%s (%s)"):format(reason, survey.label(state.unsupported[reason]))
  end
  if is_blocked then faults.unimplemented("unsupported ops: %s", table.concat(reasons, ", ")) end
  return opset_of(model)
end

return survey
