-- Scopes: named values that a run finds before its own variables, and for inputs that it is not fed.
local check = require "tycho.check"
local core = require "tycho.core"

local scopes = {}

---@class tycho.Scope
local Scope = { __name = "tycho.scope" }
Scope.__index = Scope

---By scope: its variables by name, behind which stand those of its parent.
---@type table<tycho.Scope, table<string, tycho.Tensor>>
local contents = setmetatable({}, { __mode = "k" })

---@param parent? tycho.Scope
---@return tycho.Scope
function scopes.scope(parent)
  check.that(parent == nil or contents[parent], "scope: the parent", "a scope", parent)
  local scope = setmetatable({}, Scope)
  contents[scope] = setmetatable({}, { __index = contents[parent or scope] })
  return scope
end

---@param method string
---@param self any
---@param name any
---@return table<string, tycho.Tensor>
local function open(method, self, name)
  if not contents[self] then
    check.refuse_self(method, "a scope", self, "scope:" .. method .. "(...)")
  end
  check.that(type(name) == "string", method .. ": the name", "a string", name)
  return contents[self]
end

---A variable is shared with the scope. Any other value is copied, and `nil` removes the name.
Scope.set = core.entry(function(self, name, x)
  local own, role = open("set", self, name), core.role(x)
  if x ~= nil and not role then x = core.tensor(x) end
  own[name] = (x == nil or role == "param" or role == "state") and x or x and core.state(x)
end)

---The value that the name has now, here or in the nearest parent that has it.
Scope.get = core.entry(function(self, name)
  local variable = open("get", self, name)[name]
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
  local own, whole, stand_ins = contents[scope], {}, {}
  for _, input in ipairs(interface[1]) do
    whole[input.name] = own[input.name]
  end
  for name, x in pairs(feed) do
    whole[name] = x
  end
  for name, variable in pairs(interface[2]) do
    if own[name] then table.move({ variable, own[name] }, 1, 2, #stand_ins + 1, stand_ins) end
  end
  return whole, stand_ins
end

return scopes
