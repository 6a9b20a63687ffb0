-- Nested tables of tensors and modules, walked in an order that is the same in every process.
local check = require "tycho.check"
local core = require "tycho.core"

local tree = {}

local DEEPEST = 64

---Numbers first, then strings by their bytes. Keys of other types have no order that repeats, and
---are left out.
---@type fun(t: table): (string|number)[]
tree.keys = core.keys

-- Lua takes longer to write a number than to do all else for a leaf.
local MOST_NUMERALS = 4096
local numerals = setmetatable({}, {
  __index = function(known, key)
    local text = tostring(key)
    if math.type(key) == "integer" and key > 0 and key <= MOST_NUMERALS then known[key] = text end
    return text
  end,
})

---@param path string
---@param key string|number
---@return string
function tree.join(path, key)
  if type(key) ~= "string" then key = numerals[key] end
  return path == "" and key or path .. "." .. key
end

---@param value any
---@return boolean
function tree.is_module(value)
  local meta = type(value) == "table" and getmetatable(value)
  return type(meta) == "table" and rawget(meta, "__call") == core.call_module
end

---It has no fields of its own, and would pass for an empty table.
---@param value table
---@return boolean
local function is_optimizer(value)
  local meta = getmetatable(value)
  return type(meta) == "table" and rawget(meta, "__name") == "tycho.optimizer"
end

---Copies a tree with `visit(leaf, path)` in the place of each leaf. A module stands for its
---parameters.
---@param call string for messages
---@param root any
---@param visit fun(leaf: any, path: string): any
---@param keep_modules? boolean whether modules are leaves instead
---@return any
function tree.map(call, root, visit, keep_modules)
  local open = {}
  local function map(value, path, depth)
    if type(value) ~= "table" or is_optimizer(value) or keep_modules and tree.is_module(value) then
      return visit(value, path)
    end
    if open[value] then check.refuse("%s: the table is cyclic at '%s'", call, path) end
    if depth > DEEPEST then check.refuse("%s: tables are nested over %d deep", call, DEEPEST) end
    open[value] = true
    local source, copy = tree.is_module(value) and value:parameters() or value, {}
    local keys, join = tree.keys(source), tree.join
    for i = 1, #keys do
      local key = keys[i]
      copy[key] = map(source[key], join(path, key), depth + 1)
    end
    for key in next, source do
      if copy[key] == nil and type(key) ~= "string" and type(key) ~= "number" then
        check.that(false, call .. ": each key", "a string or a number", key)
      end
    end
    open[value] = nil
    return copy
  end
  return map(root, "", 1)
end

---Gives the tensors of a tree, their paths, and the tree with each one's number in its place.
---@param call string
---@param root any
---@return tycho.Tensor[] leaves, string[] paths, any structure
function tree.flatten(call, root)
  local leaves, paths, count = {}, {}, 0
  local structure = tree.map(call, root, function(leaf, path)
    if not core.role(leaf) then
      check.tensor(path == "" and call or ("%s at '%s'"):format(call, path), leaf)
    end
    count = count + 1
    leaves[count], paths[count] = leaf, path
    return count
  end)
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
