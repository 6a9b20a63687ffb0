-- Scopes: named values that a run finds before its own variables, and for inputs not fed.
local check = require "tycho.check"
local core = require "tycho.core"

local scopes = {}

---@class tycho.Scope
local Scope = { __name = "tycho.scope" }
Scope.__index = Scope

---By scope: its own variables by name.
---@type table<tycho.Scope, table<string, tycho.Tensor>>
local contents = setmetatable({}, { __mode = "k" })
---@type table<tycho.Scope, tycho.Scope?>
local parents = setmetatable({}, { __mode = "k" })

---@param scope tycho.Scope?
---@param name string
---@return tycho.Tensor?
local function find(scope, name)
  while scope do
    if contents[scope][name] then return contents[scope][name] end
    scope = parents[scope]
  end
end

---@call ty.scope(parent?)
---Named values that a run finds before its own variables, and for inputs that its feed lacks.
---@example program
---local scope = ty.scope()
---scope:set("x", ty.ones { 2 })
---prog:run({}, { scope = scope })
---@param parent? tycho.Scope
---@return tycho.Scope
function scopes.scope(parent)
  check.that(parent == nil or contents[parent], "scope: the parent", "a scope", parent)
  local scope = setmetatable({}, Scope)
  contents[scope], parents[scope] = {}, parent
  return scope
end

---@param method string
---@param self any
---@param name any
local function check_call(method, self, name)
  if not contents[self] then
    check.refuse_self(method, "a scope", self, "scope:" .. method .. "(...)")
  end
  check.that(type(name) == "string", method .. ": the name", "a string", name)
end

---@call scope:set(name, x)
---Shares a variable with the scope, or copies any other value into it. `nil` removes the name.
---@example
---local scope = ty.scope()
---scope:set("x", ty.ones { 2 })
---@param name string
---@param x number|tycho.Tree|nil
Scope.set = core.entry(function(self, name, x)
  check_call("set", self, name)
  local role, kind = core.role(x), type(x)
  if x ~= nil and not role then
    local is_data = kind == "table" or kind == "number" or kind == "boolean"
    check.that(is_data, ("set: the value of '%s'"):format(name), "a tensor or its data", x)
    x = core.tensor(x)
  end
  if x ~= nil and role ~= "param" and role ~= "state" then x = core.state(x) end
  contents[self][name] = x
end)

---@call scope:get(name)
---The value that a name has now, here or in the nearest parent that has it; or nil.
---@example
---local scope = ty.scope()
---scope:set("x", ty.ones { 2 })
---ty.scope(scope):get "x"
---@param name string
---@return tycho.Tensor?
Scope.get = core.entry(function(self, name)
  check_call("get", self, name)
  local variable = find(self, name)
  return variable and variable:detach()
end)

local interfaces = setmetatable({}, { __mode = "k" })

---Gives the feed with what it lacks, and a list of the program's variables, each followed by the
---one that stands in for it.
---@param prog any
---@param feed any
---@param scope any
---@return any feed, tycho.Tensor[] stand_ins
function scopes.resolve(prog, feed, scope)
  check.that(contents[scope], "run: scope", "what ty.scope gives", scope)
  if type(feed) ~= "table" then return feed, {} end
  local methods = core.program_methods
  local interface = interfaces[prog] or { methods.inputs(prog), methods.variables(prog) }
  interfaces[prog] = interface
  local whole, stand_ins = {}, {}
  for _, input in ipairs(interface[1]) do
    whole[input.name] = find(scope, input.name)
  end
  for name, x in pairs(feed) do
    whole[name] = x
  end
  for name, variable in pairs(interface[2]) do
    local other = find(scope, name)
    if other then table.move({ variable, other }, 1, 2, #stand_ins + 1, stand_ins) end
  end
  return whole, stand_ins
end

return scopes
