-- ONNX's ops that choose elements by their order.
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"

local FROM_0 = { base = 0 }

---@type tycho.onnx.Rules
local rules = {}

function rules.TopK(n)
  local x, k = n:tensor(1), n.opset < 10 and n:int "k" or n:scalar(2)
  local axis, largest = n:axis(x.ndim, -1), n:flag("largest", 1)
  if sizes.is_known(k) then return x:topk(k, axis, { largest = largest, base = 0 }) end
  local indices = sizes.cut(x:argsort(axis, { descending = largest, base = 0 }), axis, 0, k)
  return x:gather(axis, indices, FROM_0), indices
end

-- Stable sorts by each column, from the last, put rows in the order of a dictionary.
local function order_of_rows(rows)
  if rows:size(2) == 1 then return rows:flatten():argsort(1, FROM_0) end
  local function by(order, column) return order:take(1, column:take(1, order, FROM_0):argsort()) end
  return (ty.scan(by, sizes.iota(rows:size(1)), rows:transpose():flip(1)))
end

function rules.Unique(n)
  local x = n.attributes.axis and n:tensor(1) or n:tensor(1):flatten()
  local axis = n:axis(x.ndim, 0)
  local rows = sizes.move(x, axis, 1):unsqueeze(-1):flatten(2)
  local order, count = order_of_rows(rows), rows:size(1)
  local sorted, serials = rows:take(1, order, FROM_0), sizes.iota(count)
  local is_new = sorted:ne(sorted:take(1, serials:maximum(1))):any(2) | serials:eq(0)
  local groups, firsts = is_new:cumsum(1) - 1, order[is_new]
  local counts = firsts:zeros_like():scatter_add(1, groups, groups:ones_like(), FROM_0)
  if not n:flag("sorted", 1) then
    local appearance = firsts:argsort()
    firsts, counts = firsts:take(1, appearance), counts:take(1, appearance)
    groups = appearance:argsort(1, FROM_0):take(1, groups, FROM_0)
  end
  return x:take(axis, firsts, FROM_0), firsts, groups:scatter(1, order, groups, FROM_0), counts
end

-- The corners of `[batch, boxes, 4]`, each as `[batch, 1, boxes, 2]`.
local function corners(n, boxes)
  local a, b = table.unpack(boxes:unsqueeze(2):split({ 2, 2 }, 4))
  if n:flag "center_point_box" then return a - b / 2, a + b / 2 end
  return a:minimum(b), a:maximum(b)
end

-- Of each box with the one that `chosen` names for each image and class.
local function overlap(low, high, chosen)
  local function pick(corner)
    local shape = sizes.join(sizes.shape(chosen, 1, 2), 2)
    return corner:squeeze(2):gather(2, chosen:expand(shape), FROM_0):unsqueeze(3)
  end
  local own_low, own_high = pick(low), pick(high)
  local shared = (high:minimum(own_high) - low:maximum(own_low)):relu():prod(4)
  return shared / ((high - low):prod(4) + (own_high - own_low):prod(4) - shared)
end

-- Each iteration keeps the best box that is left in every class, and its number is that box's rank.
function rules.NonMaxSuppression(n)
  local scores, most, threshold = n:ranked(2, 3, 3), n:scalar(3, 0), n:optional(4)
  local low, high = corners(n, n:ranked(1, 3, 3))
  local count = scores:size(3)
  local function goes_on(iteration, left) return iteration:lt(most) & left:any() end
  local function keep_best(iteration, left, ranks)
    local best = ty.where(left, scores, -math.huge):argmax(3, { keepdims = true, base = 0 })
    local is_best = best:eq(sizes.iota(count))
    local goes = is_best | overlap(low, high, best):gt(threshold or 0)
    return iteration + 1, left & ~goes, ty.where(is_best & left, iteration, ranks)
  end
  local left = scores:gt(n:optional(5) or -math.huge)
  local _, _, ranks = ty.while_loop(goes_on, keep_best, 0, left, scores:zeros_like "i64" + count)
  local sorted, boxes = ranks:sort(3, FROM_0)
  local kept = sorted:lt(count)
  return ty.concat({ kept:nonzero(FROM_0)[{ {}, { 1, 2 } }], boxes[kept]:unsqueeze(2) }, 2)
end

return rules
