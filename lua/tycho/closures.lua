-- The tensors and modules that a function of the user's holds in its upvalues.
local core = require "tycho.core"
local tree = require "tycho.tree"

local closures = {}

-- A table of plain data that is larger than this is looked through only once.
local LARGE = 1000

---@type table<table, boolean>
local barren = setmetatable({}, { __mode = "k" })

---Libraries and classes hold code, and nothing of a model's.
---@param value table
---@return boolean
local function is_code(value)
  if value == _G or rawget(value, "__call") == core.call_module then return true end
  for _, library in next, package and package.loaded or {} do
    if rawequal(value, library) then return true end
  end
  return false
end

---Looks through a table and those inside it.
---@param root table
---@param wanted? table
---@return boolean has_tensor, boolean has_wanted
local function look_through(root, wanted)
  if barren[root] then return false, false end
  local pending, seen, count, has_tensor, has_variable =
    { root }, { [root] = true }, 0, false, false
  while pending[1] do
    for _, value in next, table.remove(pending) do
      local role = core.role(value)
      if rawequal(value, wanted) then return true, true end
      has_tensor = has_tensor or role ~= nil or type(value) == "function" or core.is_program(value)
      has_variable = has_variable or role ~= nil and role ~= "tensor"
      if type(value) == "table" and not seen[value] then
        seen[value], pending[#pending + 1] = true, value
      end
      count = count + 1
    end
  end
  barren[root] = count > LARGE and not has_variable or nil
  return has_tensor and not barren[root], false
end

---The upvalues of `f` that are or may hold tensors, by name. A table that holds `owner` is left
---out: the function only refers to what it is a part of.
---@param f function
---@param owner? table
---@return table<string|integer, any>
function closures.held_by(f, owner)
  local held = core.upvalues(f) or {}
  for name, value in next, held do
    local is_kept = type(value) == "function" or core.role(value) or core.is_program(value)
    if type(value) == "table" and not rawequal(value, owner) and not is_code(value) then
      local has_tensor, has_owner = look_through(value, owner)
      is_kept = has_tensor and not has_owner
    end
    if not is_kept then held[name] = nil end
  end
  return held
end

---@param f function
---@param into table gets the globals whose names occur in the function
local function add_globals(f, into)
  local globals = (core.upvalues(f) or {})._ENV
  if type(globals) ~= "table" or not string.dump then return end
  local code = string.dump(f, true) -- a short string is there after its length plus 0x81
  for name, value in next, globals do
    local is_named = type(name) == "string"
      and #name < 127
      and code:find(string.char(0x81 + #name) .. name, 1, true)
    if is_named and not (type(value) == "table" and is_code(value)) then
      into["_ENV." .. name] = value
    end
  end
end

---Every tensor and variable that a function or a callable table can reach.
---@param root any
---@return tycho.Tensor[]
function closures.tensors_of(root)
  local pending, seen, found = { root }, { [root] = true }, {}
  while pending[1] do
    local value, inner = table.remove(pending), {}
    if core.role(value) then
      found[#found + 1] = value
    elseif core.is_program(value) then
      inner = value:variables()
    elseif type(value) == "function" then
      inner = closures.held_by(value)
      add_globals(value, inner)
    elseif type(value) == "table" then
      inner = { tree.is_module(value) and value.forward or nil }
      for _, field in next, value do
        inner[#inner + 1] = field
      end
    end
    for _, part in next, inner do
      local is_plain = type(part) == "number" or type(part) == "string" or type(part) == "boolean"
      if not is_plain and not seen[part] then
        seen[part], pending[#pending + 1] = true, part
      end
    end
  end
  return found
end

---The plain values that a function holds, in upvalues and in the fields of those.
---@param f any
---@return table<string, any>
function closures.settings_of(f)
  local settings = {}
  local function add(name, value)
    if type(value) ~= "table" and type(value) ~= "function" then settings[name] = value end
  end
  for name, value in next, type(f) == "function" and core.upvalues(f) or { [""] = f } do
    add(tostring(name), value)
    local count = 0
    for key, field in next, type(value) == "table" and not is_code(value) and value or {} do
      count = count + 1
      if count > LARGE then break end
      if type(key) == "string" then add(tree.join(tostring(name), key), field) end
    end
  end
  return settings
end

---The name of a setting that both have, with different values.
---@param old table<string, any>
---@param new table<string, any>
---@return string?
function closures.changed_setting(old, new)
  for _, name in ipairs(tree.keys(old)) do
    local before, now = old[name], new[name]
    local is_nan = type(before) == "number" and before ~= before and now ~= now
    if now ~= nil and not rawequal(before, now) and not is_nan then return tostring(name) end
  end
  return nil
end

return closures
