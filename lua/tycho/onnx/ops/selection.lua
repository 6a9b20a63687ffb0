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

function rules.NonMaxSuppression(n)
  local boxes, scores = n:ranked(1, 3, 3), n:ranked(2, 3, 3)
  if n:flag "center_point_box" then
    local centres, lengths = table.unpack(boxes:split({ 2, 2 }, 3))
    boxes = ty.concat({ centres - lengths / 2, centres + lengths / 2 }, 3)
  end
  local function threshold(i, default) return n:optional(i) and n:optional(i):reshape {} or default end
  return ty.nms(boxes, scores, n:scalar(3, 0), threshold(4, 0), threshold(5, -math.huge), FROM_0)
end

return rules
