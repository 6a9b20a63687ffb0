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

---@param variables table<string, tycho.Tensor>
---@return table<string, tycho.Tensor>
function state_dict.snapshot(variables)
  local tensors = {}
  for name, variable in pairs(variables) do
    tensors[name] = variable:detach()
  end
  return tensors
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
