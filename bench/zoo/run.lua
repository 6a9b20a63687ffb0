-- Tycho's side of the zoo: runs FOLDER/model.onnx on FOLDER/inputs.npz, and prints a JSON line.
-- Usage: tycho bench/zoo/run.lua FOLDER first [RESULTS.npz]   as a user starts
--        tycho bench/zoo/run.lua FOLDER warm [RESULTS.npz]    with all generated code ready
--        tycho bench/zoo/run.lua FOLDER profile               where a warm call's time goes
package.path = (arg[0]:match "^(.*)/" or ".") .. "/../?.lua;" .. package.path
local timing = require "timing"
local ty = require "tycho"

local folder, mode, results = ...
local RUNS, TOP = 3, 14

---@param rows table[]
---@param total number seconds
---@param label fun(row: table): string
local function print_rows(rows, total, label)
  for i = 1, math.min(TOP, #rows) do
    local row = rows[i]
    local share, ms, forward = 100 * row.time / total, 1e3 * row.time / RUNS, row.forward
    local line = "%5.1f%% %9.3f ms %6d calls %7.1f GFLOP/s  %s"
    print(line:format(share, ms, forward.calls // RUNS, forward.gflops, label(row)))
  end
end

---@param profile table
local function print_profile(profile)
  print(("%.3f ms a call"):format(1e3 * profile.time / RUNS))
  print_rows(profile.ops, profile.time, function(row) return row.op end)
  print()
  local function line_of(row) return ("%d: %.99s"):format(row.line, row.source or "") end
  print_rows(profile.lines, profile.time, line_of)
end

local modes = { first = true, warm = true, profile = true }
assert(modes[mode], "usage: run.lua FOLDER first|warm|profile [RESULTS.npz]")
ty.config { native = mode == "first" or "wait" }
local feed = ty.load(folder .. "/inputs.npz")
local load, model = timing.timed(ty.load, folder .. "/model.onnx")
local function call() return model:run(feed) end
local first, outputs = timing.timed(call)
if mode == "profile" then return print_profile(model:profile(feed, { runs = RUNS })) end

local seconds = mode == "warm" and timing.typical(call) or first
local row = '{"start": %.6g, "seconds": %.6g, "peak": %d}'
print(row:format(load + first, seconds, timing.resident "VmHWM"))
if results then ty.save(results, outputs) end
