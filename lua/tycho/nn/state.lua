-- The state of a module as a flat table of tensors, and back.
local check = require "tycho.check"
local core = require "tycho.core"
local state_dict = require "tycho.state_dict"
local tree = require "tycho.tree"

local state = {}

---@param call string
---@param variables table<string, tycho.Tensor> by path
---@param base any
---@return table<string, tycho.Tensor>
local function rebased(call, variables, base)
  check.that(base == 0 or base == 1, call .. ": base", "0 or 1", base)
  local named = {}
  for path, variable in pairs(variables) do
    named[state_dict.shift(path, base == 0 and -1 or 0)] = variable
  end
  return named
end

---@param variables table<string, tycho.Tensor> those of a module, by path
---@param options? { base: integer? }
---@return table<string, tycho.Tensor>
function state.save(variables, options)
  options = check.options("state_dict", options, { base = 1 })
  return state_dict.snapshot(rebased("state_dict", variables, options.base))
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

---@param module table
---@param variables table<string, tycho.Tensor> those of the module, by path
---@param tensors table<string, tycho.Tensor>
---@param options? { base: integer?, strict: boolean?, ignore: string[]? }
---@return string[] missing, string[] unexpected
function state.load(module, variables, tensors, options)
  options = check.options("load_state_dict", options, { base = 1, strict = true, ignore = {} })
  local wanted = rebased("load_state_dict", variables, options.base)
  local names, is_ignored = state_dict.names(tensors), matcher(options.ignore)
  if options.base == 1 then refuse_zeros(names) end

  local values, source, loaded, missing, unexpected = {}, {}, {}, {}, {}
  local function take(name)
    local variable = wanted[name]
      or follow(module, state_dict.shift(name, options.base == 0 and 1 or 0))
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
    if not source[wanted[name]] and not is_ignored(tostring(name)) then
      missing[#missing + 1] = name
    end
  end
  if options.strict then
    state_dict.check_complete(missing, unexpected, "the option ignore leaves names out")
  end

  for i, variable in ipairs(loaded) do
    values[i] = values[variable]
  end
  state_dict.assign(loaded, values)
  return missing, unexpected
end

return state
