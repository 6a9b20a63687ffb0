-- Iterating over a data set in batches.
local check = require "tycho.check"
local core = require "tycho.core"
local readers = require "tycho.readers"
local tree = require "tycho.tree"

-- The object is its own iterator. After the last batch it rewinds, and shuffles anew.
local Batches = { __name = "tycho.batches" }

---@return integer
function Batches:__len() return readers[self].count end

---@param key any
---@return integer?
function Batches:__index(key)
  return key == "prefetched" and select(2, core.reader_counts(readers[self].reader)) or nil
end

Batches.__call = core.entry(function(batches, ...)
  local _ <close> = core.suspend()
  local self = readers[batches]
  -- A `for` passes two nils as it begins. The loop before it may have ended with a `break`.
  if select("#", ...) == 2 and select(2, ...) == nil then core.rewind(self.reader) end
  if core.reader_counts(self.reader) == self.count then
    core.rewind(self.reader)
    return nil
  end
  return tree.rebuild(self.structure, core.read(self.reader))
end)

---@param data any a tensor or a table of tensors, whose first axes have one size
---@param options? { size: integer?, shuffle: boolean?, drop_last: boolean? }
---@return table batches an iterator whose length is the number of batches
return core.entry(function(data, options)
  options = check.options("batches", options, { size = 1, shuffle = false, drop_last = false })
  local columns, paths, structure = tree.flatten("batches: the data", data)
  if #columns == 0 then check.refuse "batches: the data holds no tensor" end
  local rows = columns[1].shape[1]
  for i, column in ipairs(columns) do
    local what = "batches: the data" .. (paths[i] == "" and "" or (" at '%s'"):format(paths[i]))
    check.that(column.ndim > 0 and column.shape[1] >= 0, what, "a tensor with rows", column)
    check.that(
      column.shape[1] == rows,
      what,
      ("%d rows long, as '%s' is"):format(rows, paths[1]),
      column
    )
  end
  local size = math.min(check.count("batches: size", options.size, 1), rows + 1)
  local count = (rows + (options.drop_last and 0 or size - 1)) // size
  local _ <close> = core.suspend()
  local reader = core.reader(columns, rows, size, count, options.shuffle)
  local batches = setmetatable({}, Batches)
  readers[batches] = { reader = reader, structure = structure, count = count }
  return batches
end)
