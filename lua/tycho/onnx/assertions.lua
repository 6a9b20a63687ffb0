-- Assertions, which ONNX lacks. One is written as a Gather from a list of one element, at an index
-- that is 0 unless the assertion fails. Its name, which a runtime's error shows, has the message.
local assertions = {}

local MARK = " asserts "

---@param name string that the node would have had
---@param kind string of the error
---@param message string
---@return string
function assertions.name(name, kind, message)
  return ("%s%s%s: %s"):format(name, MARK, kind, message)
end

---If this node of Tycho's is one, takes its `assertion` out of its name.
---@param node table
function assertions.read(node)
  local name = node.op_type == "Gather" and node.name or ""
  local from, to = name:find(MARK, 1, true)
  local kind, message = name:match("^(%a+): (.*)$", (to or #name) + 1)
  if from and kind then
    node.name, node.assertion = name:sub(1, from - 1), { kind = kind, message = message }
  end
end

return assertions
