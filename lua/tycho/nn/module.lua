-- Modules: classes whose instances hold variables and other modules, found by path.
local check = require "tycho.check"
local core = require "tycho.core"
local members = require "tycho.nn.members"
local state = require "tycho.nn.state"
local tree = require "tycho.tree"
local weights = require "tycho.nn.weights"

---@class tycho.Module
---@field training boolean
---@field [string|integer] any
local Module = { training = true }

local walk = members.walk

---@param module table
---@return string
local function class_name(module) return getmetatable(module).__name end

---The outermost module has no path, and gives its variables the names that the IR shows.
core.on_layer(function(outer, outer_path, module)
  if not outer then
    walk(module, function(value, path)
      if core.role(value) then core.rename(value, path) end
    end)
    return ""
  end
  if rawequal(outer, module) then return outer_path end
  return tree.join(outer_path, members.path_to(outer, module) or class_name(module))
end)

---@param self any
---@param method string
local function check_self(self, method)
  if tree.is_module(self) then return end
  check.refuse_self(method, "a module", self, ("m:%s()"):format(method))
end

-- Freezing belongs to the variable, so it holds in every module that shares one.
local frozen = setmetatable({}, { __mode = "k" })

---@setup model
---local m = nn.Sequential { nn.Linear(2, 3), nn.Dropout() }

---@call m:parameters({ base = 1 })
---The variables that are trained, by path.
---@example model
---m:parameters()
---@param self tycho.Module
---@param options? { base: 0|1? }
---@return tycho.Tensors
local function parameters(self, options)
  check_self(self, "parameters")
  local found = members.variables(self)
  for path, variable in pairs(found) do
    if core.role(variable) ~= "param" or frozen[variable] then found[path] = nil end
  end
  if options == nil then return found end
  return state.rebased("parameters", found, check.options("parameters", options, { base = 1 }).base)
end
Module.parameters = core.entry(parameters)

local PLACES = { cpu = true, gpu = true, opencl = true, cuda = true }

---@call m:to(dtype_or_place)
---Converts the variables in place. Optimizers follow. A dtype converts only those that are floats.
---@example model
---m:to("f64"):parameters()
---@param target string
---@return tycho.Module
Module.to = core.entry(function(self, target)
  check_self(self, "to")
  check.that(
    PLACES[target] or check.FLOATS[target],
    "to: the target",
    "a float dtype or a place",
    target
  )
  if core.is_building() then
    core.fail(
      "PreconditionNotMet",
      "to: a module cannot be converted while a program is being built"
    )
  end
  walk(self, function(value)
    if type(value) == "table" then return end
    if PLACES[target] then
      core.convert(value, target)
    elseif check.FLOATS[value.dtype] then
      core.convert(value, weights.dtype_for(value, target))
    end
  end)
  return self
end)

---@call m:requires_grad(trained)
---With false, takes the variables of the module out of every `parameters()`.
---@example model
---m:requires_grad(false):parameters()
---@param trained boolean
---@return tycho.Module
Module.requires_grad = core.entry(function(self, trained)
  check_self(self, "requires_grad")
  check.that(type(trained) == "boolean", "requires_grad: the argument", "true or false", trained)
  for _, variable in pairs((members.variables(self))) do
    frozen[variable] = not trained or nil
  end
  return self
end)

---@call m:state_dict({ base? })
---The present values of all variables, by path. Layers count as they did in what was loaded.
---@example model
---m:state_dict()
---@param options? { base: 0|1? }
---@return tycho.Tensors
Module.state_dict = core.entry(function(self, options)
  check_self(self, "state_dict")
  return state.save(self, options)
end)

---@call m:load_state_dict(tensors, { base?, strict = true, ignore = {} })
---Assigns all variables, or after an error none. Names from PyTorch need `base = 0`; `ignore` lists
---Lua patterns.
---@example model
---m:load_state_dict(m:state_dict())
---@param tensors tycho.Tensors
---@param options? { base: 0|1?, strict: boolean?, ignore: string[]? }
---@return any ...
Module.load_state_dict = core.entry(function(self, tensors, options)
  check_self(self, "load_state_dict")
  return state.load(self, tensors, options)
end)

