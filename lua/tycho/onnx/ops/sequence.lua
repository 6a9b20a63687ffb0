-- ONNX's sequences and optional values.
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"
local values = require "tycho.onnx.values"

---@type tycho.onnx.Rules
local rules = {}

-- A longer sequence becomes an array.
local MOST_UNROLLED = 256

---@return any sequence, tycho.Tensor[]? elements if they are known
local function sequence_of(n)
  local sequence = n:value(1)
  sizes.demand(values.is_sequence(sequence), "input 1 must be a sequence")
  return sequence, type(sequence) == "table" and sequence.elements or nil
end

local function place(position, length, last)
  if position < -length or position >= last then
    faults.invalid("the position %d is outside a sequence of %d", position, length)
  end
  return sizes.wrap(position, length) + 1
end

function rules.SequenceEmpty(n) return { elements = {}, dtype = n:dtype("dtype", "f32") } end

function rules.SequenceConstruct(n) return { elements = n:all(), dtype = n:tensor(1).dtype } end

function rules.SequenceLength(n)
  local sequence, elements = sequence_of(n)
  return elements and ty.tensor(#elements) or sequence:length()
end

function rules.SequenceAt(n)
  local position, sequence, elements = n:scalar(2), sequence_of(n)
  if elements and sizes.is_known(position) then
    return elements[place(position, #elements, #elements)]
  end
  return values.array(sequence):get(sizes.where(sizes.lt(position, 0), position, position + 1))
end

function rules.SequenceInsert(n)
  local x, sequence, elements = n:tensor(2), sequence_of(n)
  local is_long = not elements or #elements >= MOST_UNROLLED
  if is_long and not n.inputs[3] then return values.array(sequence):push(x) end
  local position = n:scalar(3, elements and #elements)
  if not (elements and sizes.is_known(position)) then
    faults.unimplemented "at run time, a sequence can grow only at its end"
  end
  local longer = sizes.join(elements)
  table.insert(longer, place(position, #elements, #elements + 1), x)
  return { elements = longer, dtype = x.dtype }
end

function rules.SequenceErase(n)
  local position, sequence, elements = n:scalar(2, -1), sequence_of(n)
  if not elements and position == -1 then return (sequence:pop()) end
  if not (elements and sizes.is_known(position)) then
    faults.unimplemented "at run time, a sequence can shrink only at its end"
  end
  local shorter = sizes.join(elements)
  table.remove(shorter, place(position, #elements, #elements))
  return { elements = shorter, dtype = sequence.dtype }
end

function rules.ConcatFromSequence(n)
  local is_new, sequence, elements = n:flag "new_axis", sequence_of(n)
  sizes.demand(not elements or #elements > 0, "the sequence is empty")
  if elements then
    return (is_new and ty.stack or ty.concat)(
      elements,
      n:axis(elements[1].ndim + (is_new and 1 or 0))
    )
  end
  local axis = n:axis(sequence.ndim + (is_new and 1 or 0))
  if is_new then return sizes.move(sequence:stack(), 1, axis) end
  local function remain(rest) return rest:length():gt(0) end
  local function join_last(rest, joined)
    local shorter, last = rest:pop()
    return shorter, joined:put(1, ty.concat({ last, joined:get(1) }, axis))
  end
  local rest, last = sequence:pop()
  return select(
    2,
    ty.while_loop(remain, join_last, rest, values.array { elements = { last }, dtype = last.dtype })
  ):get(1)
end

-- Parts of one length, or of the last what is left.
local function split_evenly(x, axis, length, keeps_axis)
  local total = sizes.of(x, axis)
  local count = sizes.ceil_div(total, length)
  local function part(i)
    local cut = sizes.cut(x, axis, i * length, sizes.min((i + 1) * length, total))
    return keeps_axis and cut or cut:squeeze(axis)
  end
  if sizes.is_known(count) and count <= MOST_UNROLLED then
    return { elements = sizes.times(count, function(i) return part(i - 1) end), dtype = x.dtype }
  end
  local function remain(parts) return parts:length():lt(count) end
  local function add(parts) return parts:push(part(parts:length())) end
  return ty.while_loop(
    remain,
    add,
    ty.array(sizes.times(keeps_axis and x.ndim or x.ndim - 1, -1), x.dtype)
  )
end

function rules.SplitToSequence(n)
  local x, split = n:tensor(1), n.inputs[2]
  local axis, parts, start = n:axis(x.ndim, 0), {}, 0
  if not split or split.ndim == 0 then
    return split_evenly(x, axis, n:scalar(2, 1), split or n:flag("keepdims", 1))
  end
  for i, length in ipairs(n:sizes(2)) do
    parts[i], start = sizes.cut(x, axis, start, start + length), start + length
  end
  return { elements = parts, dtype = x.dtype }
end

-- No input of a program is optional, so what is there is known at import.
function rules.OptionalHasElement(n) return ty.tensor(n.inputs[1] ~= nil) end

function rules.OptionalGetElement(n) return n:value(1) end

return rules
