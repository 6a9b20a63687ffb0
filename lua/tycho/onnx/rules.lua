-- The rule for each op of ONNX, from the files of their families. A rule takes a node, and gives
-- its outputs in terms of Tycho's public ops.

---@type tycho.onnx.Rules
local rules = {}

local FAMILIES = [[elementwise create shape index reduce network convolution pooling resize
                   sampling recurrent quantized signal selection sequence control]]

for family in FAMILIES:gmatch "%S+" do
  for op, rule in pairs(require("tycho.onnx.ops." .. family)) do
    rules[op] = rule
  end
end

for op, rule in pairs(require("tycho.onnx.shared").rules) do
  rules[op] = rule
end

return rules
