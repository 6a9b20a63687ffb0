-- The ways of timing, which are those of bench/peers/timing.py, and the memory of this process.
local ty = require "tycho"

local timing = {}

---@param name "stat"|"status"
---@return string
local function of_process(name)
  local file <close> = assert(io.open("/proc/self/" .. name))
  return file:read "a"
end

---@param field "VmRSS"|"VmHWM" the bytes that are resident now, or their peak
---@return number
function timing.resident(field)
  return 1024 * tonumber(of_process("status"):match(field .. ":%s*(%d+)"))
end

---The seconds of one call, and its result.
---@param call function
---@return number
---@return any
function timing.timed(call, ...)
  local start = ty.clock()
  local result = call(...)
  return ty.clock() - start, result
end

---@param call function
---@param repeats number
---@return number
function timing.seconds(call, repeats)
  local start = ty.clock()
  for _ = 1, repeats do
    call()
  end
  return math.max(ty.clock() - start, 1e-9) / repeats
end

---@param times number[]
---@return number
local function middle(times)
  table.sort(times)
  return times[(#times + 1) // 2]
end

---@param rounds integer
---@param measure fun(): number
---@return number
function timing.median(rounds, measure)
  local times = {}
  for i = 1, rounds do
    times[i] = measure()
  end
  return middle(times)
end

---The median of nine rounds of about 80 ms.
---@param call function
---@return number
function timing.warm(call)
  local repeats = math.max(1, math.floor(0.08 / timing.seconds(call, 3) + 0.5))
  return timing.median(9, function() return timing.seconds(call, repeats) end)
end

---The median of the calls of one second, and of at least three.
---@param call function
---@return number
function timing.typical(call)
  local times, deadline = {}, ty.clock() + 1
  while #times < 3 or ty.clock() < deadline do
    times[#times + 1] = timing.seconds(call, 1)
  end
  return middle(times)
end

---Calls until two calls in a row touch no new page, but at most 20 times or for a second. The pool
---of buffers grows over the first few, since the collector frees results late.
---@param call function
function timing.settle(call)
  local faults, deadline = {}, ty.clock() + 1
  while #faults <= 20 and ty.clock() < deadline do
    faults[#faults + 1] = of_process("stat"):match("%)" .. (" %S+"):rep(7) .. " (%d+)")
    if faults[#faults] == faults[#faults - 2] then return end
    call()
  end
end

---The best of five rounds that share the budget, or of two if one call overruns it.
---@param call function
---@param budget number seconds
---@return number
function timing.best(call, budget)
  local once = timing.seconds(call, 1)
  if once < budget / 10 then
    once = timing.seconds(call, math.min(1000, math.ceil(budget / 10 / once)))
  end
  local best = once
  for _ = 1, once < budget and 5 or 1 do
    best = math.min(best, timing.seconds(call, math.max(1, budget / 5 // once)))
  end
  return best
end

return timing
