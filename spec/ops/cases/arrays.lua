-- The cases of table_spec.lua for arrays, tuples, checks and sparse lookups.
local ty = require "tycho"

local X = ty.tensor({ { 0.3, -1.2 }, { 1.9, -0.4 } }, "f64")
local ROW = ty.tensor({ 0.8, -0.5 }, "f64")

local function row(call, gives) return { X, ROW, call = call, gives = gives, as = "f64[2]" } end
local function rows(call, gives)
  return { X, ROW, call = call, gives = gives, as = ("f64[%d, 2]"):format(#gives // 2) }
end

return {
  array = row(function(_, y) return ty.array({ 2 }, y.dtype):push(y):get(1) end, { 0.8, -0.5 }),
  unstack = row(function(x) return x:unstack():get(2) end, { 1.9, -0.4 }),
  array_get = row(function(x) return x:unstack():get(-2) end, { 0.3, -1.2 }),
  array_pop = row(function(x) return (select(2, x:unstack():pop():pop())) end, { 0.3, -1.2 }),
  array_stack = rows(function(x) return x:unstack():pop():stack() end, { 0.3, -1.2 }),
  array_push = rows(
    function(x, y) return x:unstack():push(y):stack() end,
    { 0.3, -1.2, 1.9, -0.4, 0.8, -0.5 }
  ),
  array_put = rows(
    function(x, y) return x:unstack():put(1, y):stack() end,
    { 0.8, -0.5, 1.9, -0.4 }
  ),
  array_length = {
    X,
    call = function(x) return x:unstack():length() end,
    gives = { 2 },
    as = "i64[]",
  },
  tuple = rows(
    function(x, y) return ty.concat(ty.tuple { x, y:unsqueeze(1) }) end,
    { 0.3, -1.2, 1.9, -0.4, 0.8, -0.5 }
  ),
  tuple_pick = row(function(x, y) return ty.tuple({ x, x:gt(0), y }):pick(-1) end, { 0.8, -0.5 }),
  tuple_split = rows(
    function(x, y) return ty.tuple({ y, x }):split()[2] end,
    { 0.3, -1.2, 1.9, -0.4 }
  ),
  sparse_take = rows(
    function(x) return ty.sparse.take(x, 1, ty.tensor { 2, 2 }) end,
    { 1.9, -0.4, 1.9, -0.4 }
  ),
  check = row(function(x, y) return y, ty.check(x:lt(2)) end, { 0.8, -0.5 }),
}
