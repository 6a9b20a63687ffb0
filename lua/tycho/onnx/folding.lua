-- Shape arithmetic on lists, which leaves only scalars in the program. Each rule is tried when a
-- node has a list among its inputs, and gives nothing if the ordinary rule must do the work.
local sizes = require "tycho.onnx.sizes"
local values = require "tycho.onnx.values"

local LONGEST = 64

---@type tycho.onnx.Rules
local folding = {}

-- Lists compute with Lua's integers, which neither hold every u64 nor wrap round as a narrow
-- integer does.
local function holds_sizes(dtype) return dtype == "i64" or dtype == "i32" or dtype == "bool" end

---@return any[]?
local function items_of(value)
  if values.is_list(value) then return value.items end
  local fits = values.is_constant(value) and value.kind == "dense" and value.ndim <= 1
  if fits and value:numel() <= LONGEST and holds_sizes(value.dtype) then
    return values.items(value)
  end
end

---@param f function of one element of each input; it gives nil to decline
---@param dtype? string of the result, if not that of the last input
local function elementwise(f, arity, dtype)
  return function(n)
    local lists, length, ndim, results = {}, 1, 0, {}
    for i = 1, arity do
      lists[i] = n.count == arity and items_of(n.inputs[i])
      if not lists[i] or n.inputs[i].dtype == "bool" and (i > 1 or arity < 3) then return end
      if #lists[i] ~= 1 and length ~= 1 and #lists[i] ~= length then return end
      length, ndim = #lists[i] == 1 and length or #lists[i], math.max(ndim, n.inputs[i].ndim)
    end
    for at = 1, length do
      local function item(i) return lists[i][math.min(at, #lists[i])] end
      results[at] = f(table.unpack(sizes.times(arity, item)))
      if results[at] == nil then return end
    end
    return values.list(results, dtype or n.inputs[arity].dtype, ndim == 0)
  end
end

folding.Add = elementwise(sizes.add, 2)
folding.Sub = elementwise(sizes.sub, 2)
folding.Mul = elementwise(sizes.mul, 2)
folding.Min = elementwise(sizes.min, 2)
folding.Max = elementwise(sizes.max, 2)
folding.Equal = elementwise(sizes.eq, 2, "bool")
folding.Less = elementwise(sizes.lt, 2, "bool")
folding.Greater = elementwise(function(a, b) return sizes.lt(b, a) end, 2, "bool")
folding.Where = elementwise(sizes.where, 3)
folding.Div = elementwise(function(a, b)
  if sizes.is_natural(a) and sizes.is_natural(b) and b ~= 0 then return sizes.div(a, b) end
end, 2)

function folding.Cast(n)
  local list, dtype = n:value(1), n:dtype "to"
  local keeps = dtype == "i64" or dtype == "i32"
  if values.is_list(list) and list.dtype ~= "bool" and keeps then
    return values.list(list.items, dtype, list.ndim == 0)
  end
end

function folding.Concat(n)
  local all = {}
  for i = 1, n.count do
    local items = items_of(n.inputs[i])
    if not items or n.inputs[i].ndim ~= 1 or #all + #items > LONGEST then return end
    all = sizes.join(all, items)
  end
  n:axis(1)
  return values.list(all, n.inputs[1].dtype)
end

function folding.Gather(n)
  local list, indices, chosen = n:value(1), items_of(n.inputs[2]), {}
  if not (values.is_list(list) and indices and sizes.are_known(indices)) then return end
  n:axis(list.ndim, 0)
  for i, index in ipairs(indices) do
    chosen[i] = list.items[sizes.wrap(index, #list.items) + 1]
    if chosen[i] == nil then return end
  end
  return values.list(chosen, list.dtype, n.inputs[2].ndim == 0)
end

function folding.Slice(n)
  local list = n:value(1)
  if not values.is_list(list) or list.ndim ~= 1 then return end
  local range = sizes.join(n:sizes(2, "starts"), n:sizes(3, "ends"), n:list(5) or 1)
  if #range ~= 3 or not sizes.are_known(range) or range[3] ~= 1 then return end
  local count = #list.items
  local start, stop = math.max(sizes.wrap(range[1], count), 0), sizes.wrap(range[2], count)
  if start >= count then return end
  return values.list(table.move(list.items, start + 1, math.min(stop, count), 1, {}), list.dtype)
end

function folding.Unsqueeze(n)
  local list = n:value(1)
  if values.is_list(list) and list.ndim == 0 and #n:sizes(2, "axes") == 1 then
    return values.list(list.items, list.dtype)
  end
end

function folding.Squeeze(n)
  local list = n:value(1)
  if values.is_list(list) and #list.items == 1 then
    return values.list(list.items, list.dtype, true)
  end
end

function folding.Reshape(n)
  local list, shape = n:value(1), items_of(n.inputs[2])
  if not (values.is_list(list) and shape) then return end
  local keeps = #shape == 1 and (shape[1] == -1 or shape[1] == #list.items)
  if keeps or #shape == 0 and #list.items == 1 then
    return values.list(list.items, list.dtype, #shape == 0)
  end
end

function folding.ReduceProd(n)
  local list = n:value(1)
  if values.is_list(list) and list.ndim == 1 and not n:flag "noop_with_empty_axes" then
    return values.list({ sizes.product(list.items) }, list.dtype, not n:flag("keepdims", 1))
  end
end

return folding
