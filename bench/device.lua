-- Times the workloads on a device, beside Tycho on the CPU. Usage: tycho bench/device.lua [PLACE]
-- The inputs stay on the device, and each call waits for one element of its result.
package.path = (arg[0]:match "^(.*)/" or ".") .. "/?.lua;" .. package.path
local prepare = require "prepare"
local timing = require "timing"
local tree = require "tycho.tree"
local ty = require "tycho"
local workloads = require "workloads"

local function seconds(name, place)
  local call = prepare(workloads[name] {}, false, place)
  local function awaited() return call():flatten()[1]:item() end
  awaited()
  return timing.warm(awaited)
end

ty.config { native = "wait" }
local place = ty.tensor(0):to(arg[1] or "gpu").place
print(("%-18s %12s %12s %8s"):format("workload", "cpu, ms", place .. ", ms", "ratio"))
for _, name in ipairs(tree.keys(workloads)) do
  local here, there = seconds(name), seconds(name, place)
  print(("%-18s %12.3f %12.3f %8.2f"):format(name, here * 1e3, there * 1e3, here / there))
end
