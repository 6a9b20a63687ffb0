-- This rank's share of each batch.
local check = require "tycho.check"
local core = require "tycho.core"
local readers = require "tycho.readers"
local ty = require "tycho"

---Ranks with other data would take other numbers of steps.
---@param rows integer
---@param options { size: integer, shuffle: boolean, drop_last: boolean }
local function check_alike(rows, options)
  local own = { rows, options.size, options.shuffle and 1 or 0, options.drop_last and 1 or 0 }
  local all = core.dist_ops.all_gather(ty.tensor(own)):totable()
  local function describe(rank)
    local text, numbers =
      "rank %d has %d rows with size = %d, shuffle = %s, drop_last = %s", all[rank]
    return text:format(rank, numbers[1], numbers[2], numbers[3] == 1, numbers[4] == 1)
  end
  for rank, numbers in ipairs(all) do
    if table.concat(numbers, " ") ~= table.concat(all[1], " ") then
      local message = ("batches: the ranks disagree: %s, but %s"):format(
        describe(1),
        describe(rank)
      )
      core.fail("InvalidArgument", message, "give every rank the whole data: each takes its share")
    end
  end
end

---@call ty.dist.batches(data, { size = 1, shuffle = false, drop_last = false })
---This rank's share of the batches that `ty.batches` gives for `size * ty.dist.size`.
---@example
---for x in ty.dist.batches(ty.range(1, 6), { size = 2 }) do print(ty.dist.rank, x) end
---@param data tycho.Tree
---@param options? { size: integer?, shuffle: boolean?, drop_last: boolean? }
---@return tycho.Batches
return function(data, options)
  local rank, ranks = core.join()
  local batches = ty.batches(data, options)
  if ranks == 1 then return batches end
  options = check.options("batches", options, { size = 1, shuffle = false, drop_last = false })
  options.size = math.tointeger(options.size)
  local self = readers.of[batches]
  local _ <close> = core.suspend()
  check_alike(self.rows, options)
  self.count = (self.rows // ranks + (options.drop_last and 0 or self.size - 1)) // self.size
  self.size = math.min(self.size * ranks, self.rows + 1) -- a state fits any number of ranks
  core.shard(self.reader, rank - 1, ranks, self.count)
  return batches
end
