-- The results of a program as a flat list with names, for the commands that show them.
local core = require "tycho.core"
local tree = require "tycho.tree"

local results = {}

---@class tycho.NamedResult
---@field name string
---@field number integer? its position in `prog:outputs()`, unless it is fixed
---@field fixed any

---A result in a table goes by its path there, and another by its name or else its position.
---@param program any
---@return tycho.NamedResult[]
function results.named(program)
  local structure, outputs, named, taken = core.structure(program), program:outputs(), {}, {}
  local function add(number, name)
    while taken[name] do
      name = name .. "_"
    end
    taken[name] = true
    named[#named + 1] =
      { name = name, number = number > 0 and number or nil, fixed = structure.fixed[-number] }
  end
  for i = 1, structure.count do
    local node = structure.tree[i]
    if type(node) == "table" then
      local prefix = structure.count > 1 and tostring(i) or ""
      tree.map("the results", node, function(leaf, path) add(leaf, tree.join(prefix, path)) end)
    elseif node then
      add(node, outputs[node] and outputs[node].name or tostring(i))
    end
  end
  return named
end

return results
