-- Small programs that between them use every part of the IR. Each comes with a feed.
local ty = require "tycho"
local values = require "spec.support.values"

local programs = {}

---@param name string
---@param feed table
---@param fn function
local function add(name, feed, fn)
  programs[#programs + 1] =
    { name = name, feed = feed, build = function() return ty.program(fn) end }
end

local MATRIX = { x = { { 1, -2, 3 }, { 0.5, 4, -1 } } }
local SPARSE = ty.tensor({ { 0, 2.5 }, { 3, 0 } }):to_csr()
local FILLED = ty.array({ 3 }, "f32"):push(ty.tensor { 7.5, 8, 9 })
local PAIR = ty.tuple { ty.tensor { 1, 2 }, ty.tensor({ 3 }, "i32") }
local KERNEL = values.counting({ 2, 2, 3, 3 }, "f32") / 40

add("layers and gradients", MATRIX, function()
  local layer = ty.nn.Linear(3, 4)
  local x = ty.data("x", { "batch size", 3 })
  local h = (layer(x):gelu() * 0.1):named "hidden layer"
  local loss = h:log_softmax(2):mean()
  return loss, ty.gradients(loss, x)
end)

add("shapes known at run time", MATRIX, function()
  local x = ty.data("x", { -1, 3 })
  local flat = x:transpose():reshape { x:size(1) * 3 }
  local joined = ty.concat({ x, x[{ { 1, 1 }, {} }] }, 1)
  local picked = x:take(2, ty.tensor({ 3, 1 }, "i64"))
  return flat:cumsum(1),
    joined:argmax(2),
    ty.range(1, x:size(1)),
    ty.gradients(picked:sum(), x),
    x:topk(2)
end)

-- Two separate counters bound the loop, so that a change to one op cannot make it endless.
add("loops and branches", MATRIX, function()
  local x = ty.data("x", { "n", 3 })
  local _, _, y = ty.while_loop(function(i) return i:lt(3) end, function(i, guard, h)
    ty.check(guard:lt(9), 'too "many"\nturns')
    local bent = ty.cond(
      h:sum():gt(0),
      function() return h:sin():named "h" end,
      function() return (h * x):named "h" end
    )
    return i + 1, guard + 2, bent
  end, 0, 0, x)
  return y
end)

add("the gradient of a loop", MATRIX, function()
  local x = ty.data("x", { "n", 3 })
  local last, all = ty.scan(function(h, row) return (h * row):tanh(), h end, ty.ones { 3 }, x)
  return ty.gradients(last:sum() + all:sum(), x)
end)

add("sparse values", MATRIX, function()
  local x = ty.data("x", { 2, 3 })
  local y = SPARSE:matmul(x)
  return y, ty.gradients(y:sum(), x), x:to_csr():to_dense(), (x:to_coo() * 2):coalesce():to_dense()
end)

add("arrays and tuples", MATRIX, function()
  local x = ty.data("x", { "n", 3 })
  local list = ty.array({ -1, 3 }, "f32"):push(x):push(-x)
  local pair = ty.tuple { x, x:gt(0) }
  return list:stack(), list:get(2), pair:pick(2), FILLED:push(x[1]):stack(), PAIR:pick(2)
end)

add("windows and attention", { x = values.counting({ 1, 2, 4, 4 }, "f32") }, function()
  local x = ty.data("x", { "n", 2, 4, 4 })
  local y = (x / 32):conv2d(KERNEL, nil, { padding = { 1, 0 } }):max_pool2d(2):avg_pool2d(1)
  local z = y:attention(y, y, { causal = true })
  return z, ty.gradients(z:sum(), x)
end)

local total = ty.state(ty.zeros { 2, 3 })
add("variables and random numbers", MATRIX, function()
  local x = ty.data("x", { 2, 3 })
  total:assign(total * 0 + x:dropout(0.5))
  return total + ty.randint(1, 6, { 3 }), ty.randperm(4), x:abs():multinomial(2)
end)

return programs
