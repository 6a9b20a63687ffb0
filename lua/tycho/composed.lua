-- Ops whose arguments the op table cannot describe, written over the public ones. A size here is
-- an integer, or an i64 scalar if it is known only at run time.
local check = require "tycho.check"
local core = require "tycho.core"

local ops = core.ops

local composed = {}

local function sizes_of(x)
  local sizes = {}
  for axis = 1, x.ndim do
    sizes[axis] = x:size(axis)
  end
  return sizes
end

local function show(x)
  return ("%s[%s]"):format(x.dtype, table.concat(x.shape, ", "):gsub("%-1", "?"))
end

local function margin(what, size)
  return core.role(size) and size or check.count("pad: " .. what, size, 0)
end

local function pad_axis(x, axis, pair, value)
  local is_pair = type(pair) == "table" and #pair == 2
  check.that(is_pair, "pad: the padding of an axis", "{ before, after }", pair)
  local function block(size)
    local sizes = sizes_of(x)
    sizes[axis] = size
    return core.beside(ops.full({}, value, x.dtype), x):expand(sizes)
  end
  local before, after = margin("before", pair[1]), margin("after", pair[2])
  if before == 0 and after == 0 then return x end
  return ops.concat({ block(before), x, block(after) }, axis)
end

---Surrounds `x` with a value, by default 0.
---@param x tycho.Tensor
---@param padding table `{ before, after }` for the last axis, or a list of such pairs, one an axis
---@param options? { value: number|boolean|tycho.Tensor? }
---@return tycho.Tensor
function composed.pad(x, padding, options)
  check.tensor("pad: x", x)
  check.that(type(padding) == "table", "pad: the padding", "a table", padding)
  local value = check.options("pad", options, { value = check.ANY }).value or 0
  local is_scalar = type(value) == "number" or value == true or core.role(value) and value.ndim == 0
  check.that(is_scalar, "pad: value", "a number or a scalar", value)
  if x.ndim == 0 then check.refuse("pad: %s has no axis", show(x)) end
  x = x:expand(sizes_of(x)) -- a variable must not be returned as it is
  if type(padding[1]) ~= "table" then return pad_axis(x, x.ndim, padding, value) end
  if #padding ~= x.ndim then
    check.refuse("pad: %s needs a pair for each of its %d axes, not %d", show(x), x.ndim, #padding)
  end
  for axis = 1, #padding do
    x = pad_axis(x, axis, padding[axis], value)
  end
  return x
end

---A tensor like `x`, with `value` in the part that `x[index]` reads. `value` broadcasts to it.
---@param x tycho.Tensor
---@param index integer|table|tycho.Tensor
---@param value number|boolean|tycho.Tensor
---@return tycho.Tensor
function composed.put(x, index, value)
  check.tensor("put: x", x)
  check.that(type(index) ~= "string", "put: the index", "a number, a table or a tensor", index)
  local is_scalar = type(value) == "number" or type(value) == "boolean"
  check.that(is_scalar or core.role(value), "put: value", "a tensor or a number", value)
  if type(value) == "boolean" then value = ops.full({}, value) end
  local _ = x[index] -- refuses a bad index in the terms of x
  local places = core.beside(ops.range(1, x:numel()), x):reshape(sizes_of(x))[index]
  if not is_scalar and value.ndim == 0 then value = core.beside(value, x) end
  if not is_scalar then value = value:expand(sizes_of(places)):flatten() end
  return x:flatten():scatter(1, places:flatten(), value):reshape(sizes_of(x))
end

-- A term of einsum is a list of labels, one for each axis of its tensor `x`. A label is a letter,
-- or for an axis under "..." its distance from the last of those.

local function position(list, wanted)
  for i, label in ipairs(list) do
    if label == wanted then return i end
  end
end

local function filter(list, test)
  local kept = {}
  for _, label in ipairs(list) do
    if test(label) then kept[#kept + 1] = label end
  end
  return kept
end

local function join(...)
  local all = {}
  for _, list in ipairs { ... } do
    table.move(list, 1, #list, #all + 1, all)
  end
  return all
end

---@return table labels
---@return integer dots how many axes the dots stand for
local function read_labels(text, count_dots)
  local before, dots, after = text:match "^([A-Za-z]*)(%.*)([A-Za-z]*)$"
  if dots ~= "" and dots ~= "..." then
    check.refuse("einsum: '%s' must be letters, with at most one '...'", text)
  end
  local labels, count = {}, dots == "" and 0 or count_dots(#before + #after)
  for letter in (before .. "." .. after):gmatch "." do
    if letter ~= "." then labels[#labels + 1] = letter end
    for distance = letter == "." and count or 0, 1, -1 do
      labels[#labels + 1] = distance
    end
  end
  return labels, count
end

local function read_terms(text, operands)
  local terms, most_dots, count = {}, 0, select(2, text:gsub(",", "")) + 1
  if count ~= operands.n then
    check.refuse("einsum: '%s' names %d operands, but there are %d", text, count, operands.n)
  end
  for part in (text .. ","):gmatch "([^,]*)," do
    local x = operands[#terms + 1]
    check.tensor(("einsum: operand %d"):format(#terms + 1), x)
    local term, dots = read_labels(part, function(letters) return x.ndim - letters end)
    if #term ~= x.ndim then
      check.refuse(
        "einsum: '%s' does not name the axes of operand %d, %s",
        part,
        #terms + 1,
        show(x)
      )
    end
    term.x, terms[#terms + 1], most_dots = x, term, math.max(most_dots, dots)
  end
  return terms, most_dots
end

-- Without an arrow, the result has the dots and then the letters that occur once, in order.
local function implied_result(text)
  local letters = {}
  for letter in text:gmatch "[A-Za-z]" do
    if select(2, text:gsub(letter, "")) == 1 then letters[#letters + 1] = letter end
  end
  table.sort(letters, function(a, b) return a:byte() < b:byte() end)
  return "..." .. table.concat(letters)
end

-- A size of 1 gives way to any other, and one that is known only at run time to a number.
local function measure(terms)
  local sizes = {}
  for number, term in ipairs(terms) do
    for axis, label in ipairs(term) do
      local old, new = sizes[label], term.x:size(axis)
      local are_numbers = type(old) == "number" and type(new) == "number"
      local may_broadcast = (old == 1 or new == 1) and position(term, label) == axis
      if are_numbers and old ~= new and not may_broadcast then
        local name = type(label) == "number" and "..." or label
        check.refuse(
          "einsum: '%s' has size %d, but %d in operand %d, %s",
          name,
          old,
          new,
          number,
          show(term.x)
        )
      end
      if not old or old == 1 or type(new) == "number" and new ~= 1 then sizes[label] = new end
    end
  end
  return sizes
end

local function lookup(labels, sizes)
  local shape = {}
  for i, label in ipairs(labels) do
    shape[i] = sizes[label]
  end
  return shape
end

local function product(labels, sizes)
  local count = 1
  for i, label in ipairs(labels) do
    count = i == 1 and sizes[label] or count * sizes[label]
  end
  return count
end

-- The tensor of a term, with its axes in the order of `labels`. A repeated label takes a diagonal.
local function arrange(term, labels, sizes)
  local order, merged, x = {}, {}, term.x
  local repeats = {}
  for i, label in ipairs(labels) do
    repeats[i] = filter(term, function(other) return other == label end)
    merged[i] = product(repeats[i], sizes)
    for axis, other in ipairs(term) do
      if other == label then order[#order + 1] = axis end
    end
  end
  x = x:permute(order)
  if #labels == #term then return x end
  x = x:reshape(merged)
  for axis, label in ipairs(labels) do
    local step = 1
    for _ = 2, #repeats[axis] do
      step = step * sizes[label] + 1
    end
    if #repeats[axis] > 1 then x = x:take(axis, core.beside(ops.range(1, merged[axis], step), x)) end
  end
  return x
end

-- A term with each label once, and summed over those that are not in `needed`.
local function reduce(term, needed, sizes)
  local distinct = {}
  for axis, label in ipairs(term) do
    if position(term, label) == axis then distinct[#distinct + 1] = label end
  end
  local x, axes = arrange(term, distinct, sizes), {}
  for axis, label in ipairs(distinct) do
    if not position(needed, label) then axes[#axes + 1] = axis end
  end
  local reduced = filter(distinct, function(label) return position(needed, label) end)
  reduced.x = #axes > 0 and x:sum(axes) or x
  return reduced
end

-- Two terms become one by a batch of matrix products.
local function contract(a, b, needed, sizes)
  a, b = reduce(a, join(needed, b), sizes), reduce(b, join(needed, a), sizes)
  local batch = filter(a, function(label) return position(b, label) and position(needed, label) end)
  local inner = filter(a, function(label) return not position(needed, label) end)
  local rows = filter(a, function(label) return not position(b, label) end)
  local columns = filter(b, function(label) return not position(a, label) end)
  local function matrices(term, first, second)
    local shape = { product(batch, sizes), product(first, sizes), product(second, sizes) }
    return arrange(term, join(batch, first, second), sizes):reshape(shape)
  end
  local left, right = matrices(a, rows, inner), matrices(b, inner, columns)
  local term = join(batch, rows, columns)
  term.x = (#inner > 0 and left:matmul(right) or left * right):reshape(lookup(term, sizes))
  return term
end

---Sums of products in Einstein's notation, such as `"bij,bjk->bik"`. Operands are multiplied from
---left to right. `...` stands for the other axes, and sizes of 1 broadcast.
---@param spec string
---@param ... tycho.Tensor
---@return tycho.Tensor
function composed.einsum(spec, ...)
  check.that(type(spec) == "string", "einsum: the spec", "a string", spec)
  spec = spec:gsub(" ", "")
  local inputs, output = spec:match "^(.-)%->(.*)$"
  local terms, dots = read_terms(inputs or spec, table.pack(...))
  local result = read_labels(output or implied_result(spec), function() return dots end)
  local sizes = measure(terms)
  for i, label in ipairs(result) do
    if not sizes[label] then check.refuse("einsum: no operand has the result's '%s'", label) end
    if position(result, label) < i then check.refuse("einsum: the result has '%s' twice", label) end
  end
  for _, term in ipairs(terms) do
    term.x = term.x:expand(lookup(term, sizes))
  end
  local total = terms[1]
  for i = 2, #terms do
    total = contract(total, terms[i], join(result, table.unpack(terms, i + 1)), sizes)
  end
  return arrange(reduce(total, result, sizes), result, sizes)
end

return composed
