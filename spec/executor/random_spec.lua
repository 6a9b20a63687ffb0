-- Random programs with planted faults, run in every way and compared with eager calls.
-- RANDOM_PROGRAMS sets their number, and RANDOM_SEED the seed of the first.
local checks = require "spec.support.random_checks"
local core = require "tycho.core"
local device = require "spec.support.device"
local random_programs = require "spec.support.random_programs"
local statements = require "spec.support.random_statements"
local ty = require "tycho"

local COUNT = tonumber(os.getenv "RANDOM_PROGRAMS") or 60
local FIRST = tonumber(os.getenv "RANDOM_SEED") or 1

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

local function compare(ways, count, with_nan)
  for_each_program(
    "agrees with eager on values and on the line",
    count,
    nil,
    function(program) checks.ways(program, ways) end
  )
  for_each_program(
    "has its NaN traced to the line",
    with_nan,
    { nan = true },
    function(program) checks.nan(program, ways) end
  )
end

describe("a random program on a device #gpu #slow", function()
  local function lower(prog) return prog:lower { place = device.place } end
  local ways = { { name = "on a device", prepare = random_programs.compiled(lower, true) } }
  local count = tonumber(os.getenv "GPU_RANDOM_PROGRAMS") or 4
  compare(ways, count, count // 4)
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

  compare(random_programs.ways, COUNT, COUNT)
  for_each_program("has the same bits in both fusion tiers", COUNT // 20, nil, checks.tiers)
end)
