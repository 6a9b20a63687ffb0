-- A model for an engine. ONNX leaves a bad index or divisor to the runtime, which may count from
-- the end, read elsewhere or raise a signal. So here they are replaced by harmless ones, and one
-- more output tells that there were some. The op table marks the same ops as guarded.
local Graph = require "tycho.onnx.export.graph"
local arrange = require "tycho.onnx.export.arrange"
local export = require "tycho.onnx.export"
local ty = require "tycho"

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

-- Some builds of ONNX Runtime 1.20 make NaN of the root of infinity, -1 of the erf of NaN, and in
-- f64 never 0 of an exponential.
local function sqrt(g, op, x)
  local function number(value) return g:constant(value, op.inputs[1].dtype) end
  local is_own_root =
    g:add("Or", { g:add("Equal", { x, number(0) }), g:add("Equal", { x, number(math.huge) }) })
  return g:add("Where", { g:negate(is_own_root), g:add("Sqrt", { x }), x })
end

local function rsqrt(g, op, x) return g:add("Reciprocal", { sqrt(g, op, x) }) end

local function erf(g, _, x) return g:add("Where", { g:add("IsNaN", { x }), x, g:add("Erf", { x }) }) end

local function exp(g, op, x)
  local y = g:add("Exp", { x })
  if op.inputs[1].dtype ~= "f64" then return y end
  return g:add("Where", { g:add("Less", { x, g:constant(-746, "f64") }), g:constant(0, "f64"), y })
end

---@param prog userdata without branches and loops
---@return table model, boolean has_guards
return function(prog)
  local graph, count
  local function flag(g, is_bad)
    local any = g:add("ReduceMax", { g:cast(is_bad, "i32"), keepdims = false })
    graph, count = g, count and g:add("Add", { count, any }) or any
  end
  local writers = { sqrt = sqrt, rsqrt = rsqrt, erf = erf, exp = exp }
  for _, name in ipairs { "take", "sparse_take", "gather", "index_add", "scatter_add" } do
    writers[name] = with_safe_indices(name, flag)
  end
  local settings = { writers = writers, forbid = flag, are_shapes_checked = true, dropout = true }
  local model = export(prog, settings)
  if graph then table.insert(model.graph.output, Graph.describe(count, ty.tensor(0, "i32"))) end
  return model, graph ~= nil
end
