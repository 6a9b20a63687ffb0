-- The state of a module as a flat table of tensors, and back.
local check = require "tycho.check"
local core = require "tycho.core"
local members = require "tycho.nn.members"
local state_dict = require "tycho.state_dict"
local tree = require "tycho.tree"

local state = {}

---The number that a module's layers counted from in the names that it was loaded with.
---@type table<table, integer>
local bases = setmetatable({}, { __mode = "k" })

---@param call string
---@param variables table<string, tycho.Tensor> by path
---@param base any
---@return table<string, tycho.Tensor>
function state.rebased(call, variables, base)
  check.that(base == 0 or base == 1, call .. ": base", "0 or 1", base)
  local named = {}
  for path, variable in pairs(variables) do
    named[state_dict.shift(path, base == 0 and -1 or 0)] = variable
  end
  return named
end

---@param module table
---@param options? { base: integer? }
---@return table<string, tycho.Tensor>
function state.save(module, options)
  local base = check.options("state_dict", options, { base = check.ANY }).base
  local variables = members.variables(module)
  local is_chosen = base ~= nil
  if not is_chosen then base = bases[module] or 1 end
  local tensors = state_dict.snapshot(state.rebased("state_dict", variables, base))
  if not is_chosen then state_dict.bases[tensors] = base end
  if state_dict.bases[tensors] == 0 then state_dict.count_from_0(tensors, { [""] = true }) end
  return tensors
end

---The variable at a path. A shared one is listed under one path, but a file may use any.
---@param module table
---@param path string
---@return tycho.Tensor?
local function follow(module, path)
  local value = module ---@type any
  for part in (path .. "."):gmatch "(.-)%." do
    if type(value) ~= "table" then return nil end
    value = rawget(value, part) or part:find "^%d+$" and rawget(value, tonumber(part))
  end
  local role = core.role(value)
  return role and role ~= "tensor" and value or nil
end

---@param patterns any[]
---@return fun(name: string): boolean
local function matcher(patterns)
  for key, pattern in pairs(patterns) do
    check.that(
      math.type(key) == "integer",
      "load_state_dict: each key of ignore",
      "a position",
      key
    )
    check.that(type(pattern) == "string", "load_state_dict: each of ignore", "a string", pattern)
  end
  return function(name)
    for _, pattern in pairs(patterns) do
      local valid, found = check.try(string.match, name, pattern)
      check.that(valid, "load_state_dict: each of ignore", "a valid Lua pattern", pattern)
      if found then return true end
    end
    return false
  end
end

---Layers that count from 0 would otherwise load, where they fit, into their neighbours.
---@param names string[]
local function refuse_zeros(names)
  for _, name in ipairs(names) do
    if ("." .. name .. "."):find(".0.", 1, true) then
      local message = ("load_state_dict: '%s' counts layers from 0"):format(name)
      core.fail("InvalidArgument", message, "for a file from PyTorch, pass { base = 0 }")
    end
  end
end

---A module that counts from 0 also takes names that count from 1: the base is that which fits.
---@param module table
---@param variables table<string, tycho.Tensor>
---@param names string[]
---@return integer
local function fitting_base(module, variables, names)
  local function find(path) return variables[path] or follow(module, path) end
  local balance, doubtful = 0, nil
  for _, name in ipairs(names) do
    local from_0, from_1 = find(state_dict.shift(name, 1)), find(name)
    balance = balance + (from_0 and 1 or 0) - (from_1 and 1 or 0)
    if from_0 and from_1 and not rawequal(from_0, from_1) then doubtful = name end
  end
  if balance == 0 and doubtful then
    local message =
      "load_state_dict: '%s' fits the module whether its layers count from 0 or from 1"
    core.fail("InvalidArgument", message:format(doubtful), "say which with the option base")
  end
  return balance >= 0 and 0 or 1
end

---A state of which only some parts count from 0, with all its names counting from 1.
---@param tensors table<string, tycho.Tensor>
---@param prefixes table<string, boolean> of those parts
---@return table<string, tycho.Tensor>
local function counted_from_1(tensors, prefixes)
  local renamed = {}
  for name, tensor in pairs(tensors) do
    local prefix, rest = state_dict.split(name, prefixes)
    renamed[prefix and prefix .. state_dict.shift(rest, 1) or name] = tensor
  end
  return renamed
end

---@param module table
---@param base integer
local function remember_base(module, base)
  bases[module] = base
  members.walk(module, function(value)
    if tree.is_module(value) then bases[value] = base end
  end)
end

---@param module table
---@param tensors table<string, tycho.Tensor>
---@param options? { base: integer?, strict: boolean?, ignore: string[]? }
---@return string[] missing, string[] unexpected
function state.load(module, tensors, options)
  local defaults = { base = check.ANY, strict = true, ignore = {} }
  options = check.options("load_state_dict", options, defaults)
  local variables, captured = members.variables(module)
  local names, is_ignored = state_dict.names(tensors), matcher(options.ignore)
  local base = options.base
  local prefixes = base == nil and state_dict.prefixes_from_0(tensors) or {}
  if prefixes[""] then
    base = 0
  elseif next(prefixes) then
    base, tensors = 1, counted_from_1(tensors, prefixes)
    names = state_dict.names(tensors)
  elseif base == nil then
    base = state_dict.bases[tensors]
      or bases[module] == 0 and fitting_base(module, variables, names)
      or 1
  end
  local wanted = state.rebased("load_state_dict", variables, base)
  if base == 1 then refuse_zeros(names) end

  local values, source, loaded, missing, unexpected = {}, {}, {}, {}, {}
  local function take(name)
    local variable = wanted[name] or follow(module, state_dict.shift(name, base == 0 and 1 or 0))
    if not variable then return table.insert(unexpected, name) end
    local value, first = state_dict.fit(name, tensors[name], variable), source[variable]
    if not first then
      values[variable], source[variable], loaded[#loaded + 1] = value, name, variable
    elseif value:tobytes() ~= values[variable]:tobytes() then
      check.refuse("load_state_dict: '%s' and '%s' differ, but are one variable", first, name)
    end
  end
  for _, name in ipairs(names) do
    if not is_ignored(name) then take(name) end
  end
  for _, name in ipairs(tree.keys(wanted)) do
    local is_needed = not captured[wanted[name]] and not is_ignored(tostring(name))
    if is_needed and not source[wanted[name]] then missing[#missing + 1] = name end
  end
  if options.strict then
    state_dict.check_complete(missing, unexpected, "the option ignore leaves names out")
  end

  for i, variable in ipairs(loaded) do
    values[i] = values[variable]
  end
  state_dict.assign(loaded, values)
  if base == 0 or options.base then remember_base(module, base) end
  return missing, unexpected
end

return state
