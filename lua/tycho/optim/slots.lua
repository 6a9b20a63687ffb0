-- The state that an optimizer keeps for each parameter. It follows the model as that changes.
local check = require "tycho.check"
local core = require "tycho.core"
local dtypes = require "tycho.dtypes"
local members = require "tycho.nn.members"
local tree = require "tycho.tree"
local ty = require "tycho"

local slots = {}

---@class tycho.Slot
---@field parameter tycho.Tensor
---@field path string the first that leads to it
---@field position integer? that of its gradient; a parameter that has been frozen has none
---@field moments table<string, tycho.Tensor>
---@field master tycho.Tensor? the weights in f32, if the parameter has half the precision
---@field is_captured boolean only a function holds it

---The optimizer that has each parameter other than through a function.
---@type table<tycho.Tensor, tycho.Optimizer>
local owners = setmetatable({}, { __mode = "kv" })

---@param parameter tycho.Tensor
---@return string dtype in which its update is computed, and its moments are kept
function slots.dtype_of(parameter)
  return dtypes.is_half(parameter.dtype) and "f32" or parameter.dtype
end

---@param self tycho.Optimizer
---@param slot tycho.Slot
---@return boolean
function slots.is_anothers(self, slot)
  return slot.is_captured and (owners[slot.parameter] or self) ~= self
end

---All the variables in `wrt`, trained or not.
---@param wrt any
---@return table<tycho.Tensor, string> paths, table<tycho.Tensor, boolean> is_captured
local function find_variables(wrt)
  local paths, is_captured = {}, {}
  tree.map("the parameters", wrt, function(leaf, outer)
    if not tree.is_module(leaf) then
      paths[leaf], is_captured[leaf] = paths[leaf] or outer, false
      return
    end
    local variables, captured = members.variables(leaf)
    for path, variable in pairs(variables) do
      paths[variable] = paths[variable] or tree.join(outer, path)
      is_captured[variable] = is_captured[variable] ~= false and captured[variable] or false
    end
  end, true)
  return paths, is_captured
end

---@param slot tycho.Slot
---@param name string
---@return tycho.Tensor
local function new_state(slot, name)
  local zeros = slot.parameter:zeros_like():to(slots.dtype_of(slot.parameter))
  return ty.state(zeros):named(tree.join(slot.path, name))
end

---A master of zeros is brought up to date by the next step, as after any change to the parameter.
---@param slot tycho.Slot
local function follow_type(slot)
  local parameter = slot.parameter
  local dtype, place = slots.dtype_of(parameter), parameter.place
  for _, moment in pairs(slot.moments) do
    if moment.dtype ~= dtype then core.convert(moment, dtype) end
    if moment.place ~= place then core.convert(moment, place) end
  end
  if dtype == parameter.dtype then
    slot.master = nil
  elseif not slot.master then
    local _ <close> = core.suspend()
    slot.master = new_state(slot, "master")
  elseif slot.master.place ~= place then
    core.convert(slot.master, place)
  end
end

---Gives the optimizer these slots. A new one has skipped all steps so far. The same ones keep
---their variable of counts, which programs may hold.
---@param self tycho.Optimizer
---@param list tycho.Slot[]
local function set_slots(self, list)
  local old, is_same = self.slots or {}, self.slots and #self.slots == #list
  for i, slot in ipairs(list) do
    is_same = is_same and old[i] == slot
  end
  if is_same then return end
  local steps, known, counts = self.steps:item(), {}, {}
  for i, count in ipairs(self.skips and self.skips:totable() or {}) do
    known[old[i]] = count
  end
  for i, slot in ipairs(list) do
    counts[i] = known[slot] or steps
  end
  self.slots, self.skips = list, ty.state(ty.tensor(counts, "i64")):named "skips"
end

---Finds the parameters anew. Those that are known keep their state, also while they are frozen.
---@param self tycho.Optimizer
function slots.gather(self)
  local _ <close> = core.suspend()
  local parameters, paths = tree.flatten(self.name .. ": the parameter", self.wrt)
  for position, parameter in ipairs(parameters) do
    local what = ("%s: the parameter '%s'"):format(self.name, paths[position])
    check.that(core.role(parameter) == "param", what, "made with ty.param", parameter)
  end
  local path_of, is_captured = find_variables(self.wrt)
  local list, slot_of = {}, {}
  for _, slot in ipairs(self.slots or {}) do
    if path_of[slot.parameter] then
      slot.path, slot.position = path_of[slot.parameter], nil
      slot_of[slot.parameter], list[#list + 1] = slot, slot
    end
  end
  for position, parameter in ipairs(parameters) do
    local slot = slot_of[parameter]
    if not slot then
      slot = { parameter = parameter, path = paths[position], moments = {}, is_captured = false }
      for _, name in ipairs(self.moment_names) do
        slot.moments[name] = new_state(slot, name)
      end
      slot_of[parameter], list[#list + 1] = slot, slot
    end
    if not slot.position then
      slot.path, slot.position, slot.is_captured = paths[position], position, is_captured[parameter]
    end
    if not slot.is_captured then owners[parameter] = self end
  end
  set_slots(self, list)
  self.parameters, self.paths, self.links = parameters, paths, members.links(self.wrt, parameters)
end

---Finds the parameters anew if any has been added, frozen or exchanged. Links do not show that.
---@param self tycho.Optimizer
function slots.refresh(self)
  local parameters, paths = tree.flatten(self.name .. ": the parameter", self.wrt)
  local is_same = #parameters == #self.parameters
  for i, parameter in ipairs(parameters) do
    is_same = is_same and rawequal(parameter, self.parameters[i]) and paths[i] == self.paths[i]
  end
  if is_same then return end
  slots.gather(self)
  slots.update(self)
end

---@param self tycho.Optimizer
---@param link tycho.Link that is broken
---@param path_of table<tycho.Tensor, string> the variables that the optimizer can reach now
local function check_replacement(self, link, path_of)
  local path = path_of[link.parameter]
  if not path or not members.is_superseded(link, path_of) then return end
  local message = "%s: the model no longer has the parameter '%s': its '%s' has been replaced"
  core.fail(
    "PreconditionNotMet",
    message:format(self.name, path, link.key),
    "make the optimizer again, or give it the module itself, which it follows"
  )
end

---Brings the slots up to date with layers that were replaced, and with `m:to`.
---@param self tycho.Optimizer
function slots.update(self)
  local path_of
  for _, link in ipairs(self.links) do
    if members.is_broken(link) then
      path_of = path_of or find_variables(self.wrt)
      check_replacement(self, link, path_of)
    end
  end
  if path_of then slots.gather(self) end
  local name = self.moment_names[1] -- a moment that is like its parameter shows that all is well
  for _, slot in ipairs(self.slots) do
    if slot.master or not core.are_alike(slot.parameter, slot.moments[name]) then
      follow_type(slot)
    end
  end
end

return slots
