-- Calling a program like a function. While ops are recorded its own join them, so gradients pass.
local check = require "tycho.check"
local core = require "tycho.core"
local cuts = require "tycho.cuts"
local gradient_notes = require "tycho.gradient_notes"
local tree = require "tycho.tree"

---@param input { name: string, shape: (integer|string)[], dtype: string }
---@param x tycho.Tensor
---@param named table<string, integer> the sizes that names have had so far
local function check_type(input, x, named)
  local fits = x.kind == "dense" and x.dtype == input.dtype and x.ndim == #input.shape
  local hint = x.dtype ~= input.dtype and ('convert it with :to("%s")'):format(input.dtype) or nil
  for axis, size in ipairs(fits and x.shape or {}) do
    local wanted = input.shape[axis]
    if size >= 0 and type(wanted) == "string" then
      named[wanted] = named[wanted] or size
      if named[wanted] ~= size then hint = ("%s is %d already"):format(wanted, named[wanted]) end
      wanted = named[wanted]
    end
    fits = fits and (size < 0 or wanted == -1 or wanted == size)
  end
  if fits then return end
  local declared = ("%s[%s]"):format(input.dtype, table.concat(input.shape, ", "))
  local message = "input: '%s' must be %s, but the feed is %s"
  core.fail("InvalidArgument", message:format(input.name, declared, core.describe(x)), hint)
end

---@param self userdata
---@param feed table
---@return tycho.Tensor[]
local function list_inputs(self, feed)
  local inputs, known, list, named = core.inputs(self, true), {}, {}, {}
  for _, input in ipairs(inputs) do
    known[input.name] = true
  end
  for name in pairs(feed) do
    if not known[name] then
      local message = ("the program has no input '%s'"):format(name)
      core.fail("NotFound", message, check.nearest(name, known))
    end
  end
  for i, input in ipairs(inputs) do
    local x = feed[input.name]
    if x == nil then core.fail("NotFound", ("the feed has no '%s'"):format(input.name)) end
    list[i] = core.role(x) and x or core.tensor(x, input.dtype)
    check_type(input, list[i], named)
  end
  return list
end

---@param self any a program
---@param feed? table<string, any>
---@return any ... what `self:run(feed)` would
return function(self, feed, options)
  if feed == nil then feed = {} end
  check.that(type(feed) == "table", "a program's argument", "a table of names and values", feed)
  if options ~= nil then
    core.fail("InvalidArgument", "a program takes only a feed", "prog:run takes options too")
  end
  if not core.is_recording() then return self:run(feed) end
  local ids = core.follow_ids(self, feed) or {}
  local inputs, structure = list_inputs(self, feed), core.structure(self)
  if structure.unreached then cuts.check_feed(structure.unreached, feed) end
  local results = core.include(self, inputs)
  for i, holds_ids in ipairs(ids) do
    if holds_ids then core.mark_ids(results[i]) end
  end
  if structure.notes then gradient_notes.give_results(results, structure.notes) end
  for i = 1, #structure.fixed do
    results[-i] = structure.fixed[i]
  end
  return table.unpack(tree.rebuild(structure.tree, results), 1, structure.count)
end
