-- The origin of the ops of a node. Its frame has the model as its file, the node's number as its
-- line, and the node as its source text; in a model that Tycho wrote, it is the script's again.
local core = require "tycho.core"

local origins = {}

---@param text string such as "train.lua:14: in method 'forward'"
---@return table
local function parse_frame(text)
  local place, rest = text:match "^(.-): in (.*)$"
  place = place or text
  local file, line = place:match "^(.*):([1-9]%d*)$"
  local role, name = (rest and rest:sub(-1) == "'" and rest or ""):match "^(.-) '(.*)'$"
  return { file = file or place, line = tonumber(line or 0), role = role or rest, name = name }
end

---The stack of an op as the `doc_string` of its node, which `of_node` reads.
---@param callstack string[]
---@return string
function origins.write(callstack)
  local lines = {}
  for i, text in ipairs(callstack) do
    -- The name of a chunk that was loaded from a string may hold anything.
    local file = text:match '^%[string ".*"%]' or parse_frame(text).file
    lines[i] = core.redact_path(file) .. text:sub(#file + 1)
  end
  return table.concat(lines, "\n")
end

local MOST_FRAMES, LONGEST_FRAME = 1024, 4096

---@param path string
---@param node table
---@param outer table the origin of the node that holds this one, or an empty table
---@param is_own boolean whether Tycho wrote the model
---@return table origin for `core.onnx_origin`
function origins.of_node(path, node, outer, is_own)
  local origin = { layer = node.name ~= "" and node.name or nil }
  for line in (is_own and node.doc_string or ""):gmatch "[^\n]+" do
    if #origin < MOST_FRAMES then origin[#origin + 1] = parse_frame(line:sub(1, LONGEST_FRAME)) end
  end
  if #origin > 0 then return origin end
  local outputs, inputs = table.concat(node.output, ", "), table.concat(node.input, ", ")
  origin[1] = {
    file = path,
    line = node.number,
    role = node.op_type .. (is_own and " op" or " node"), -- src/lua/tensor/ids.c goes by this
    name = origin.layer,
    source = ("%s = %s(%s)"):format(outputs, node.op_type, inputs):sub(1, LONGEST_FRAME),
  }
  return table.move(outer, 1, #outer, 2, origin)
end

---For what belongs to the graph and to no node. Inputs are numbered apart from the nodes.
---@param path string
---@param role string
---@param number integer
---@param name? string
---@return table
function origins.of_part(path, role, number, name)
  return { { file = path, line = number, role = role, name = name } }
end

return origins
