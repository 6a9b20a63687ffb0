-- Random programs with planted faults, run in every way and compared with eager calls.
-- RANDOM_PROGRAMS sets their number, and RANDOM_SEED the seed of the first.
local core = require "tycho.core"
local device = require "spec.support.device"
local random_programs = require "spec.support.random_programs"
local statements = require "spec.support.random_statements"
local ty = require "tycho"
local values = require "spec.support.values"

local COUNT = tonumber(os.getenv "RANDOM_PROGRAMS") or 60
local FIRST = tonumber(os.getenv "RANDOM_SEED") or 1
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

local function for_each_program(what, count, options, check)
  for seed = FIRST, FIRST + count - 1 do
    it(("%s, for seed %d"):format(what, seed), function()
      local _ <close> = ty.config { threads = 1, native = false }
      local program = random_programs.generate(seed, options)
      local ok, err = pcall(check, program)
      if not ok then error(("%s\n%s"):format(tostring(err), program.source), 0) end
    end)
  end
end

local function agrees(ways)
  return function(program)
    local results, err = outcome(program, program.fn, false)
    expect_fault(nil, err, "eagerly")
    local eager = { results = results, fault = select(2, outcome(program, program.fn, true)) }
    for _, way in ipairs(ways) do
      check_way(program, way, eager)
    end
  end
end

local function traces(ways)
  return function(program)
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
end

describe("a random program on a device #gpu #slow", function()
  local function lower(prog) return prog:lower { place = device.place } end
  local ways = { { name = "on a device", prepare = random_programs.compiled(lower, true) } }
  local count = tonumber(os.getenv "GPU_RANDOM_PROGRAMS") or 4
  for_each_program("agrees with eager on values and on the line", count, nil, agrees(ways))
  for_each_program("has its NaN traced to the line", count // 4, { nan = true }, traces(ways))
end)

describe("a random program #threads", function()
  it("may have any public op", function()
    local texts = {}
    for i, statement in ipairs(statements) do
      texts[i] = statement.text
    end
    local all = table.concat(texts, "\n")
    for _, op in ipairs(core.op_table()) do
      local name = op.name:gsub("^" .. tostring(op.module) .. "_", "")
      local is_wanted = op.module and op.module ~= "dist" -- those need several processes
      assert(not is_wanted or all:find("[.:]" .. name .. " ?[({]"), "no statement has " .. op.name)
    end
  end)

  for_each_program("agrees with eager on values and on the line", COUNT, nil, agrees(random_programs.ways))
  for_each_program("has its NaN traced to the line", COUNT, { nan = true }, traces(random_programs.ways))

  for_each_program("has the same bits in both fusion tiers", COUNT // 20, nil, function(program)
    local run = random_programs.ways[2].prepare(program)
    local interpreted, fault = outcome(program, run, false), select(2, outcome(program, run, true))
    local _ <close> = ty.config { native = "wait", threads = 2 }
    expect_bits(interpreted, assert(outcome(program, run, false)), "in generated code")
    expect_fault(fault, select(2, outcome(program, run, true)), "in generated code")
  end)
end)
