-- Checks that the ways to run a random program agree with its eager calls.
local assert = require "tycho.busted"
local random_programs = require "spec.support.random_programs"
local ty = require "tycho"
local values = require "spec.support.values"

local checks = {}

local TOLERANCES = { f32 = 2e-3, f64 = 1e-9 }

---The results with the variable and the state of the random numbers, or else the error.
local function outcome(program, fn, is_faulty)
  program.reset()
  local ok, results = pcall(fn, table.unpack(program.arguments(is_faulty)))
  if not ok then return nil, results end
  table.insert(results, program.state:detach())
  table.insert(results, ty.get_rng_state())
  return results
end

local function place_of(err)
  if type(err) ~= "table" then return tostring(err) end
  return ("%s at %s:%s"):format(err.kind, err.file, err.line)
end

local function expect_fault(wanted, got, label)
  local texts = ("%s\nwanted %s\ngot %s"):format(label, wanted, got)
  assert.equal(place_of(wanted), place_of(got), texts)
end

local function expect_values(program, wanted, got, label)
  for i, result in ipairs(wanted) do
    local tolerance = result.dtype == program.dtype and TOLERANCES[program.dtype] or 0
    values.expect(result, got[i], tolerance, ("result %d %s"):format(i, label))
  end
end

local function expect_bits(wanted, got, label)
  for i, result in ipairs(wanted) do
    assert(result:tobytes() == got[i]:tobytes(), ("result %d has other bits %s"):format(i, label))
  end
end

local function check_way(program, way, eager)
  local run, first = way.prepare(program), nil
  for _, options in ipairs { {}, table.unpack(way.same_bits_with or {}) } do
    local _ <close> = ty.config(options)
    local label = ("%s, on %d threads"):format(way.name, ty.info().threads)
    expect_fault(eager.fault, select(2, outcome(program, run, true)), label)
    local results, err = outcome(program, run, false)
    expect_fault(nil, err, label)
    if first then
      expect_bits(first, results, label)
    else
      expect_values(program, eager.results, results, label)
    end
    first = first or results
  end
end

---The values, and the line of the fault.
---@param program spec.RandomProgram
---@param ways spec.Way[]
function checks.ways(program, ways)
  local results, err = outcome(program, program.fn, false)
  expect_fault(nil, err, "eagerly")
  local eager = { results = results, fault = select(2, outcome(program, program.fn, true)) }
  for _, way in ipairs(ways) do
    check_way(program, way, eager)
  end
end

---@param program spec.RandomProgram whose fault makes a NaN
---@param ways spec.Way[]
function checks.nan(program, ways)
  for _, result in ipairs(assert(outcome(program, program.fn, false))) do
    assert.is_false(result:isnan():any():item())
  end
  local line = select(2, program.source:match("^(.*)sign%(%) [-/]"):gsub("\n", "")) + 1
  for _, way in ipairs(ways) do
    local run = way.prepare(program)
    local results, wanted = outcome(program, run, true)
    local reaches = false
    for _, result in ipairs(results or {}) do
      reaches = reaches or result:isnan():any():item()
    end
    if reaches then wanted = { kind = "NotANumber", file = "random", line = line } end
    local _ <close> = ty.config { check_nan = true, threads = 2 }
    expect_fault(wanted, select(2, outcome(program, run, true)), way.name)
  end
end

---@param program spec.RandomProgram
function checks.tiers(program)
  local run = random_programs.ways[2].prepare(program)
  local interpreted, fault = outcome(program, run, false), select(2, outcome(program, run, true))
  local _ <close> = ty.config { native = "wait", threads = 2 }
  expect_bits(interpreted, assert(outcome(program, run, false)), "in generated code")
  expect_fault(fault, select(2, outcome(program, run, true)), "in generated code")
end

return checks
