-- The tensors and modules that a function of the user's holds in its upvalues and globals.
local bytecode = require "tycho.bytecode"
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

---The user's function behind each one that Tycho has made of it.
---@type table<function, function>
closures.wrapped = setmetatable({}, { __mode = "k" })

---Removes the values that neither are nor may hold tensors, and the tables that hold `owner`: a
---function only refers to what it is a part of.
---@param held table<string|integer, any>
---@param owner? table
---@param found? table<any, any> values that the caller has already, which are removed too
---@return table<string|integer, any> held
local function keep_holders(held, owner, found)
  for name, value in next, held do
    local is_kept = type(value) == "function" or core.role(value) or core.is_program(value)
    if found and found[value] then
      is_kept = false
    elseif type(value) == "table" and not rawequal(value, owner) and not is_code(value) then
      local has_tensor, has_owner = look_through(value, owner)
      is_kept = has_tensor and not has_owner
    end
    if not is_kept then held[name] = nil end
  end
  return held
end

---The upvalues and globals of `f` that are or may hold tensors, by name. Of a plain table that it
---reads only as `t.field`, such as a script's settings, it holds only those fields.
---@param f function
---@param owner? table
---@param found? table<any, any> values to leave out
---@return table<string|integer, any>
function closures.held_by(f, owner, found)
  if closures.wrapped[f] then return { closures.wrapped[f] } end
  local upvalues, held = core.upvalues(f), {}
  for name, value in next, upvalues or held do
    local uses, is_globals = bytecode.uses(f), name == "_ENV" or rawequal(value, _G)
    local use = uses.upvalues[name]
    if
      use
      and type(value) == "table"
      and (is_globals or not use.is_whole and not getmetatable(value))
    then
      -- Lua reads a global with a long name, or in a long function, through the whole table.
      for field in next, use.is_whole and uses.names or use.fields do
        held[is_globals and field or tree.join(name, field)] = rawget(value, field)
      end
    else
      held[name] = value
    end
  end
  return keep_holders(held, owner, found)
end

---The methods and fields that a module has from its class, and that its `forward` names, itself or
---through other methods.
---@param module table
---@param owner? table
---@param found? table<any, any> values to leave out
---@return table<string|integer, any>
function closures.held_by_class(module, owner, found)
  local class, held, pending, seen = getmetatable(module), {}, { module.forward }, {}
  while pending[1] do
    local f = table.remove(pending)
    local upvalues = type(f) == "function" and not seen[f] and core.upvalues(f)
    seen[f] = true
    for name in next, upvalues and bytecode.uses(f).names or {} do
      if name ~= "forward" and name ~= "init" and rawget(module, name) == nil then
        held[name], pending[#pending + 1] = class[name], class[name]
      end
    end
    for _, inner in ipairs(upvalues or {}) do -- as in a function of ty.jit
      pending[#pending + 1] = inner
    end
  end
  return keep_holders(held, owner, found)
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
    elseif type(value) == "table" then
      if tree.is_module(value) then inner = { closures.held_by_class(value), value.forward } end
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
