-- ONNX's branches and loops.
--
-- Tycho's blocks give values of one shape, and ONNX's need not; such a value crosses in an array of
-- one element. Nor does an empty sequence tell the rank of its elements. Both show only as a graph
-- is imported, so each value has a slot that notes them, and the op is then built again.
--
-- A graph that cannot be imported is an error only for a run that enters it.
local core = require "tycho.core"
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"
local types = require "tycho.onnx.types"
local values = require "tycho.onnx.values"

---@type tycho.onnx.Rules
local rules = {}

---@class tycho.onnx.Slot
---@field is_sequence boolean
---@field dtype string
---@field rank integer? unknown for a sequence that has been empty so far
---@field is_boxed boolean?

local AGAIN = {}

local function until_settled(build)
  while true do
    local ok, result = pcall(build)
    if ok then return result end
    if not rawequal(result, AGAIN) then error(result, 0) end
  end
end

local function rank_of(value)
  if type(value) ~= "table" or not value.elements then return value.ndim end
  return value.elements[1] and value.elements[1].ndim
end

---@return tycho.onnx.Slot
local function slot_for(value)
  return { is_sequence = values.is_sequence(value), dtype = value.dtype, rank = rank_of(value) }
end

local function pack(slot, value)
  if slot.is_sequence then return slot.rank and values.array(value, slot.rank) or ty.tensor(0) end
  local x = values.tensor(value)
  return slot.is_boxed and values.array { elements = { x }, dtype = x.dtype } or x
end

local function unpack(slot, packed)
  if slot.is_sequence then return slot.rank and packed or { elements = {}, dtype = slot.dtype } end
  return slot.is_boxed and packed:get(1) or packed
end

