-- Following a path such as `model.fc.weight`, and listing what a value has, without calling any
-- function of the user's.
local core = require "tycho.core"
local show = require "tycho.repl.show"
local ty = require "tycho"

local members = {}

local LONGEST_CHAIN = 32

-- Userdata answer for their fields from C, which cannot list them.
local FIELDS = {
  ["tycho.tensor"] = "shape dtype ndim place kind",
  ["tycho.op"] = "id name inputs results attrs blocks file line source layer phase origins callstack",
}

---The tables in which a key of `value` is looked for, in order.
---@param value any
---@return table[]
local function holders(value)
  local found = {}
  for _ = 1, LONGEST_CHAIN do
    if type(value) == "table" then found[#found + 1] = value end
    local meta = debug.getmetatable(value)
    value = meta and rawget(meta, "__index")
    if type(value) ~= "table" then break end
  end
  return found
end

---@param value any
---@param key string|integer
---@return any
function members.get(value, key)
  if rawequal(value, ty) or FIELDS[show.type_name(value)] then
    local found, member = pcall(function() return value[key] end)
    return found and member or nil
  end
  for _, holder in ipairs(holders(value)) do
    if rawget(holder, key) ~= nil then return rawget(holder, key) end
  end
  return nil
end

---@param scope tycho.ReplScope
---@param path string a name, followed by any of `.name`, `:name`, `[1]` and `["key"]`
---@return any
function members.follow(scope, path)
  local first, rest = path:match "^([%a_][%w_]*)(.*)"
  if not first then return nil end
  local value = scope:get(first)
  while rest ~= "" do
    local key, after = rest:match "^[.:]([%a_][%w_]*)(.*)"
    if not key then
      key, after = rest:match "^%[(.-)%](.*)"
      key = key and (math.tointeger(tonumber(key)) or key:match "^['\"](.*)['\"]$")
    end
    if not key then return nil end
    value, rest = members.get(value, key), after
  end
  return value
end

---What the help calls a value when it names its methods, as in `prog:run`.
---@param value any
---@return string?
function members.receiver(value)
  if core.role(value) then return ({ array = "a", tuple = "t" })[value.kind] or "x" end
  local meta = debug.getmetatable(value)
  if meta and rawget(meta, "__call") == core.call_module then return "m" end
  return require("tycho.repl.topics").RECEIVERS[show.type_name(value)]
end

---@param value any
---@param methods_only boolean
---@return table<any, boolean>
function members.names(value, methods_only)
  local names = {}
  for _, holder in ipairs(holders(value)) do
    for key, member in next, holder do
      if not methods_only or type(member) == "function" then names[key] = true end
    end
  end
  for field in (not methods_only and FIELDS[show.type_name(value)] or ""):gmatch "%S+" do
    names[field] = true
  end
  -- The help knows what loads on first use, and the methods of arrays and tuples.
  local receiver = core.role(value) and methods_only and members.receiver(value)
  local prefix = rawequal(value, ty) and "^ty%.([%w_]+)" or receiver and "^" .. receiver .. ":(.*)"
  for topic in pairs(prefix and require("tycho.repl.topics").all or {}) do
    names[
      topic:match(prefix --[[@as string]]) or false
    ] = true
  end
  for name in pairs(receiver == "x" and core.methods or {}) do
    names[name] = true
  end
  return names
end

return members
