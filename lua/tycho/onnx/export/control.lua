-- Writes branches and loops, and arrays as sequences.
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"
local types = require "tycho.onnx.types"

---@type tycho.onnx.Writers
local writers = {}

function writers.fused(g, op, ...) return table.unpack(g:export(op, 1, { ... })) end
writers.engine = writers.fused

function writers.check(g, op, pred)
  local kind = op.name == "fault" and op.attrs.kind or "PreconditionNotMet"
  g:forbid(g:any(g:negate(pred)), kind, op.attrs.message)
end
writers.fault = writers.check

-- An If must have a result, also if it is there only for a check.
writers["if"] = function(g, op, test, ...)
  local is_bare = #op.results == 0
  local function branch(index, arguments)
    local inner = g:inner(test)
    local results = inner:export(op, index, arguments)
    return inner:finish({}, is_bare and { test } or results, is_bare and op.inputs or op.results)
  end
  local inputs = { test, then_branch = branch(1, { ... }), else_branch = branch(2, { ... }) }
  return g:add("If", inputs, is_bare and 1 or #op.results)
end

-- ONNX tests after each iteration, so the test is written once before the loop and once inside it.
writers["while"] = function(g, op, ...)
  local captured = { select(#op.results + 1, ...) } -- only after passes
  local function test(graph, carried)
    local results = graph:export(op, 1, sizes.join(carried, captured))
    if op.blocks[1][#op.blocks[1]].inputs[1].ndim > 0 then
      results[1] = graph:add("Squeeze", { results[1] })
    end
    return results
  end
  local function iterate(inner, _, carried)
    return test(inner, inner:export(op, 2, sizes.join(carried, captured)))
  end
  local initial = test(g, table.move({ ... }, 1, #op.results, 1, {}))
  return g:loop("", table.remove(initial, 1), initial, op.results, iterate)
end

function writers.unstack(g, _, x) return g:add("SplitToSequence", { x, keepdims = false }) end

function writers.array_push(g, _, array, x) return g:add("SequenceInsert", { array, x }) end

function writers.array_pop(g, _, array)
  return g:add("SequenceErase", { array }), g:add("SequenceAt", { array, -1 })
end

function writers.array_length(g, _, array) return g:add("SequenceLength", { array }) end

-- ONNX would count what is negative from the end, so there an index of 0 is past the end.
local function position(g, array, index)
  local length = g:add("SequenceLength", { array })
  local at = g:add("Add", { index, g:add("Where", { g:add("Greater", { index, 0 }), -1, length }) })
  return g:add("Where", { g:add("Less", { at, 0 }), length, at })
end

function writers.array_get(g, _, array, index)
  return g:add("SequenceAt", { array, position(g, array, index) })
end

-- Builds an array of the length of another, an element at a time.
local function map(g, op, array, element)
  local function iterate(inner, i, carried)
    local longer = inner:add("SequenceInsert", { carried[1], element(inner, i) })
    return { g:constant(true, "bool"), longer }
  end
  local empty = g:add("SequenceEmpty", { dtype = types.CODES[op.results[1].dtype] })
  return g:loop(g:add("SequenceLength", { array }), "", { empty }, op.results, iterate)
end

function writers.array_put(g, _, array, index, x)
  local at = position(g, array, index)
  return g:add("SequenceInsert", { g:add("SequenceErase", { array, at }), x, at })
end

function writers.array_zeros(g, op, array)
  return map(g, op, array, function(inner, i)
    local shape = inner:add("Shape", { inner:add("SequenceAt", { array, i }) })
    return inner:add("Expand", { g:constant(0, op.results[1].dtype), shape })
  end)
end

function writers.array_add(g, op, a, b)
  return map(
    g,
    op,
    a,
    function(inner, i)
      return inner:add(
        "Add",
        { inner:add("SequenceAt", { a, i }), inner:add("SequenceAt", { b, i }) }
      )
    end
  )
end

-- ONNX cannot join an empty sequence.
function writers.array_stack(g, op, array)
  local result, some, none = op.results[1], g:inner(), g:inner()
  local shape = sizes.times(
    result.ndim,
    function(axis) return axis > 1 and math.max(result.shape[axis], 0) or 0 end
  )
  local stacked = some:add("ConcatFromSequence", { array, axis = 0, new_axis = true })
  return g:add("If", {
    g:add("Greater", { g:add("SequenceLength", { array }), 0 }),
    then_branch = some:finish({}, { stacked }, { result }),
    else_branch = none:finish({}, { g:initializer(ty.zeros(shape, result.dtype)) }, { result }),
  })
end

return writers
