-- Runs ONNX's node tests: each must pass, or be refused as Unimplemented.
--
--   tycho scripts/conformance.lua FOLDER [PATTERN]
--
-- FOLDER holds the tests at any depth, or their archive node.tar.xz. With a Lua pattern, only the
-- tests whose names match are run, and any number may pass.
local core = require "tycho.core"
local onnx = require "tycho.onnx"

local LEAST_PASSED, RTOL, ATOL = 950, 1e-3, 1e-5

local function quote(word) return "'" .. word:gsub("'", "'\\''") .. "'" end

local function lines_of(command)
  local pipe <close> = assert(io.popen(command))
  local lines = {}
  for line in pipe:lines() do
    lines[#lines + 1] = line
  end
  return lines
end

local function exists(path)
  local file <close> = io.open(path)
  return file ~= nil
end

---@return string? difference
local function compare(got, wanted)
  if
    got.dtype ~= wanted.dtype or table.concat(got.shape, ",") ~= table.concat(wanted.shape, ",")
  then
    return ("is %s, not %s"):format(core.describe(got), core.describe(wanted))
  end
  local agrees = got:eq(wanted)
  if got.dtype:find "f" then
    local a, b = got:to "f64", wanted:to "f64"
    agrees = agrees | a:isnan() & b:isnan() | (a - b):abs():le(ATOL + RTOL * b:abs()) & b:isfinite()
  end
  if agrees:all():item() then return nil end
  local at = (~agrees):flatten():nonzero()[{ 1, 1 }]:item()
  return ("has %s as element %d, not %s"):format(
    got:flatten()[at]:item(),
    at,
    wanted:flatten()[at]:item()
  )
end

-- The files of a data set are in the order of the graph's inputs and outputs.
local function check_data_set(prog, graph, folder)
  local feed = {}
  for i, input in ipairs(prog:inputs()) do
    feed[input.name] = onnx.load_tensor(("%s/input_%d.pb"):format(folder, i - 1))
  end
  local results = prog:run(feed)
  for i, output in ipairs(graph.output) do
    local wanted = onnx.load_tensor(("%s/output_%d.pb"):format(folder, i - 1))
    local difference = compare(results[output.name], wanted)
    if difference then error(("'%s' %s"):format(output.name, difference), 0) end
  end
end

local function run_test(path, folder)
  local prog, graph, number = onnx.load(path), core.onnx_read("ModelProto", path).graph, 0
  repeat
    check_data_set(prog, graph, ("%s/test_data_set_%d"):format(folder, number))
    number = number + 1
  until not exists(("%s/test_data_set_%d"):format(folder, number))
end

local function run_all(root, pattern)
  local counts = { passed = 0, refused = 0, wrong = 0 }
  for _, path in ipairs(lines_of(("find -H %s -name model.onnx | sort"):format(quote(root)))) do
    local folder, name = path:match "^(.-([^/]*))/model%.onnx$"
    if name:find(pattern or "") then
      local ok, err = pcall(run_test, path, folder)
      local verdict = ok and "passed" or err.kind == "Unimplemented" and "refused" or "wrong"
      counts[verdict] = counts[verdict] + 1
      if not ok then
        print(
          ("%-7s %s: %s"):format(verdict, name, (err.message or err):gsub("^load: .-%.onnx: ", ""))
        )
      end
    end
  end
  return counts
end

local function main(root, pattern)
  local archive = root .. "/node.tar.xz"
  if not exists(archive) then return run_all(root, pattern) end
  local scratch = assert(lines_of("mktemp -d")[1])
  local _ <close> = setmetatable(
    {},
    { __close = function() os.execute("rm -rf " .. quote(scratch)) end }
  )
  assert(os.execute(("tar -xf %s -C %s"):format(quote(archive), quote(scratch))))
  return run_all(scratch, pattern)
end

if not arg[1] or not exists(arg[1]) then
  io.stderr:write "usage: tycho scripts/conformance.lua FOLDER [PATTERN]\n"
  os.exit(2)
end
local counts = main(arg[1], arg[2])
local least = arg[2] and 1 or LEAST_PASSED
print(("ONNX: %d passed, %d refused, %d wrong"):format(counts.passed, counts.refused, counts.wrong))
if counts.passed < least then print(("at least %d must pass"):format(least)) end
os.exit(counts.wrong == 0 and counts.passed >= least)
