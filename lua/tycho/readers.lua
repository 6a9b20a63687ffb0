-- The reader behind each iterator of ty.batches, which ty.read uses too. It tracks which of several
-- loops over one iterator may go on. A loop is identified by the batch that it got last.
local core = require "tycho.core"

---@class tycho.Reader
---@field reader userdata
---@field structure any
---@field rows integer
---@field size integer
---@field count integer
---@field shuffles boolean
---@field current { batch: any } the loop that the position belongs to
---@field waiting table<any, { done: integer, order: tycho.Tensor? }> the positions of the others

local readers = {}

---@type table<table, tycho.Reader>
readers.of = setmetatable({}, { __mode = "k" })

---@param self tycho.Reader
local function put_aside(self)
  local batch = self.current.batch
  if batch == nil then return end
  self.waiting[batch] =
    { done = core.reader_counts(self.reader), order = core.reader_order(self.reader) }
  self.current.batch = nil
end

---@param self tycho.Reader
function readers.begin_loop(self)
  put_aside(self)
  core.rewind(self.reader, true)
end

---@param self tycho.Reader
---@param batch any the last that the loop got
function readers.continue_loop(self, batch)
  local position = self.waiting[batch]
  if not position then return end
  put_aside(self)
  core.move_reader(self.reader, position.done, position.order, false)
  self.waiting[batch], self.current.batch = nil, batch
end

---Gives the position back to the innermost loop that is running, other than one that is ending.
---@param batches table
---@param ending any
local function return_to_loop(batches, ending)
  local self = readers.of[batches]
  if not next(self.waiting) then return end
  local loops = core.loops_over(batches)
  if rawequal(loops[#loops], ending) then loops[#loops] = nil end
  if loops[1] ~= nil then readers.continue_loop(self, loops[#loops]) end
end

---@param batches table
---@param batch any the last that the loop got
function readers.end_loop(batches, batch)
  readers.of[batches].current.batch = nil
  return_to_loop(batches, batch)
end

---What lies behind an iterator, at the position of the loop that the caller is in.
---@param batches table
---@return tycho.Reader
function readers.open(batches)
  return_to_loop(batches, nil)
  return readers.of[batches]
end

return readers
