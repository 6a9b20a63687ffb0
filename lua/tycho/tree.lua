-- Nested tables of tensors and modules, walked in an order that is the same in every process.
local check = require "tycho.check"
local core = require "tycho.core"

local tree = {}

local DEEPEST = 64

---Lua's own `<` on strings follows the locale.
---@param a string
---@param b string
---@return boolean
local function bytes_precede(a, b)
  local at = 1
  while at <= #a and a:byte(at) == b:byte(at) do
    at = at + 1
  end
  return (a:byte(at) or -1) < (b:byte(at) or -1)
end

---Numbers first, then strings. Keys of other types have no order that repeats, and are left out.
---@param t table
---@return (string|number)[]
function tree.keys(t)
  local keys = {}
  for key in next, t do
    if type(key) == "string" or type(key) == "number" then keys[#keys + 1] = key end
  end
  local collates = core.collates()
  table.sort(keys, function(a, b)
    if type(a) ~= type(b) then return type(a) == "number" end
    if collates and type(a) == "string" then return bytes_precede(a, b) end
    return a < b
  end)
  return keys
end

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
    for _, key in ipairs(tree.keys(source)) do
      copy[key] = map(source[key], tree.join(path, key), depth + 1)
    end
    for key in next, source do
      local named = type(key) == "string" or type(key) == "number"
      check.that(named, call .. ": each key", "a string or a number", key)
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
  local leaves, paths = {}, {}
  local structure = tree.map(call, root, function(leaf, path)
    check.tensor(path == "" and call or ("%s at '%s'"):format(call, path), leaf)
    leaves[#leaves + 1], paths[#leaves + 1] = leaf, path
    return #leaves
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
    copy[key] = tree.rebuild(inner, leaves)
  end
  return copy
end

return tree
