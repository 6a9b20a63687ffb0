-- Finding what a module holds, and noticing when a part of it has been replaced.
local closures = require "tycho.closures"
local core = require "tycho.core"
local tree = require "tycho.tree"

local members = {}

-- Where the latest walk found each table and variable.
local holder_of, key_of = setmetatable({}, { __mode = "kv" }), setmetatable({}, { __mode = "k" })

---The keys at which a table has held variables, or plain tables of them.
---@alias tycho.VariableKeys table<any, any> true for a variable, and else the table's own

---@type table<table, tycho.VariableKeys>
local variable_keys = setmetatable({}, { __mode = "k" })

local NONE = {}

---@alias tycho.Visit fun(value: any, path: string, is_captured: boolean): boolean?

---@class tycho.Walk
---@field root table
---@field visit tycho.Visit
---@field paths table<any, string> of all that has been found
---@field is_taken table<string, boolean> by path, for what is found in functions
---@field tables table[] those that have been found, in order
---@field functions any[] likewise the functions, the programs and the modules
---@field is_captured boolean whether all fields have been seen, and the walk is inside functions
---@field visit_plain fun(tensor: any, holder: table, key: any)?
---@field lost string? the path of a plain tensor or a number that stands where a variable was

---@param walk tycho.Walk
---@param value any
---@param path string
---@return boolean? is_done
local function take(walk, value, path)
  while walk.is_captured and walk.is_taken[path] do
    path = path .. "_"
  end
  walk.paths[value], walk.is_taken[path] = path, true
  if type(value) == "table" then
    walk.tables[#walk.tables + 1] = value
  elseif not core.role(value) then
    walk.functions[#walk.functions + 1] = value
    return false
  end
  return walk.visit(value, path, walk.is_captured)
end

---The record of a table that the walk has reached, which is made if there is none.
---@param walk tycho.Walk
---@param holder table
---@return tycho.VariableKeys
local function keys_of(walk, holder)
  if variable_keys[holder] then return variable_keys[holder] end
  local keys, at = {}, holder
  variable_keys[holder] = keys
  while not tree.is_module(at) and holder_of[at] and walk.paths[holder_of[at]] do
    local outer = holder_of[at]
    local is_known = variable_keys[outer] ~= nil
    variable_keys[outer] = variable_keys[outer] or {}
    variable_keys[outer][key_of[at]], at = variable_keys[at], outer
    if is_known then break end
  end
  return keys
end

---A plain table that replaces another must have variables where that had them.
---@param successor table
---@param keys tycho.VariableKeys of the other
---@return tycho.VariableKeys
local function inherit_keys(successor, keys)
  local own = variable_keys[successor] or {}
  for key, entry in next, keys do
    own[key] = own[key] or entry
  end
  variable_keys[successor] = own
  return own
end

---The fields of a table that are or may hold variables.
---@param walk tycho.Walk
---@param holder table
---@return table
local function fields_of(walk, holder)
  local fields, known = {}, variable_keys[holder] or NONE
  for key, entry in next, known do
    local value = rawget(holder, key)
    if not value then
      known[key] = nil
    elseif type(value) == "number" or core.role(value) == "tensor" then
      walk.lost = tree.join(walk.paths[holder], key)
    elseif type(value) == "table" and entry ~= true and not tree.is_module(value) then
      known[key] = inherit_keys(value, entry)
    end
  end
  for key, value in next, holder do
    local kind = type(value)
    local role = kind == "userdata" and core.role(value)
    if role == "tensor" then
      if walk.visit_plain then walk.visit_plain(value, holder, key) end
    elseif role then
      keys_of(walk, holder)[key], fields[key] = true, value
    elseif
      kind == "table"
      or kind == "function"
      or kind == "userdata" and core.is_program(value)
    then
      fields[key] = value
    end
  end
  return fields
end

---@param walk tycho.Walk
---@param holder table
---@return boolean? is_done
local function enter_table(walk, holder)
  local fields, path = fields_of(walk, holder), walk.paths[holder]
  for _, key in ipairs(tree.keys(fields)) do
    local value = fields[key]
    if not walk.paths[value] then
      holder_of[value], key_of[value] = holder, key
      if take(walk, value, tree.join(path, key)) then return true end
    end
  end
  local forward = tree.is_module(holder) and holder.forward
  if type(forward) == "function" and not walk.paths[forward] then
    walk.paths[forward], walk.functions[#walk.functions + 1] = path, forward
    walk.functions[#walk.functions + 1] = holder
  end
  return false
end

---@param walk tycho.Walk
---@param f any a function, a program, or a module, which stands for its class
---@return boolean? is_done
local function enter_function(walk, f)
  local is_program = type(f) == "userdata"
  local held_by = type(f) == "table" and closures.held_by_class or closures.held_by
  local held = is_program and f:variables() or held_by(f, walk.root, walk.paths)
  for _, name in ipairs(tree.keys(held)) do
    local value, path = held[name], walk.paths[f]
    local role = core.role(value)
    local is_member = role == "param" or not is_program and role ~= "tensor"
    if is_member and not walk.paths[value] then
      if take(walk, value, tree.join(path, name)) then return true end
    end
  end
  return false
end

---Calls `visit` once for each table and variable that `root` holds: in fields and nested tables,
---and then in the upvalues of its functions. Going level by level gives a shared value its shortest
---path. A visit that returns true ends the walk.
---@param root table
---@param visit tycho.Visit
---@param visit_plain? fun(tensor: tycho.Tensor, holder: table, key: any) for the other tensors
---@return string? lost the path of a plain tensor or a number that stands where a variable was
function members.walk(root, visit, visit_plain)
  ---@type tycho.Walk
  local walk = {
    root = root,
    visit = visit,
    visit_plain = visit_plain,
    paths = { [root] = "" },
    is_taken = {},
    tables = { root },
    functions = {},
    is_captured = false,
  }
  local next_table, next_function, is_done = 1, 1, false
  while not is_done and (walk.tables[next_table] or walk.functions[next_function]) do
    if walk.tables[next_table] then
      is_done, next_table = enter_table(walk, walk.tables[next_table]) or false, next_table + 1
    else
      walk.is_captured = true
      is_done = enter_function(walk, walk.functions[next_function]) or false
      next_function = next_function + 1
    end
  end
  return walk.lost
end

---Takes note of where a new module has variables, so that it is noticed if one is replaced. A plain
---tensor that was computed from a new parameter, which the module does not hold, has replaced that.
---@param module table
---@param made tycho.Tensor[] the parameters that its `init` has made
function members.note_fields(module, made)
  local computed = {}
  local function visit_plain(tensor, holder, key)
    computed[#computed + 1] = core.find_origin(tensor, made) and { holder = holder, key = key }
  end
  members.walk(module, function(_, _, is_captured) return is_captured end, visit_plain)
  if not computed[1] then return end
  local is_held, dropped = {}, {}
  members.walk(module, function(value) is_held[value] = true end)
  for _, parameter in ipairs(made) do
    if not is_held[parameter] then dropped[#dropped + 1] = parameter end
  end
  for _, field in ipairs(computed) do
    if core.find_origin(field.holder[field.key], dropped) then
      variable_keys[field.holder] = variable_keys[field.holder] or {}
      variable_keys[field.holder][field.key] = true
    end
  end
end

local REPLACED_HINT = "give the variable a value with v:assign(x), or make a new one with ty.param; "
  .. "to keep a computed tensor there, set the field to nil in init, or detach it"

---The variables of a module by path, and the set of those that only functions hold.
---@param module table
---@return table<string, tycho.Tensor> variables, table<tycho.Tensor, boolean> captured
function members.variables(module)
  local found, captured = {}, {}
  local lost = members.walk(module, function(value, path, is_captured)
    if type(value) == "table" then return end
    found[path], captured[value] = value, is_captured or nil
  end)
  if lost then
    local message =
      "'%s' was a variable and is now a plain tensor or a number, which is neither trained nor saved"
    core.fail("InvalidArgument", message:format(lost), REPLACED_HINT)
  end
  return found, captured
end

---The table that held a value when it was last seen, if it still does, and its key there.
---@param value any
---@return table? holder, any key
local function home_of(value)
  local holder, key = holder_of[value], key_of[value]
  if holder and rawequal(rawget(holder, key), value) then return holder, key end
  return nil, nil
end

---The path from `outer` to something that it holds.
---@param outer table
---@param value table
---@return string?
function members.path_to(outer, value)
  local path, at, seen = nil, value, {}
  while not seen[at] do
    local holder, key = home_of(at)
    if not holder then break end
    path, seen[at], at = path and key .. "." .. path or tostring(key), true, holder
    if rawequal(at, outer) then return path end
  end
  path = nil
  members.walk(outer, function(found, its_path)
    if rawequal(found, value) then path = its_path end
    return path ~= nil
  end)
  return path
end

---A field through which a parameter is held. It does not keep its holder alive.
---@class tycho.Link
---@field holder table?
---@field key any
---@field value any
---@field parameter tycho.Tensor one that lies behind it

local WEAK = { __mode = "v" }

---The fields that lead to these parameters: from `wrt`, and from the modules that hold them.
---@param wrt any a parameter, a module or a nested table of them
---@param parameters tycho.Tensor[]
---@return tycho.Link[]
function members.links(wrt, parameters)
  local links, seen = {}, {}
  local function add(holder, key, value, parameter)
    local link = { holder = holder, key = key, value = value, parameter = parameter }
    links[#links + 1] = setmetatable(link, WEAK)
  end
  for _, parameter in ipairs(parameters) do
    local at = parameter ---@type any
    while not seen[at] do
      local holder, key = home_of(at)
      seen[at] = true
      if not holder then break end
      add(holder, key, at, parameter)
      at = holder
    end
  end
  local function add_plain(holder)
    if type(holder) ~= "table" or tree.is_module(holder) then return end
    for key, value in next, holder do
      add(holder, key, value, nil)
      add_plain(value)
    end
  end
  add_plain(wrt)
  return links
end

---@param link tycho.Link
---@return boolean
function members.is_broken(link)
  return link.holder ~= nil and not rawequal(rawget(link.holder, link.key), link.value)
end

---Whether only variables that are not known have taken the place behind a broken link.
---@param link tycho.Link
---@param known table<tycho.Tensor, any>
---@return boolean
function members.is_superseded(link, known)
  local successor, has_others, has_known = rawget(link.holder, link.key), false, false
  local function look(value)
    has_known = has_known or known[value] ~= nil
    has_others = has_others or core.role(value) ~= nil
  end
  if type(successor) == "table" then
    members.walk(successor, look)
  else
    look(successor)
  end
  return has_others and not has_known
end

return members