for method, training in pairs { train = true, eval = false } do
  ---@call m:train()
  ---Sets `training` in the module and all inside it, and gives the module.
  ---@example model
  ---m:train()(ty.ones { 2 })
  ---@call m:eval()
  ---Clears `training` in the module and all inside it, and gives the module.
  ---@example model
  ---m:eval()(ty.ones { 2 })
  ---@return tycho.Module
  Module[method] = core.entry(function(self)
    check_self(self, method)
    self.training = training
    walk(self, function(value)
      if tree.is_module(value) then value.training = training end
    end)
    return self
  end)
end

---Sorts paths as a tree is read: a module before those inside it, and 2 before 10.
---@param path string
---@return string
local function sort_key(path)
  return (
    path:gsub("%d+", function(digits) return ("0"):rep(20 - #digits) .. digits end):gsub("%.", "\0")
  )
end

---@param module tycho.Module
---@return string
local function summary(module)
  local count = 0
  walk(module, function(value)
    if core.role(value) == "param" and not frozen[value] then count = count + value:numel() end
  end)
  if count == 0 then return class_name(module) end
  local digits = tostring(count):reverse():gsub("%d%d%d", "%0,"):gsub(",$", ""):reverse()
  return ("%s (%s parameter%s)"):format(class_name(module), digits, count > 1 and "s" or "")
end

---The modules as nodes `{ name, module }`, each with a list of those directly inside it.
---@param self tycho.Module
---@return table
local function outline(self)
  local root, found = { module = self }, {}
  walk(self, function(value, path)
    if tree.is_module(value) then found[sort_key(path)] = { path = path, module = value } end
  end)
  local open = {}
  for _, key in ipairs(tree.keys(found)) do
    local node = found[key]
    while #open > 0 and node.path:find(open[#open].path .. ".", 1, true) ~= 1 do
      open[#open] = nil
    end
    local parent = open[#open] or root
    node.name = node.path:sub(parent.path and #parent.path + 2 or 1)
    parent[#parent + 1], open[#open + 1] = node, node
  end
  return root
end

---@param self tycho.Module
---@return string
local function describe(self)
  local lines = { summary(self) }
  local function add(parent, indent)
    for i, node in ipairs(parent) do
      local branch = i < #parent and "├─" or "└─"
      lines[#lines + 1] = ("%s%s %s: %s"):format(
        indent,
        branch,
        core.printable(node.name),
        summary(node.module)
      )
      add(node, indent .. (i < #parent and "│  " or "   "))
    end
  end
  add(outline(self), "")
  return core.printable(table.concat(lines, "\n"), true)
end

-- The list of the parameters that one call of `init` makes.
local Made = { __close = function(made) core.list_new_parameters(made.outer) end }

-- A module's variables are made at once, even while a program is being built.
local construct = core.entry(function(class, ...)
  local _ <close> = core.suspend()
  local self, made = setmetatable({}, class), setmetatable({}, Made)
  made.outer = core.list_new_parameters(made)
  local _ <close> = made
  if class.init then class.init(self, ...) end
  members.note_fields(self, made)
  return self
end)

---@call nn.module(name)
---Makes a class. Calling it makes a module and runs `init`; calling the module runs `forward`.
---@example
---local Block = nn.module "Block"
---function Block:init(width) self.fc = nn.Linear(width, width) end
---function Block:forward(x) return x + self.fc(x):relu() end
---Block(4)(ty.ones { 2, 4 })
---@param name string
---@return tycho.ModuleClass
return core.entry(function(name)
  check.that(type(name) == "string", "module: the name", "a string", name)
  local class = { __name = name, __call = core.call_module, __tostring = describe }
  class.__index = class
  return setmetatable(class, { __index = Module, __call = construct })
end)
