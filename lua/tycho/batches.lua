-- Iterating over a data set in batches.
local check = require "tycho.check"
local core = require "tycho.core"
local tree = require "tycho.tree"
local ty = require "tycho"

-- The object is its own iterator. After the last batch it rewinds, and shuffles anew.
local Batches = { __name = "tycho.batches" }
local private = setmetatable({}, { __mode = "k" })

---@return integer
function Batches:__len() return private[self].count end

Batches.__call = core.entry(function(batches, ...)
  local _ <close> = core.suspend()
  local self = private[batches]
  -- A `for` passes two nils as it begins. The loop before it may have ended with a `break`.
  if select("#", ...) == 2 and select(2, ...) == nil then self.done = 0 end
  if self.done == self.count then
    self.done = 0
    return nil
  end
  if self.done == 0 and self.shuffle then self.order = ty.randperm(self.rows) end
  local range = { { self.done * self.size + 1, math.min((self.done + 1) * self.size, self.rows) } }
  local rows, batch = self.order and self.order[range] or range, {}
  for i, column in ipairs(self.columns) do
    batch[i] = column[rows]
  end
  self.done = self.done + 1
  return tree.rebuild(self.structure, batch)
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
  local batches = setmetatable({}, Batches)
  private[batches] = {
    columns = columns,
    structure = structure,
    rows = rows,
    size = size,
    shuffle = options.shuffle,
    count = (rows + (options.drop_last and 0 or size - 1)) // size,
    done = 0,
  }
  return batches
end)
