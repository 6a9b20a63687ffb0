-- Runs a case of limit_cases.lua in a child process, under a cap on memory and on time.
local files = require "spec.support.files"

local limits = { cases = require "spec.support.limit_cases" }

local SECONDS = 60

local PRELUDE = [[local ty, n = require "tycho", %d
local function rep(x, count) local list = {} for i = 1, count do list[i] = x end return list end
local function nest(x, depth) for _ = 1, depth do x = { x } end return x end
local function write(name, bytes) assert(io.open(name, "wb")):write(bytes):close() return name end
local ok, err = pcall(function() %s
end)
print(os.clock(), ok and "worked" or err)]]

---@param code string which has `ty`, `n`, `rep`, `nest` and `write`
---@param n integer
---@param caps? { gib: integer?, stack_kib: integer? }
---@return string outcome "worked", or else the error
---@return number seconds of the processor
function limits.run(code, n, caps)
  local folder <close> = files.folder()
  folder:write("case.lua", PRELUDE:format(n, code))
  caps = caps or {}
  local command =
    "ulimit -v %d && ulimit -s %d && TYCHO_THREADS=1 TYCHO_NATIVE=0 timeout %d %s case.lua"
  local output, status =
    folder:run(command:format((caps.gib or 2) << 20, caps.stack_kib or 1024, SECONDS, files.tycho))
  local seconds, outcome = output:match "^(%S+)\t(.*)\n$"
  assert(status == 0 and outcome, ("it ended with status %d: %s"):format(status, output))
  return outcome, assert(tonumber(seconds))
end

---@return number seconds
function limits.inside(case)
  local outcome, seconds = limits.run(case.code, case.most, case)
  assert(outcome == "worked", outcome)
  return seconds
end

---The error must be one of Tycho's, at a line of the script.
---@return number seconds
function limits.past(case)
  local outcome, seconds = limits.run(case.code, case.most + 1, case)
  local message = outcome:match "^case%.lua:%d+: (%u%a+: [^\n]*)"
  assert(message and message:find(case.says, 1, true), outcome)
  return seconds
end

return limits
