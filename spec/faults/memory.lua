-- faulty_lua memory.lua [STRIDE [PATTERN]...]: fails each request for memory of each scenario,
-- once and from then on, each time in a copy of the process. With a stride it takes only a share.
-- FAULTS_AT=n takes only request n, and shows the C stack that made it.
local host = require "host"
local scenarios = require "spec.faults.scenarios"
local ty = require "tycho"

local stride, patterns = tonumber(... or 1), { select(2, ...) }
local only = tonumber(os.getenv "FAULTS_AT" or "")

---Five digits, since a kernel that cannot get memory for its fastest way may round otherwise.
local function show(value)
  local meta = getmetatable(value)
  local name = type(meta) == "table" and meta.__name
  if name == "tycho.error" then return value.kind end
  if name == "tycho.tensor" then
    return value.dtype .. show((value.kind == "dense" and value or value:to_dense()):totable())
  end
  if math.type(value) == "float" then return ("%.5g"):format(value) end
  if type(value) ~= "table" then return tostring(value) end
  local parts = {}
  for key, inner in pairs(value) do
    parts[#parts + 1] = key .. "=" .. show(inner)
  end
  table.sort(parts)
  return "{" .. table.concat(parts, ",") .. "}"
end

-- Lua's own library reports a stack that could not grow in words of its own.
local LUAS_OWN = { "^not enough memory$", "stack overflow", "too many results to unpack$" }

local function is_out_of_memory(err)
  if err.kind == "ResourceExhausted" then return true end
  local text = tostring(err)
  for _, words in ipairs(LUAS_OWN) do
    if text:find(words) then return true end
  end
  return false
end

---What a call gave, and the state that it left.
local function outcome(state, ran, result) return show { ran, result, state() } end

-- The last is for an optional package that is missing.
local PLANTED = { OutOfRange = true, NotANumber = true, Unimplemented = true }

---Notes the number of requests, the first two outcomes, and the modules that were loaded.
local function rehearse(run, state)
  local requests, ran, result = host.attempt(run, 0)
  assert(ran or PLANTED[result.kind], result)
  local first = outcome(state, ran, result)
  local second, modules = outcome(state, select(2, host.attempt(run, 0))), {}
  for name in pairs(package.loaded) do
    modules[#modules + 1] = name
  end
  host.note(("return %d, %q, %q, %q"):format(requests, first, second, table.concat(modules, " ")))
end

local function judge(run, state, wanted, at, persists)
  local _, ran, result = host.attempt(run, at, persists)
  local next_outcome = wanted.second
  if not collectgarbage "isrunning" then return "the collector was left stopped" end
  if not ran and is_out_of_memory(result) then
    if show(state()) ~= wanted.before then return "the failed call changed the state" end
    next_outcome = wanted.first
  elseif outcome(state, ran, result) ~= wanted.first then
    return ran and "a wrong result" or "a wrong error: " .. tostring(result):match "[^\n]*"
  end
  ran, result = select(2, host.attempt(run, 0))
  if outcome(state, ran, result) == next_outcome then return "" end
  return "the next call gave " .. (ran and "a wrong result" or tostring(result):match "[^\n]*")
end

local function trial(...) host.note(judge(...)) end

local function nothing() end

---@return integer requests, table wanted
local function prepare(run, state, reset)
  reset()
  local wanted, requests = { before = show(state()) }, 0
  for _ = 1, 2 do -- loading modules is Lua's work, and would be most of the requests
    reset()
    collectgarbage()
    local note, ending, blocks, files = host.apart(rehearse, run, state)
    assert(not ending, ending)
    local modules
    requests, wanted.first, wanted.second, modules = load(note)()
    wanted.blocks, wanted.files = blocks, files
    for name in modules:gmatch "%S+" do
      require(name)
    end
  end
  return requests, wanted
end

local function sweep(name, set_up, offset)
  local is_set_up, run, state, reset = pcall(set_up)
  if not is_set_up then return assert(run.kind == "Unimplemented", run) and host.note "return 0" end
  state, reset = state or nothing, reset or nothing
  local requests, wanted = prepare(run, state, reset)
  local trials, failures, seen = 0, 0, {}
  for at = only or 1 + offset % stride, only or requests, stride do
    for _, persists in ipairs { false, true } do
      reset()
      host.note ""
      local note, ending, blocks, files = host.apart(trial, run, state, wanted, at, persists)
      local fault = ending
        or note ~= "" and note
        or blocks ~= wanted.blocks and ("%d blocks leaked"):format(blocks - wanted.blocks)
        or files ~= wanted.files and "a file was left open"
      trials = trials + 1
      failures = failures + (fault and 1 or 0)
      if fault and not seen[fault] then
        seen[fault] = true
        print(("FAIL  %s: request %d%s: %s"):format(name, at, persists and " on" or "", fault))
      end
    end
  end
  host.note(("return %d, %d, %d"):format(requests, trials, failures))
end

-- Lua drops a finalizer that it has no memory to call, so collections are kept rare.
collectgarbage("incremental", 1000)
ty.config { threads = 1, native = false }

local names, totals = {}, { 0, 0, 0 }
for name in pairs(scenarios) do
  local is_wanted = #patterns == 0
  for _, pattern in ipairs(patterns) do
    is_wanted = is_wanted or name:find(pattern) ~= nil
  end
  names[#names + 1] = is_wanted and name or nil
end
table.sort(names)
for i, name in ipairs(names) do
  local note, ending = host.apart(sweep, name, scenarios[name], i * 7919)
  local counts = ending and { 0, 0, 1 } or { load(note)() }
  if ending then print(("FAIL  %s: with no failure: %s"):format(name, ending)) end
  for k, count in ipairs(counts) do
    totals[k] = totals[k] + count
  end
  print(("%6d requests  %s"):format(counts[1], name))
end
print(
  ("memory: %d scenarios, %d requests, %d trials, %d failures"):format(#names, table.unpack(totals))
)
return totals[2] > 0 and totals[3] == 0
