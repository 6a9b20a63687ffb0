-- How Tycho 0.1.0 made windows.tycho, in which all windows have two axes. Never make it again.
local ty = require "tycho"

local function wave(shape, count) return ty.range(1, count):to("f64"):pow(2):sin():reshape(shape) end

local program = ty.program(function()
  local x, w = ty.data("x", { "n", 2, 5, 4 }, "f64"), wave({ 2, 2, 2, 3 }, 24)
  local y = x:conv2d(w, nil, { padding = 1, stride = { 2, 1 } }):conv_transpose2d(w)
  local loss = y:max_pool2d(2, { stride = 1 }):avg_pool2d({ 2, 3 }, { padding = 1 }):sin():sum()
    + x[1]:max_pool2d({ 1, 2 }):avg_pool2d(2):sin():sum()
    + x:flatten(3, 4):conv1d(w:flatten(3, 4), nil, { stride = 3 }):sin():sum()
  local dx, dw = table.unpack(ty.gradients(loss, { x, w }))
  local second = ty.gradients((dx * dx):sum(), x)
  return loss, dx:cos():sum(), dw:cos():sum(), second:cos():sum()
end)
ty.save(arg[1], program)
