-- Checking values, gradients and second gradients against those that PyTorch computed.
local ty = require "tycho"
local values = require "spec.support.values"

local oracle = { cases = require "spec.data.oracle" }

local TOLERANCE = { f64 = { 1e-9, 1e-8, 1e-8 }, f32 = { 1e-5, 1e-4, 2e-3 } } -- by order

-- What a case makes from nothing is on the CPU, so a user would move it to the other operands.
local function making_at(place)
  local moving = setmetatable({}, { __index = ty })
  for _, name in ipairs { "zeros", "ones", "full", "eye" } do
    moving[name] = function(...) return ty[name](...):to(place) end
  end
  return moving
end

local function function_of(case, way)
  local names = { ty = way.place and making_at(way.place) or ty, nn = ty.nn }
  return assert(load("return " .. case.fn, "=" .. case.name, "t", names))()
end

local function tensor_of(given, float)
  local dtype = given.dtype == "f64" and float or given.dtype
  return ty.tensor(given.values, dtype):reshape(given.shape)
end

local function inputs_of(case, float)
  local inputs = {}
  for i, input in ipairs(case.inputs) do
    inputs[i] = tensor_of(input, float)
  end
  return table.unpack(inputs)
end

local function expect(wanted, got, float, order, label)
  local tensor = tensor_of(wanted, float)
  local tolerance = TOLERANCE[tensor.dtype]
  values.expect(tensor, got, tolerance and tolerance[order + 1], label)
end

local function gradients_of(case, way)
  local reads = way.reads
  return function(...)
    local inputs, wrt, squares = { ... }, {}, 0
    for i in pairs(case.grads) do
      wrt[tostring(i)] = inputs[i]
    end
    local y = function_of(case, way)(...):sin():sum()
    if reads then y:item() end
    local first = ty.gradients(y, wrt)
    for i = 1, #inputs do
      if case.grads[i] then squares = squares + (first[tostring(i)] ^ 2):sum() end
    end
    if reads then tostring(squares) end
    return first, case.grads2 and ty.gradients(squares, wrt, { allow_unused = true })
  end
end

-- The third call, by when nothing is left to build or to learn. The first is on other data.
local function warm(fn, ...)
  local f, others = ty.jit(fn), {}
  for i, x in ipairs { ... } do
    others[i] = TOLERANCE[x.dtype] and x * 1.25 or x
  end
  f(table.unpack(others))
  f(...)
  return f(...)
end

---@type spec.OracleWay
oracle.warm = { name = "in a warm ty.jit", run = warm, reads = true }

---@class spec.OracleWay
---@field name string
---@field run function takes a function and its arguments
---@field reads? boolean whether values are read between the orders
---@field place? string where it puts its arguments
---@field has_no_gradients? boolean

---@param case table
---@param float string
---@param way spec.OracleWay
---@param setting? string for the message
function oracle.check(case, float, way, setting)
  local label = ("%s, %s%s"):format(float, way.name, setting and ", " .. setting or "")
  expect(case.output, way.run(function_of(case, way), inputs_of(case, float)), float, 0, label)
  if not case.grads or way.has_no_gradients then return end
  local found = { way.run(gradients_of(case, way), inputs_of(case, float)) }
  for order, wanted in ipairs { case.grads, case.grads2 } do
    for i, gradient in pairs(wanted) do
      local place = ("%s, order %d by input %d"):format(label, order, i)
      expect(gradient, found[order][tostring(i)], float, order, place)
    end
  end
end

return oracle
