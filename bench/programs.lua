-- What a large program costs to build, differentiate, compile and run once, as a JSON line.
-- Usage: tycho bench/programs.lua chain|wide|variables|loops OPS, where OPS leaves out gradients.
package.path = (arg[0]:match "^(.*)/" or ".") .. "/?.lua;" .. package.path
local resident = require("timing").resident
local ty = require "tycho"

-- Each gives a value, and what to differentiate it by.
local kinds = {}

function kinds.chain(x, ops)
  local y = x
  for _ = 1, ops // 2 do
    y = (y * x):tanh()
  end
  return y, x
end

function kinds.wide(x, ops)
  local terms = {}
  for i = 1, ops // 2 do
    terms[i] = (x * (1 + i / ops)):tanh()
  end
  return ty.stack(terms, 1), x
end

function kinds.variables(x, ops, weights)
  for i = 1, ops // 3 do -- reading a variable is an op
    x = (x * weights[i]):tanh()
  end
  return x, weights
end

function kinds.loops(x, ops)
  local y, steps = x, x:expand { 3, 4 }
  for _ = 1, ops // 4 do
    y = ty.scan(function(h, step) return (h * x + step):tanh() end, y, steps)
  end
  return y, x
end

local kind, ops = kinds[arg[1]], math.tointeger(tonumber(arg[2] or ""))
assert(kind and ops, "usage: programs.lua chain|wide|variables|loops OPS")

local before, start, weights = resident "VmRSS", ty.clock(), {}
for i = 1, kind == kinds.variables and ops // 3 or 0 do
  weights[i] = ty.param(ty.ones { 4 })
end
local prog = ty.program(function()
  local y, wrt = kind(ty.data("x", { 4 }), ops, weights)
  return ty.gradients(y:sum(), wrt)
end)
prog:run { x = ty.full({ 4 }, 1.5) }
print(('{"seconds": %.6g, "bytes": %d}'):format(ty.clock() - start, resident "VmHWM" - before))
