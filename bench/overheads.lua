-- The fixed costs: starting, one small eager op, and recording one op with its stack.
package.path = (arg[0]:match "^(.*)/" or ".") .. "/?.lua;" .. package.path
local quote = require("command").quote
local timing = require "timing"
local ty = require "tycho"

local OPS = 1000

local function start_up()
  local command = quote(arg[-1]) .. [[ -e 'require "tycho"']]
  return timing.warm(function() assert(os.execute(command)) end)
end

local function add_chain(x)
  local y = x
  for _ = 1, OPS do
    y = y + x
  end
  return y
end

local function eager_add()
  local x = ty.ones { 4 }
  return timing.warm(function() add_chain(x) end) / OPS
end

-- The frames of this script count too.
local function recorded_op(frames)
  local function descend(levels, x)
    local y = levels > 1 and descend(levels - 1, x) or add_chain(x)
    return y
  end
  local levels, prog = 1, nil
  local function body()
    local y = descend(levels, ty.data("x", { 4 }))
    return y
  end
  local function record() prog = ty.program(body) end
  timing.warm(record)
  levels = 1 + frames - #prog:op(2).callstack
  local seconds = timing.warm(record)
  assert(#prog:op(2).callstack == frames)
  return seconds / OPS
end

local function report(what, seconds, limit, unit, scale)
  local verdict = seconds * scale < limit and "under" or "OVER"
  print(("%-36s %7.2f %s  (%s %g)"):format(what, seconds * scale, unit, verdict, limit))
end

report("start and require, with the shell", start_up(), 20, "ms", 1e3)
report("eager add of 4 elements", eager_add(), 300, "ns", 1e9)
report("recording an op under 10 frames", recorded_op(10), 2, "us", 1e6)
