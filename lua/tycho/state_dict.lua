-- State dicts: flat tables of tensors by name, which modules and optimizers give and take.
local check = require "tycho.check"
local core = require "tycho.core"
local tree = require "tycho.tree"

local state_dict = {}

---The number that layers count from in a state, where the module that gave it chose that.
---@type table<table, integer>
state_dict.bases = setmetatable({}, { __mode = "k" })

---Adds `offset` to each part of a path that is a number.
---@param path string
---@param offset integer
---@return string
function state_dict.shift(path, offset)
  if offset == 0 then return path end
  return (
    path:gsub("[^.]+", function(part)
      local number = part:find "^%d+$" and math.tointeger(tonumber(part))
      return number and tostring(number + offset) or part
    end)
  )
end

---The name that each tensor had in a state whose layers count from 0. It stays with the tensor in a
---copy of the table, and under a prefix.
---@type table<tycho.Tensor, string>
local names_from_0 = setmetatable({}, { __mode = "k" })

---Says that `new` takes the place of `old` in a state.
---@param new any
---@param old any
function state_dict.inherit_base(new, old)
  if core.role(new) then names_from_0[new] = names_from_0[new] or names_from_0[old] end
end

---The prefixes, such as "" or "encoder.", after which a state's layers are known to count from 0.
---@param tensors table<string, any>
---@return table<string, boolean>
function state_dict.prefixes_from_0(tensors)
  local prefixes = { [""] = state_dict.bases[tensors] == 0 or nil }
  for name, tensor in pairs(tensors) do
    local own = names_from_0[tensor]
    if own and ("." .. name):sub(-#own - 1) == "." .. own then
      prefixes[name:sub(1, -#own - 1)] = true
    end
  end
  return prefixes
end

---Parts a name after the longest of the prefixes that it has.
---@param name string
---@param prefixes table<string, boolean>
---@return string? prefix, string rest
function state_dict.split(name, prefixes)
  local found = prefixes[""] and "" or nil
  for after in name:gmatch "%.()" do
    if prefixes[name:sub(1, after - 1)] then found = name:sub(1, after - 1) end
  end
  return found, name:sub(#(found or "") + 1)
end

---Takes note that layers count from 0 after these prefixes.
---@param tensors table<string, any>
---@param prefixes table<string, boolean>
function state_dict.count_from_0(tensors, prefixes)
  if prefixes[""] then state_dict.bases[tensors] = 0 end
  for name, tensor in pairs(tensors) do
    local prefix, rest = state_dict.split(name, prefixes)
    if prefix and state_dict.shift(rest, 1) ~= rest then names_from_0[tensor] = rest end
  end
end

local is_for_undo = false
local UNDO_ENDS = setmetatable({}, { __close = function() is_for_undo = false end })

---@param variables table<string, tycho.Tensor>
---@return table<string, tycho.Tensor>
function state_dict.snapshot(variables)
  local tensors = {}
  for name, variable in pairs(variables) do
    tensors[name] = is_for_undo and core.undrawn_copy(variable) or variable:detach()
  end
  return tensors
end

---The state of an object, to load again if a load fails. It draws no initial values.
---@param object table
---@return table
function state_dict.for_undo(object)
  local _ <close> = UNDO_ENDS
  is_for_undo = true
  return object:state_dict()
end

---The names in what was given as a state dict, in order.
---@param tensors any
---@return string[]
function state_dict.names(tensors)
  if type(tensors) == "string" then
    local message = "load_state_dict: the state must be a table of tensors by name, not "
    core.fail(
      "InvalidArgument",
      message .. core.describe(tensors),
      "read a file with ty.load(path)"
    )
  end
  local is_plain = type(tensors) == "table" and not getmetatable(tensors)
  check.that(is_plain, "load_state_dict: the state", "a table of tensors by name", tensors)
  for name in pairs(tensors) do
    check.that(type(name) == "string", "load_state_dict: each name", "a string", name)
  end
  return tree.keys(tensors) --[[@as string[] ]]
end

---@param names string[]
---@return string
local function listed(names)
  local shown = "'" .. table.concat(names, "', '", 1, math.min(#names, 3)) .. "'"
  return #names > 3 and ("%s and %d more"):format(shown, #names - 3) or shown
end

---Raises unless both lists of names are empty.
---@param missing string[]
---@param unexpected string[]
---@param hint? string for when no name looks misspelt
function state_dict.check_complete(missing, unexpected, hint)
  local faults, wanted = {}, {}
  if missing[1] then faults[1] = "the state lacks " .. listed(missing) end
  if unexpected[1] then faults[#faults + 1] = "there is no place for " .. listed(unexpected) end
  if not faults[1] then return end
  for _, name in ipairs(missing) do
    wanted[name] = true
  end
  hint = unexpected[1] and check.nearest(unexpected[1], wanted) or hint
  core.fail("InvalidArgument", "load_state_dict: " .. table.concat(faults, ", and "), hint)
end

---The present value of `given`, fit to be assigned to `variable`. Floats are converted.
---@param name string
---@param given any
---@param variable tycho.Tensor
---@return tycho.Tensor
function state_dict.fit(name, given, variable)
  local fits = core.role(given)
    and (given.dtype == variable.dtype or check.FLOATS[given.dtype] and check.FLOATS[variable.dtype])
    and table.concat(given.shape, ",") == table.concat(variable.shape, ",")
  check.that(fits, ("load_state_dict: '%s'"):format(name), core.describe(variable), given)
  return given:detach():to(variable.dtype)
end

---Assigns all the variables or, if memory runs out, none.
---@param variables tycho.Tensor[]
---@param values tycho.Tensor[] from `fit`
function state_dict.assign(variables, values)
  if not core.is_recording() then return core.assign_together(variables, values) end
  for i, variable in ipairs(variables) do
    variable:assign(values[i])
  end
end

return state_dict