local function map(f, slots, list)
  return sizes.times(#slots, function(i) return f(slots[i], list[i]) end)
end

---Packs what a graph gave, unless a slot has had to change.
---@param earlier tycho.Tensor[] what the loop carried in, or the first branch gave
---@param agree fun(a: tycho.Tensor, b: tycho.Tensor, axis: integer): boolean
local function pack_results(slots, results, earlier, agree)
  if #results ~= #slots then faults.invalid("a graph gives %d values, not %d", #results, #slots) end
  local packed, has_changed = {}, false
  for i, slot in ipairs(slots) do
    local own = slot_for(results[i])
    sizes.demand(own.is_sequence == slot.is_sequence, "a value is a tensor and also a sequence")
    if slot.rank and own.rank and own.rank ~= slot.rank then
      faults.unimplemented(
        "value %d of its graph has %d axes or %d, as it runs",
        i,
        slot.rank,
        own.rank
      )
    elseif own.rank and not slot.rank then
      slot.rank, slot.dtype, has_changed = own.rank, own.dtype, true
    end
    packed[i] = pack(slot, results[i])
    for axis = 1, packed[i].kind == "dense" and packed[i].ndim or 0 do
      if not agree(packed[i], earlier[i], axis) then
        slot.is_boxed, has_changed = true, true
      end
    end
  end
  if has_changed then error(AGAIN) end
  return packed
end

local function may_agree(a, b, axis)
  return a.shape[axis] == b.shape[axis] or a.shape[axis] < 0 or b.shape[axis] < 0
end

local function must_agree(a, b, axis)
  return a.shape[axis] == b.shape[axis] and core.onnx_symbol(a, axis) == core.onnx_symbol(b, axis)
end

---A value of the same kind, dtype and rank, and of the same sizes where those are known.
---@param x tycho.Tensor
local function stand_in(x)
  if x.kind == "array" then return ty.array(x.shape, x.dtype) end
  return ty.zeros(
    sizes.times(x.ndim, function(axis) return math.max(x.shape[axis], 0) end),
    x.dtype
  )
end

---What `give` gives, unless `is_entered` holds and the failure is raised.
---@param is_entered tycho.Tensor
---@param failure tycho.onnx.Failure
---@param give fun(): any[]
---@return any[]
local function unless_entered(is_entered, failure, give)
  local slots, packed
  local function avoid()
    local results = give()
    slots = sizes.times(#results, function(i) return slot_for(results[i]) end)
    packed = map(pack, slots, results)
    return packed
  end
  local function enter()
    failure.defer()
    return sizes.times(#packed, function(i) return stand_in(packed[i]) end)
  end
  local results = ty.cond(~is_entered, avoid, enter)
  return map(unpack, slots, results)
end

---Gives the results of `ty.cond` on the two graphs. `progress.branch` says where it has got to.
local function both_branches(n, test, graphs, progress)
  local slots, first = {}, {}
  local function if_true()
    progress.branch = 1
    local results = n.run(graphs[1], {})
    for i, result in ipairs(results) do
      slots[i] = slots[i] or slot_for(result)
    end
    first = map(pack, slots, results)
    return first
  end
  local function if_false()
    progress.branch = 2
    local results = n.run(graphs[2], {})
    -- Of two ranks a program can have only one: that which the model declares, or else the first.
    for i, slot in ipairs(slots) do
      local rank = results[i] and rank_of(results[i])
      if rank and slot.rank and rank ~= slot.rank and rank == n.declared_rank(i) then
        progress.branch = 1
      end
    end
    return pack_results(slots, results, first, may_agree)
  end
  local packed = until_settled(function() return ty.cond(test, if_true, if_false) end)
  return map(unpack, slots, packed)
end

function rules.If(n)
  local test = n:tensor(1)
  local graphs = { n:attribute("then_branch", "g"), n:attribute("else_branch", "g") }
  if values.is_constant(test) then
    return table.unpack(n.run(graphs[n:scalar(1) and 1 or 2], {}))
  end
  test = test:reshape {}
  local progress = {}
  local results, failure = n.attempt(both_branches, n, test, graphs, progress)
  if not failure then return table.unpack(results) end
  if not progress.branch then failure.raise() end
  local function other() return n.run(graphs[3 - progress.branch], {}) end
  return table.unpack(unless_entered(progress.branch == 1 and test or test:bnot(), failure, other))
end

---Gives the last carried values, and then each of the further results of `body`, stacked.
---@param initial any[]
---@param count integer of those further results
---@param test fun(iteration: tycho.Tensor, carried: any[]): tycho.Tensor
---@param body fun(iteration: tycho.Tensor, carried: any[]): any[]
---@return any[]
local function loop(initial, count, test, body)
  local all, shapes = sizes.join(initial, sizes.times(count, { elements = {}, dtype = "f32" })), {}
  local slots = sizes.times(#all, function(i) return slot_for(all[i]) end)
  local function ask(iteration, packed) return test(iteration, map(unpack, slots, packed)) end
  local function step(iteration, packed)
    local carried = map(unpack, slots, packed)
    local results = body(iteration, table.move(carried, 1, #initial, 1, {}))
    for i = #initial + 1, #results do
      local x = values.tensor(results[i])
      shapes[i] = x.shape
      results[i] = core.role(carried[i]) and carried[i]:push(x)
        or { elements = { x }, dtype = x.dtype }
    end
    return iteration + 1, pack_results(slots, results, packed, must_agree)
  end
  local function build()
    for i = #initial + 1, #all do
      all[i] = { elements = {}, dtype = slots[i].dtype }
    end
    return (select(2, ty.while_loop(ask, step, 0, map(pack, slots, all))))
  end
  local results = map(unpack, slots, until_settled(build))
  for i = #initial + 1, #all do
    local stacked, shape = results[i]:stack(), shapes[i]
    local function size(axis)
      return (shape[axis - 1] or -1) < 0 and stacked:size(axis) or shape[axis - 1]
    end
    results[i] = stacked:reshape(sizes.times(stacked.ndim, size))
  end
  return results
end

---What a graph gives for each iteration, stacked for none. Only its declared type can tell.
---@param output table a ValueInfoProto
local function no_rows(output)
  local declared = output.type and output.type.tensor_type or {}
  local dims = declared.shape and declared.shape.dim or {}
  local shape = sizes.times(#dims, function(i) return math.max(dims[i].dim_value or 0, 0) end)
  return ty.zeros(sizes.join(0, shape), types.dtype(declared.elem_type or types.CODES.f32))
end

---Like `loop`, but a body that cannot be imported fails only in a run that enters it.
---@param n tycho.onnx.Node
---@param graph table of the body
---@param is_sure boolean whether every run does
local function loop_if_entered(n, graph, is_sure, initial, test, body)
  sizes.demand(#graph.output >= #initial, "its graph has too few outputs")
  local count = #graph.output - #initial
  local results, failure = n.attempt(loop, initial, count, test, body)
  if not failure then return results end
  if is_sure then failure.raise() end
  local function unchanged()
    local rows = sizes.times(count, function(i) return no_rows(graph.output[#initial + i]) end)
    return sizes.join(initial, rows)
  end
  return unless_entered(test(ty.tensor(0), initial), failure, unchanged)
end

local function inputs_of(n, from, to)
  return sizes.times(to - from + 1, function(i) return n:value(from + i - 1) end)
end

-- Without a condition as input, the one that the body gives is not heeded.
function rules.Loop(n)
  local graph, most, condition = n:attribute("body", "g"), n:scalar(1, false), n:optional(2)
  sizes.demand(most ~= false or condition ~= nil, "it has neither a count nor a condition")
  local initial = sizes.join((condition or ty.tensor(true)):reshape {}, inputs_of(n, 3, n.count))
  local function test(iteration, carried)
    if not (most and condition) then return most and iteration:lt(most) or carried[1] end
    return iteration:lt(most) & carried[1]
  end
  local function body(iteration, carried)
    local results = n.run(graph, sizes.join(iteration, carried))
    results[1] = values.tensor(results[1]):reshape {}
    return results
  end
  local is_sure = (not most or sizes.is_known(most) and most > 0)
    and (not condition or values.is_constant(condition) and n:scalar(2))
  return table.unpack(loop_if_entered(n, graph, is_sure, initial, test, body), 2)
end

function rules.Scan(n)
  local graph, scanned = n:attribute("body", "g"), n:int "num_scan_inputs"
  sizes.demand(
    scanned >= 1 and scanned <= n.count,
    "num_scan_inputs must be from 1 to the number of inputs"
  )
  local states = n.count - scanned
  local axes, backward =
    n:ints("scan_input_axes", scanned, 0), n:ints("scan_input_directions", scanned, 0)
  local xs = sizes.times(scanned, function(i)
    local x = n:tensor(states + i)
    x = sizes.move(x, sizes.axis(axes[i], x.ndim), 1)
    return backward[i] ~= 0 and x:flip(1) or x
  end)
  local length, count = sizes.of(xs[1], 1), #graph.output - states
  for _, x in ipairs(xs) do
    sizes.demand(sizes.eq(sizes.of(x, 1), length), "the scanned inputs differ in length")
  end
  local function body(iteration, carried)
    local slices = sizes.times(
      scanned,
      function(i) return xs[i]:take(1, iteration, { base = 0 }) end
    )
    return n.run(graph, sizes.join(carried, slices))
  end
  local function test(iteration) return iteration:lt(length) end
  local is_sure = sizes.is_known(length) and length > 0
  local results = loop_if_entered(n, graph, is_sure, inputs_of(n, 1, states), test, body)
  axes, backward = n:ints("scan_output_axes", count, 0), n:ints("scan_output_directions", count, 0)
  for i = 1, count do
    local y = backward[i] ~= 0 and results[states + i]:flip(1) or results[states + i]
    results[states + i] = sizes.move(y, 1, sizes.axis(axes[i], y.ndim))
  end
  return table.unpack(results)
end

return rules
