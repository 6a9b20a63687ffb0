-- Profiles: measuring a program, and summing what was measured by line, by layer and by op.
local check = require "tycho.check"
local core = require "tycho.core"

local profile = {}

-- A trace of this many spans takes 24 MB while it is measured, and about 200 MB as a file.
local MOST_EVENTS = 500000

---@class tycho.Cost
---@field time number seconds
---@field calls integer
---@field flops number
---@field bytes number
---@field gflops number

---@class tycho.ProfileRow
---@field time number
---@field forward tycho.Cost
---@field backward tycho.Cost
---@field file string?
---@field line integer?
---@field source string?
---@field layer string?
---@field op string?

---@class tycho.Profile: tycho.ProfileRow
---@field times table<string, number>
---@field peak integer
---@field lines tycho.ProfileRow[]
---@field layers tycho.ProfileRow[]
---@field ops tycho.ProfileRow[]
---@field compiles table[]
---@field fallbacks table[]

local Profile = { __name = "tycho.profile" }
function Profile:__tostring() return require("tycho.profile.report").write(self) end

local function no_cost() return { time = 0.0, calls = 0, flops = 0, bytes = 0, gflops = 0.0 } end
local function empty_row() return { time = 0.0, forward = no_cost(), backward = no_cost() } end
local function empty_count() return { time = 0.0, calls = 0 } end

local function add_op(row, tally)
  local cost = row[tally.phase]
  for _, field in ipairs { "time", "calls", "flops", "bytes" } do
    cost[field] = cost[field] + tally[field]
  end
  cost.gflops = cost.time > 0 and cost.flops / cost.time * 1e-9 or 0.0
  row.time = row.time + tally.time
end

local function add_count(row, tally)
  row.time, row.calls = row.time + tally.time, row.calls + tally.calls
end

---A row for each combination of `fields`, the slowest first.
---@param tallies table[]
---@param fields string[]
---@param new fun(): table
---@param add fun(row: table, tally: table)
---@return table[]
local function group(tallies, fields, new, add)
  local rows, by_key = {}, {}
  for _, tally in ipairs(tallies) do
    local key = ""
    for _, field in ipairs(fields) do
      key = key .. (tally[field] or "") .. "\0"
    end
    if not by_key[key] then
      by_key[key] = new()
      rows[#rows + 1] = by_key[key]
      for _, field in ipairs(fields) do
        by_key[key][field] = tally[field]
      end
    end
    add(by_key[key], tally)
  end
  table.sort(rows, function(a, b) return a.time > b.time end)
  return rows
end

local LINE = { "file", "line", "source" }

---@param measured table what a measurement gives when it stops
---@return tycho.Profile
local function summarize(measured)
  local result, ops, compiles, fallbacks = empty_row(), {}, {}, {}
  for _, tally in ipairs(measured.tallies) do
    if tally.activity == "eager" or tally.activity == "compiled" then
      ops[#ops + 1] = tally
      add_op(result, tally)
      if tally.falls_back then fallbacks[#fallbacks + 1] = tally end
    elseif tally.activity == "compiling" then
      compiles[#compiles + 1] = tally
    end
  end
  result.time, result.times, result.peak = measured.time, measured.times, measured.peak
  result.lines = group(ops, LINE, empty_row, add_op)
  result.layers = group(ops, { "layer" }, empty_row, add_op)
  result.ops = group(ops, { "op" }, empty_row, add_op)
  result.compiles = group(compiles, LINE, empty_count, add_count)
  result.fallbacks = group(fallbacks, { "op", table.unpack(LINE) }, empty_count, add_count)
  return setmetatable(result, Profile)
end

---Begins to measure. The result must be closed.
---@param is_traced any
---@return any measurement
function profile.start(is_traced) return core.measure(is_traced and MOST_EVENTS or 0) end

---@param measurement any
---@param trace? string a path
---@return tycho.Profile
---@return string? problem why the trace could not be written
---@return integer dropped the spans beyond its limit
function profile.finish(measurement, trace)
  local measured = measurement:stop()
  local problem = trace and require("tycho.profile.trace").save(trace, measurement, measured)
  return summarize(measured), problem, measured.dropped
end

local OPTIONS = { runs = 1, warmup = 1, trace = check.ANY, fetch = check.ANY, scope = check.ANY }

---@call prog:profile(feed?, { runs = 1, warmup = 1, trace?, fetch?, scope? })
---Time, memory and GFLOP/s by line, by layer and by op, as data that prints as tables. `trace` is a
---file to write for Perfetto. It changes no variable.
---@example program
---print(prog:profile { x = { 3, 4 } })
---@param prog userdata
---@param feed? table
---@param options? { runs: number?, warmup: number?, trace: string?, fetch: string[]?,
---  scope: tycho.Scope? }
---@return tycho.Profile
function profile.program(prog, feed, options)
  if getmetatable(prog) ~= core.program_meta then
    check.refuse_self("profile", "a program", prog, "prog:profile(...)")
  end
  options = check.options("profile", options, OPTIONS)
  local runs, trace = check.count("profile: runs", options.runs, 1), options.trace
  local warmup = check.count("profile: warmup", options.warmup, 0)
  check.that(trace == nil or type(trace) == "string", "profile: trace", "a path", trace)
  if trace then core.permit("files", "profile") end
  check.that(feed == nil or type(feed) == "table", "profile: the feed", "a table", feed)
  local run, run_options =
    core.program_methods.run, { fetch = options.fetch, scope = options.scope }
  local in_scope = options.scope
    and select(2, require("tycho.scope").resolve(prog, {}, options.scope))
  local snapshot <close> = core.snapshot(prog, in_scope or {})
  for _ = 1, warmup do
    run(prog, feed, run_options)
    snapshot:rewind()
  end
  local measurement <close> = profile.start(trace)
  for i = 1, runs do
    if i > 1 then
      local _ <close> = profile.start(false) -- so the copying counts as the profiler's own time
      snapshot:rewind()
    end
    run(prog, feed, run_options)
  end
  local result, problem = profile.finish(measurement, trace)
  if problem then core.fail("External", "profile: " .. problem) end
  return result
end

return profile
