-- A model for an engine. ONNX leaves a bad index or divisor to the runtime, which may count from
-- the end, read elsewhere or raise a signal. So here they are replaced by harmless ones, and one
-- more output tells that there were some. src/lower/engine_ops.c lists the same ops.
local Graph = require "tycho.onnx.export.graph"
local arrange = require "tycho.onnx.export.arrange"
local elementwise = require "tycho.onnx.export.elementwise"
local export = require "tycho.onnx.export"
local ty = require "tycho"
local types = require "tycho.onnx.types"

---@alias tycho.onnx.Flag fun(g: tycho.onnx.Graph, is_bad: string)

---@param name string
---@param flag tycho.onnx.Flag
local function with_safe_indices(name, flag)
  return function(g, op, x, indices, ...)
    local first = op.attrs.base
    local beyond = g:add("Add", { g:size(x, op.attrs.axis), first })
    local below = g:add("Less", { indices, first })
    local is_bad = g:add("Or", { below, g:add("GreaterOrEqual", { indices, beyond }) })
    flag(g, is_bad)
    return arrange[name](g, op, x, g:add("Where", { is_bad, first, indices }), ...)
  end
end

-- The least integer divided by -1 raises a signal too, though it is no fault. A runtime's quotient
-- is rounded towards zero, and Lua's down.
local function divide(g, op, a, b, flag)
  local dtype, divisor = op.results[1].dtype, g:number(b)
  a, b = g:cast(a, "i64"), g:cast(b, "i64")
  local is_zero, negates = g:add("Equal", { b, 0 }), g:add("Equal", { b, -1 })
  if not divisor or divisor == 0 then flag(g, is_zero) end
  a = g:add("Where", { negates, g:add("Sub", { 0, a }), a })
  b = g:add("Where", { g:add("Or", { is_zero, negates }), 1, b })
  local quotient = g:add("Div", { a, b })
  local rest = g:add("Sub", { a, g:add("Mul", { quotient, b }) })
  local opposed = g:add("Xor", { g:add("Less", { rest, 0 }), g:add("Less", { b, 0 }) })
  local is_above = g:add("And", { opposed, g:add("Not", { g:add("Equal", { rest, 0 }) }) })
  local step = g:cast(is_above, "i64")
  if op.name == "idiv" then return g:cast(g:add("Sub", { quotient, step }), dtype) end
  return g:cast(g:add("Add", { rest, g:add("Mul", { step, b }) }), dtype)
end

---@param prog userdata without branches and loops
---@return table model, boolean has_guards
return function(prog)
  local graph, count
  local function flag(g, is_bad)
    local any = g:add("ReduceMax", { g:cast(is_bad, "i32"), keepdims = false })
    graph, count = g, count and g:add("Add", { count, any }) or any
  end
  local writers = {}
  for _, name in ipairs { "take", "sparse_take", "gather", "index_add", "scatter_add" } do
    writers[name] = with_safe_indices(name, flag)
  end
  for _, name in ipairs { "idiv", "mod" } do
    writers[name] = function(g, op, a, b)
      if types.is_float(op.results[1]) then return elementwise[name](g, op, a, b) end
      return divide(g, op, a, b, flag)
    end
  end
  local model = export(prog, writers)
  if graph then table.insert(model.graph.output, Graph.describe(count, ty.tensor(0, "i32"))) end
  return model, graph ~= nil
end
