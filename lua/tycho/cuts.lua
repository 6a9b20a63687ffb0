-- The error for a gradient whose way was cut. Most cuts show when the gradient is taken. One by a
-- loop's carried values shows when the loop is complete, and one by a feed when the program runs.
local closures = require "tycho.closures"
local core = require "tycho.core"

local cuts = {}

---@class tycho.Cut
---@field kind string
---@field file string?
---@field line integer?
---@field position integer? of the tensor, in the list that was searched for
---@field op userdata? a custom op, whose kernel may hold any of them

---The tensors that one call of `ty.gradients` did not reach.
---@class tycho.Unreached
---@field tensors tycho.Tensor[]
---@field names string[]
---@field y tycho.Tensor?
---@field sources (string|tycho.Tensor)[]? the inputs and the state of a program that `y` depends on

-- For each kind of cut: what the way led through, and how to mend it.
local KINDS = {
  assign = { "an assign", "use the value itself, and not the variable that it was assigned to" },
  read = { "a value that was read", "compute with the tensor, and not with its numbers" },
  run = { "prog:run", "call the program as prog(feed), which makes its ops part of this recording" },
  outside = {
    "a tensor that was computed from it outside this recording",
    "compute that tensor inside, as in a module's forward",
  },
  kernel = {
    "a custom op whose kernel holds it",
    "pass it to the op as an input, and give its gradient from grad",
  },
  carried = {
    "a value that the loop carries into its body",
    "take the gradient after the loop, or compute that value inside the body",
  },
}

---@param unreached tycho.Unreached
---@param cut tycho.Cut
local function refuse(unreached, cut)
  local way, advice = table.unpack(KINDS[cut.kind])
  local name = unreached.names[cut.position]
  name = name == "" and "the tensor in wrt" or ("'%s'"):format(name)
  local message = "gradients: y depends on %s only through %s, which no gradient passes"
  local hint = advice .. "; to cut on purpose, use detach or pass { allow_unused = true }"
  core.fail("InvalidArgument", message:format(name, way), hint, cut.line and cut or nil)
end

---@param op userdata
---@param tensors tycho.Tensor[]
---@return integer? position of one that its kernel holds
local function find_captured(op, tensors)
  local kernel = require("tycho.hosted").kernel_of(op)
  for _, held in ipairs(kernel and closures.tensors_of(kernel) or {}) do
    local cut = core.find_origin(held, tensors)
    if cut then return cut.position end
  end
  return nil
end

---Raises if `y` depends on one of the tensors.
---@param y tycho.Tensor
---@param unreached tycho.Unreached
---@param kind_at_root? string the cut to name for a way that has no other
local function search(y, unreached, kind_at_root)
  local searched = {}
  for _, cut in ipairs(core.find_cuts(y, unreached.tensors, kind_at_root ~= nil)) do
    if cut.op and not searched[cut.op] then
      searched[cut.op], cut.position = true, find_captured(cut.op, unreached.tensors)
    end
    if cut.kind == "root" then cut.kind = kind_at_root end
    if cut.position then refuse(unreached, cut) end
  end
end

---The gradients with unreached tensors that were taken inside a loop or a program.
---@class tycho.CutWatch
---@field [integer] tycho.Unreached
---@field recording integer
---@field outer tycho.CutWatch?

---The innermost watch of each recording.
---@type table<integer, tycho.CutWatch>
local watches = setmetatable({}, { __mode = "v" })

local Watch = { __close = function(watch) watches[watch.recording] = watch.outer end }

---@return tycho.CutWatch watch which must be closed
function cuts.watch()
  local recording = core.recording()
  watches[recording] = setmetatable({ recording = recording, outer = watches[recording] }, Watch)
  return watches[recording]
end

---Raises if `y` depends on one of the tensors that no gradient reaches.
---@param y tycho.Tensor
---@param tensors tycho.Tensor[]
---@param names string[]
---@param kind_at_root? string
function cuts.check(y, tensors, names, kind_at_root)
  local unreached, watch = { y = y, tensors = tensors, names = names }, watches[core.recording()]
  search(y, unreached, kind_at_root)
  while watch do
    watch[#watch + 1], watch = unreached, watch.outer
  end
end

---Checks the gradients in a loop that is now complete.
---@param watch tycho.CutWatch
function cuts.check_carried(watch)
  for _, unreached in ipairs(watch) do
    search(unreached.y --[[@as tycho.Tensor]], unreached, "carried")
  end
end

---What each run of the program that is being built has to check, or nil for nothing.
---@param watch tycho.CutWatch
---@return tycho.Unreached[]?
function cuts.for_runs(watch)
  local list = {}
  for _, unreached in ipairs(watch) do
    local parameters, names = {}, {}
    for i, tensor in ipairs(unreached.tensors) do
      if core.role(tensor) == "param" then
        parameters[#parameters + 1], names[#names + 1] = tensor, unreached.names[i]
      end
    end
    local sources = parameters[1] and core.find_sources(unreached.y) or {}
    list[#list + 1] = sources[1] and { tensors = parameters, names = names, sources = sources }
  end
  return list[1] and list
end

---Checks the feed and the state with which a program is about to be run or called.
---@param list tycho.Unreached[] from `for_runs`
---@param feed table<string, any>
function cuts.check_feed(list, feed)
  for _, unreached in ipairs(list) do
    for _, source in ipairs(unreached.sources) do
      local value = type(source) ~= "string" and source or feed[source]
      local cut = core.find_origin(value, unreached.tensors)
      if cut then refuse(unreached, cut) end
      if core.role(value) and core.is_recording() then
        cuts.check(value, unreached.tensors, unreached.names, "outside")
      end
    end
  end
end

return cuts
