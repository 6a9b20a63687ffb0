-- How a warm call would divide among 16 cores, as a JSON line. It needs the command of cores.c.
-- Usage: tycho_cores bench/cores.lua WORKLOAD, or the folder of a model of the zoo
package.path = (arg[0]:match "^(.*)/" or ".") .. "/?.lua;" .. package.path
local prepare = require "prepare"
local timing = require "timing"
local ty = require "tycho"
local workloads = require "workloads"

local CALLS = 9

---@type fun(): number, number, number
local take_jobs = rawget(_G, "take_jobs")

---@param name string
---@return function
local function call_of(name)
  if workloads[name] then return prepare(workloads[name] {}) end
  local feed, model = ty.load(name .. "/inputs.npz"), ty.load(name .. "/model.onnx")
  return function() return model:run(feed) end
end

ty.config { threads = 16, native = "wait" }
local call, even, faster = call_of(arg[1]), {}, {}
for i = -2, CALLS do
  take_jobs()
  local seconds = timing.timed(call)
  local in_jobs, in_even_jobs, on_slowest = take_jobs()
  even[i], faster[i] = in_even_jobs / seconds, seconds / (seconds - in_jobs + on_slowest)
end
table.sort(even)
table.sort(faster)
print(('{"even": %.4f, "faster": %.3f}'):format(even[CALLS // 2 + 1], faster[CALLS // 2 + 1]))
