-- Iterating over a data set in batches.
local check = require "tycho.check"
local core = require "tycho.core"
local readers = require "tycho.readers"
local tree = require "tycho.tree"

-- The object is its own iterator. After the last batch it rewinds, and shuffles anew. Its position
-- is that of the innermost `for` over it, and those of the others wait meanwhile.
local Batches = { __name = "tycho.batches" }

---@return integer
function Batches:__len() return readers.of[self].count end

---@param batches any
---@param method string
---@param arguments string for the hint
---@return tycho.Reader
local function open(batches, method, arguments)
  local usage = ("batches:%s(%s)"):format(method, arguments)
  if not readers.of[batches] then
    check.refuse_self(method, "what ty.batches gives", batches, usage)
  end
  return readers.open(batches)
end

local methods = {}

---@call batches:state_dict()
---The place in the pass: `rows`, `size`, the batches `done`, and the `order` of a shuffle.
---@example
---local batches = ty.batches(ty.range(1, 6), { size = 2 })
---ty.read(batches)
---batches:state_dict()
---@return table
methods.state_dict = core.entry(function(batches)
  local self = open(batches, "state_dict", "")
  local _ <close> = core.suspend()
  local order, tensor = core.reader_order(self.reader), require("tycho").tensor
  return {
    rows = tensor(self.rows),
    size = tensor(self.size),
    done = tensor((core.reader_counts(self.reader))),
    order = order and order + 1,
  }
end)

---@param state table<string, any>
---@param name string
---@return integer
local function count_in(state, name)
  local what, x = ("load_state_dict: '%s'"):format(name), state[name]
  check.that(core.role(x) and x.dtype == "i64" and x.ndim == 0, what, "i64[]", x)
  return check.count(what, x:item(), 0)
end

---@param order any
---@param rows integer
local function check_order(order, rows)
  local fits = core.role(order) and order.dtype == "i64" and order.ndim == 1 and #order == rows
  check.that(fits, "load_state_dict: 'order'", ("i64[%d]"):format(rows), order)
  if order:sort(1) ~= require("tycho").range(1, rows) then
    check.refuse("load_state_dict: 'order' must have each of the rows 1 to %d once", rows)
  end
end

---@call batches:load_state_dict(state)
---Makes the next `for` loop go on from what `batches:state_dict` gave.
---@example
---local batches = ty.batches(ty.range(1, 6), { size = 2 })
---ty.read(batches)
---local resumed = ty.batches(ty.range(1, 6), { size = 2 })
---resumed:load_state_dict(batches:state_dict())
---for batch in resumed do print(batch) end
---@param state table
methods.load_state_dict = core.entry(function(batches, state)
  local self, state_dict = open(batches, "load_state_dict", "state"), require "tycho.state_dict"
  local _ <close> = core.suspend()
  local known, unexpected = { rows = true, size = true, done = true, order = true }, {}
  for _, name in ipairs(state_dict.names(state)) do
    if not known[name] then unexpected[#unexpected + 1] = name end
  end
  state_dict.check_complete({}, unexpected)
  local rows, size, done = count_in(state, "rows"), count_in(state, "size"), count_in(state, "done")
  if rows ~= self.rows or size ~= self.size then
    local message = "load_state_dict: the state is of %d rows in batches of %d, not of %d in %d"
    check.refuse(message, rows, size, self.rows, self.size)
  elseif done > self.count then
    check.refuse("load_state_dict: the state is after batch %d, of only %d", done, self.count)
  elseif done > 0 and self.shuffles ~= (state.order ~= nil) then
    local message = "load_state_dict: the state is of batches with shuffle = %s, unlike these"
    check.refuse(message, not self.shuffles)
  end
  if state.order ~= nil then check_order(state.order, rows) end
  core.move_reader(self.reader, done, state.order and state.order - 1, true)
end)

---@param key any
---@return any
function Batches:__index(key)
  if key ~= "prefetched" then return methods[key] end
  return (select(2, core.reader_counts(readers.of[self].reader)))
end

Batches.__call = core.entry(function(batches, ...)
  local self, is_loop, _, last = readers.of[batches], select("#", ...) == 2, ...
  local _ <close> = core.is_recording() and core.suspend()
  -- A `for` passes two nils as it begins, and then the batch that it got last. The loop before it
  -- may have ended with a `break`.
  if not is_loop then
    readers.open(batches)
  elseif last == nil then
    readers.begin_loop(self)
  else
    readers.continue_loop(self, last)
  end
  if core.reader_counts(self.reader) == self.count then
    core.rewind(self.reader)
    if is_loop then readers.end_loop(batches, last) end
    return nil
  end
  local batch = tree.rebuild(self.structure, core.read(self.reader))
  if is_loop then self.current.batch = batch end
  return batch
end)

---@call ty.batches(data, { size = 1, shuffle = false, drop_last = false })
---Iterates over a tensor, or a table of them, along the first axis.
---@example
---for batch in ty.batches({ x = ty.range(1, 5) }, { size = 2 }) do print(batch.x) end
---@param data tycho.Tree
---@param options? { size: integer?, shuffle: boolean?, drop_last: boolean? }
---@return tycho.Batches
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
  readers.of[batches] = {
    reader = reader,
    structure = structure,
    rows = rows,
    size = size,
    count = count,
    shuffles = options.shuffle,
    current = setmetatable({}, { __mode = "v" }),
    waiting = setmetatable({}, { __mode = "k" }),
  }
  return batches
end)
