-- The state that an optimizer keeps for each parameter. It follows the model as that changes.
local check = require "tycho.check"
local core = require "tycho.core"
local members = require "tycho.nn.members"
local tree = require "tycho.tree"
local ty = require "tycho"

local slots = {}

---@class tycho.Slot
---@field parameter tycho.Tensor
---@field path string the first that leads to it
---@field position integer that of its gradient
---@field moments table<string, tycho.Tensor>
---@field master tycho.Tensor? the weights in f32, if the parameter has half the precision
---@field is_captured boolean only a function holds it

---The optimizer that has each parameter other than through a function.
---@type table<tycho.Tensor, tycho.Optimizer>
local owners = setmetatable({}, { __mode = "kv" })

local HALVES = { f16 = true, bf16 = true }

---@param parameter tycho.Tensor
---@return string dtype in which its update is computed, and its moments are kept
function slots.dtype_of(parameter) return HALVES[parameter.dtype] and "f32" or parameter.dtype end

---@param self tycho.Optimizer
---@param slot tycho.Slot
---@return boolean
function slots.is_anothers(self, slot)
  return slot.is_captured and (owners[slot.parameter] or self) ~= self
end

---@param wrt any
---@return table<tycho.Tensor, boolean>
local function find_captured(wrt)
  local is_captured = {}
  tree.map("the parameters", wrt, function(leaf)
    if not tree.is_module(leaf) then
      is_captured[leaf] = false
      return
    end
    local variables, captured = members.variables(leaf)
    for _, variable in pairs(variables) do
      is_captured[variable] = is_captured[variable] ~= false and captured[variable] or false
    end
  end, true)
  return is_captured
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

---Finds the parameters anew. Those that are known keep their state.
---@param self tycho.Optimizer
function slots.gather(self)
  local _ <close> = core.suspend()
  local parameters, paths = tree.flatten(self.name .. ": the parameter", self.wrt)
  local is_captured, steps = find_captured(self.wrt), self.steps:item()
  local known, list, seen, skips = {}, {}, {}, {}
  for i, count in ipairs(self.skips and self.skips:totable() or {}) do
    known[self.slots[i].parameter] = { slot = self.slots[i], skips = count }
  end
  for position, parameter in ipairs(parameters) do
    local what = ("%s: the parameter '%s'"):format(self.name, paths[position])
    check.that(core.role(parameter) == "param", what, "made with ty.param", parameter)
    if not seen[parameter] then
      local old = known[parameter]
      ---@type tycho.Slot
      local slot = {
        parameter = parameter,
        path = paths[position],
        position = position,
        moments = old and old.slot.moments or {},
        master = old and old.slot.master,
        is_captured = is_captured[parameter],
      }
      for _, name in ipairs(old and {} or self.moment_names) do
        slot.moments[name] = new_state(slot, name)
      end
      seen[parameter], list[#list + 1], skips[#list + 1] = true, slot, old and old.skips or steps
    end
  end
  local counts, links = ty.state(ty.tensor(skips, "i64")), members.links(self.wrt, parameters)
  self.parameters, self.paths, self.slots = parameters, paths, list
  self.skips, self.links = counts:named "skips", links
  for _, slot in ipairs(list) do
    if not slot.is_captured then owners[slot.parameter] = self end
  end
end

---@param self tycho.Optimizer
---@param link tycho.Link that is broken
local function check_replacement(self, link)
  local parameters, paths = tree.flatten(self.name .. ": the parameter", self.wrt)
  for i, parameter in ipairs(parameters) do
    if rawequal(parameter, link.parameter) and members.is_superseded(link) then
      core.fail(
        "PreconditionNotMet",
        ("%s: the model no longer has the parameter '%s': its '%s' has been replaced"):format(
          self.name,
          paths[i],
          link.key
        ),
        "make the optimizer again, or give it the module itself, which it follows"
      )
    end
  end
end

---Brings the slots up to date with layers that were replaced, and with `m:to`.
---@param self tycho.Optimizer
function slots.update(self)
  local has_changed = false
  for _, link in ipairs(self.links) do
    if members.is_broken(link) then
      check_replacement(self, link)
      has_changed = true
    end
  end
  if has_changed then slots.gather(self) end
  for _, slot in ipairs(self.slots) do
    follow_type(slot)
  end
end

return slots
