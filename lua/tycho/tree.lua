-- Nested tables of tensors and modules, walked in an order that is the same in every process.
local check = require "tycho.check"
local core = require "tycho.core"

local tree = {}

---Numbers first, then strings by their bytes. Keys of other types have no order that repeats, and
---are left out.
---@type fun(t: table): (string|number)[]
tree.keys = core.keys

---@param path string
---@param key string|number
---@return string
function tree.join(path, key) return path == "" and tostring(key) or path .. "." .. key end

---@param value any
---@return boolean
function tree.is_module(value)
  local meta = type(value) == "table" and getmetatable(value)
  return type(meta) == "table" and rawget(meta, "__call") == core.call_module
end

---Copies a tree with `visit(leaf, path)` in the place of each leaf. A module stands for its
---parameters.
---@param call string for messages
---@param root any
---@param visit fun(leaf: any, path: string): any
---@param keep_modules? boolean whether modules are leaves instead
---@return any
function tree.map(call, root, visit, keep_modules)
  local leaves, paths, structure = core.flatten(call, root, keep_modules)
  for i = 1, #paths do
    leaves[i] = visit(leaves[i], paths[i])
  end
  return tree.rebuild(structure, leaves)
end

---Gives the tensors of a tree, their paths, and the tree with each one's number in its place.
---@param call string
---@param root any
---@return tycho.Tensor[] leaves, string[] paths, any structure
function tree.flatten(call, root)
  local leaves, paths, structure = core.flatten(call, root)
  for i = 1, #paths do
    if not core.role(leaves[i]) then
      check.tensor(paths[i] == "" and call or ("%s at '%s'"):format(call, paths[i]), leaves[i])
    end
  end
  return leaves, paths, structure
end

---The inverse of `flatten`.
---@param structure any
---@param leaves any[]
---@return any
function tree.rebuild(structure, leaves)
  if type(structure) ~= "table" then return leaves[structure] end
  local copy = {}
  for key, inner in next, structure do
    if type(inner) == "table" then
      copy[key] = tree.rebuild(inner, leaves)
    else
      copy[key] = leaves[inner]
    end
  end
  return copy
end

return tree
