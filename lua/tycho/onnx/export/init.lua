-- From a program to a model's messages: walks the ops that the results need, and applies the
-- writer of each.
local Graph = require "tycho.onnx.export.graph"
local core = require "tycho.core"
local dropout = require "tycho.onnx.export.dropout"
local faults = require "tycho.onnx.faults"
local provenance = require "tycho.onnx.provenance"
local tree = require "tycho.tree"

local OPSET, IR_VERSION = 18, 8

---A writer takes the graph, the op and the names of its operands, and gives those of its results.
---@alias tycho.onnx.Writers table<string, fun(g: tycho.onnx.Graph, op: any, ...: any): ...>

---@type tycho.onnx.Writers
local writers = {}
for name, writer in pairs(require("tycho.onnx.shared").writers) do
  writers[name] = writer
end
for _, family in ipairs { "elementwise", "reduce", "arrange", "network", "windows", "control" } do
  for name, writer in pairs(require("tycho.onnx.export." .. family)) do
    writers[name] = writer
  end
end

local id_of = core.onnx_identify

local function body_of(prog)
  local all, is_inner, body = prog:ops(), {}, {}
  for _, op in ipairs(all) do
    local writes = op.name == "assign" or op.name == "store"
    if writes and not core.onnx_is_random_state(op.attrs.variable) then
      local message = "the program assigns a variable at %s, and ONNX has no variables"
      core.fail(
        "Unimplemented",
        message:format(faults.location_of(op)),
        "build it for inference, after m:eval()"
      )
    end
    for _, block in ipairs(op.blocks) do
      for _, inner in ipairs(block) do
        is_inner[inner.id] = true
      end
    end
    body[#body + 1] = not is_inner[op.id] and op or nil
  end
  return body
end

---@return string? what of this op ONNX cannot say
local function objection(op)
  if not writers[op.name] and op.name ~= "yield" then return op.name end
  for _, x in ipairs(op.results) do
    if x.kind ~= "dense" and x.kind ~= "array" and op.name ~= "tuple" then
      return ("%s of %s values"):format(op.name, x.kind)
    end
  end
end

local function has_check(op)
  for _, block in ipairs(op.blocks) do
    for _, inner in ipairs(block) do
      if has_check(inner) then return true end
    end
  end
  return op.name == "check" or op.name == "fault"
end

---Notes which ops the block's results and checks need, and which of those cannot be written.
local function mark(block, found)
  for i = #block, 1, -1 do
    local op = block[i]
    local is_needed = op.name == "yield" or op.name == "input" or has_check(op)
    for _, result in ipairs(op.results) do
      is_needed = is_needed or found.values[id_of(result)]
    end
    if is_needed then
      found.ops[op.id] = true
      found.unsupported[objection(op) or false] = faults.location_of(op)
      local passed = found.bypassed[op.id]
      for _, input in ipairs(passed and { op.inputs[passed] } or op.inputs) do
        found.values[id_of(input)] = true
      end
      for _, inner in ipairs(op.blocks) do
        mark(inner, found)
      end
    end
  end
end

local function needed_ops(body, bypassed)
  local found = { ops = {}, values = {}, unsupported = {}, bypassed = bypassed }
  mark(body, found)
  local reasons = tree.keys(found.unsupported)
  for i, reason in ipairs(reasons) do
    reasons[i] = ("%s (%s)"):format(reason, found.unsupported[reason])
  end
  if #reasons > 0 then
    faults.unimplemented("ONNX cannot express: %s", table.concat(reasons, ", "))
  end
  return found.ops
end

---@param block table[]
---@return boolean
local function has_channels_last(block)
  for _, op in ipairs(block) do
    if op.name:find "_last$" then return true end
    for _, inner in ipairs(op.blocks) do
      if has_channels_last(inner) then return true end
    end
  end
  return false
end

-- The last node takes the name if it made the value, and has not been named for another.
local function rename(g, value, name, first_new)
  local last = #g.nodes >= first_new and g.nodes[#g.nodes]
  if not (last and #last.output == 1 and last.output[1] == value) then
    g:add("Identity", { value })
  end
  g.nodes[#g.nodes].output[1] = name
  return name
end

local function export_op(g, op, operands)
  local model, first_new = g.model, #g.nodes + 1
  local results = { (model.writers[op.name] or writers[op.name])(g, op, table.unpack(operands)) }
  for i, result in ipairs(op.results) do
    local id, name = id_of(result)
    local value, wanted = results[i], g.is_main and model.wanted[id] or nil
    local keeps_name = g.is_main and name and result.kind == "dense" and #operands > 0
    if not wanted and keeps_name then wanted = g:claim(name) end
    model.names[id] = wanted and wanted ~= value and rename(g, value, wanted, first_new) or value
  end
end

---@return any[] results
local function export_ops(g, block)
  local model, outer = g.model, g.op
  for _, op in ipairs(block) do
    local passed = model.bypassed[op.id]
    if passed then
      model.names[id_of(op.results[1])] = model.names[id_of(op.inputs[passed])]
    elseif model.needed[op.id] then
      local operands = {}
      for i, input in ipairs(op.inputs) do
        operands[i] = model.names[id_of(input)]
          or faults.unimplemented("%s uses a result that ONNX lacks", op.name)
      end
      g.op = op.name == "yield" and (outer or op) or op
      if op.name == "yield" then return operands end
      export_op(g, op, operands)
    end
  end
  return {}
end

local function export_block(g, op, index, arguments)
  for i, argument in ipairs(core.onnx_arguments(g.program, op.id, index)) do
    g.model.names[id_of(argument)] = arguments[i]
  end
  return export_ops(g, op.blocks[index])
end

-- A result goes by its key in a table that the program returns, by its own name, or by its place.
local function output_names(structure, results)
  local names = {}
  local returned = structure and structure.tree or {}
  tree.map(
    "save",
    structure and structure.count == 1 and returned[1] or returned,
    function(i, path) names[i] = path:find "[^%d.]" and path or nil end
  )
  for i, result in ipairs(results) do
    names[i] = names[i] or select(2, id_of(result)) or #results == 1 and "output" or "output_" .. i
  end
  return names
end

-- ONNX Runtime warns of each other one, such as a constant that a writer took as a number.
local function initializers_in_use(model, outputs)
  local kept = {}
  for _, output in ipairs(outputs) do
    model.is_read[output.name] = true
  end
  for _, proto in ipairs(model.initializers) do
    kept[#kept + 1] = model.is_read[proto.name] and proto or nil
  end
  return kept
end

---@class tycho.onnx.Settings
---@field dropout boolean? whether dropout stays
---@field writers tycho.onnx.Writers? which take the place of the usual ones
---@field forbid fun(g: tycho.onnx.Graph, is_bad: string)? which takes the place of an assertion
---@field are_shapes_checked boolean? whether something else checks shapes and ranges before a run

---@param prog userdata
---@param settings tycho.onnx.Settings
---@return table model a ModelProto
return function(prog, settings)
  local _ <close> = core.suspend()
  local structure = core.onnx_structure(prog)
  -- Compiling again restores the plain ops.
  if has_channels_last(body_of(prog)) then prog = core.optimize(prog, {}, {}) end
  prog = core.widen(prog)
  local body, inputs, outputs = body_of(prog), {}, {}
  local model = { taken = {}, count = 0, initializers = {}, constants = {}, numbers = {} }
  model.bypassed, model.parameters = settings.dropout and {} or dropout.bypasses(prog), {}
  model.needed, model.names, model.wanted = needed_ops(body, model.bypassed), {}, {}
  model.writers = settings.writers or not settings.dropout and { rand = dropout.rand } or {}
  model.forbid, model.is_read = settings.forbid, {}
  model.are_shapes_checked = settings.are_shapes_checked
  local g = setmetatable({ model = model, nodes = {}, program = prog, is_main = true }, Graph)
  g.export = export_block
  for _, op in ipairs(body) do
    local x = op.name == "input" and op.results[1]
    if x then inputs[#inputs + 1] = Graph.describe(g:claim(select(2, id_of(x))), x) end
    if x then model.wanted[id_of(x)] = inputs[#inputs].name end
  end
  local results = body[#body].inputs
  if #results == 0 then faults.invalid "the program returns no tensor" end
  for i, name in ipairs(output_names(structure, results)) do
    local id = id_of(results[i])
    outputs[i] = Graph.describe(model.wanted[id] == name and name or g:claim(name), results[i])
    model.wanted[id] = model.wanted[id] or outputs[i].name
  end
  for i, value in ipairs(export_ops(g, body)) do
    if value ~= outputs[i].name then rename(g, value, outputs[i].name, math.huge) end
  end
  local listed = { key = provenance.OWN_PARAMETERS, value = table.concat(model.parameters, "\n") }
  return {
    metadata_props = #model.parameters > 0 and { listed } or nil,
    ir_version = IR_VERSION,
    opset_import = { { domain = "", version = OPSET } },
    producer_name = "tycho",
    producer_version = core.info().version,
    graph = {
      name = "program",
      node = g.nodes,
      initializer = initializers_in_use(model, outputs),
      input = inputs,
      output = outputs,
    },
  }
end
