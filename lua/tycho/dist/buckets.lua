-- The mean of gradients over all ranks, in buckets. All buckets are started and then all awaited;
-- the compiler moves each start up into the backward pass.
local core = require "tycho.core"
local dtypes = require "tycho.dtypes"

local buckets = {}

---The place of each path in the order in which the gradients become ready. Nil if all are eager.
---@param gradients tycho.Tensor[]
---@param paths string[]
---@return table<string, integer>?
function buckets.order_of(gradients, paths)
  local order = {}
  for i, gradient in ipairs(gradients) do
    order[paths[i]] = core.ready_order(gradient)
  end
  return next(order) and order or nil
end

---Lists of positions among the gradients, each of one dtype, in the order in which they fill up.
---@param gradients tycho.Tensor[]
---@param paths string[]
---@param order table<string, integer>
---@param limit integer bytes
---@return integer[][]
local function fill(gradients, paths, order, limit)
  local turns = {}
  for i, gradient in ipairs(gradients) do
    if gradient.kind == "dense" then turns[#turns + 1] = i end
  end
  table.sort(turns, function(a, b)
    local first, second = order[paths[a]] or 0, order[paths[b]] or 0
    return first < second or first == second and a < b
  end)
  local list, open = {}, {}
  for turn, i in ipairs(turns) do
    local dtype, bytes = gradients[i].dtype, dtypes.named[gradients[i].dtype].size
    for _, size in ipairs(gradients[i].shape) do
      bytes = bytes * math.abs(size) -- one that is not known yet counts as 1
    end
    local bucket = open[dtype]
    if not bucket or bucket.bytes + bytes > limit then
      bucket = { bytes = 0 }
      open[dtype], list[#list + 1] = bucket, bucket
    end
    bucket[#bucket + 1], bucket.bytes, bucket.last = i, bucket.bytes + bytes, turn
  end
  table.sort(list, function(a, b) return a.last < b.last end)
  return list
end

---Gradients of one shape must not change places unnoticed, so the ranks compare this number.
---@param bucket integer[]
---@return integer
local function digest(bucket)
  local number = 0
  for _, i in ipairs(bucket) do
    number = (number * 65599 + i) % 0x7FFFFFFF
  end
  return number
end

---@param flat tycho.Tensor
---@param bucket integer[]
---@param gradients tycho.Tensor[] gets the parts of `flat`, each in the place that it has
local function unpack_into(flat, bucket, gradients)
  local done, by_place = 0, {}
  for _, i in ipairs(bucket) do
    local place = gradients[i].place
    by_place[place] = by_place[place] or core.beside(flat, gradients[i])
    local shape, last = {}, done + gradients[i]:numel()
    for axis = 1, gradients[i].ndim do
      shape[axis] = gradients[i]:size(axis)
    end
    gradients[i], done = by_place[place][{ { done + 1, last } }]:reshape(shape), last
  end
end

---A few numbers are not worth an exchange of their own, so they join the last bucket.
---@param list integer[][]
---@param gradients tycho.Tensor[]
---@param numbers number[]
---@return integer position that it gets among the gradients
local function append(list, gradients, numbers)
  list[1] = list[1] or {}
  local last, position = list[#list], #gradients + 1
  gradients[position] = core.tensor(numbers, last[1] and gradients[last[1]].dtype or "f32")
  last[#last + 1] = position
  return position
end

---Puts its mean in the place of each gradient.
---@param gradients tycho.Tensor[] floats, which are dense or selected rows
---@param paths string[]
---@param order table<string, integer>
---@param limit integer the bytes of a bucket
---@param numbers number[] of this rank's, to average too
---@return tycho.Tensor means of the numbers
function buckets.average(gradients, paths, order, limit, numbers)
  local list, tickets = fill(gradients, paths, order, limit), {}
  local position = append(list, gradients, numbers)
  for k, bucket in ipairs(list) do
    local members = {}
    for at, i in ipairs(bucket) do
      members[at] = gradients[i]
    end
    tickets[k] = core.start_bucket(members, digest(bucket))
  end
  for i, gradient in ipairs(gradients) do
    if gradient.kind == "rows" then
      gradients[i] = core.dist_ops.all_reduce(gradient:coalesce(), { op = "mean" })
    end
  end
  for k, bucket in ipairs(list) do
    unpack_into(core.await_bucket { tickets[k] }, bucket, gradients)
  end
  return table.remove(gradients, position)
end

return buckets
