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

-- In a coroutine, so that the stack holds these frames alone.
local function recorded_op(frames)
  local function descend(levels, x)
    local y = levels > 1 and descend(levels - 1, x) or add_chain(x)
    return y
  end
  local function body()
    local y = descend(frames - 2, ty.data("x", { 4 }))
    return y
  end
  assert(#coroutine.wrap(ty.program)(body):op(2).callstack == frames)
  return timing.warm(function() coroutine.wrap(ty.program)(body) end) / OPS
end

local function report(what, seconds, limit, unit, scale)
  local verdict = seconds * scale < limit and "under" or "OVER"
  print(("%-36s %7.2f %s  (%s %g)"):format(what, seconds * scale, unit, verdict, limit))
end

report("start and require, with the shell", start_up(), 20, "ms", 1e3)
report("eager add of 4 elements", eager_add(), 300, "ns", 1e9)
report("recording an op under 10 frames", recorded_op(10), 2, "us", 1e6)
