-- Random programs under ty.jit, with reads at random places, compared with eager calls.
-- RANDOM_PROGRAMS sets their number, and RANDOM_SEED the seed of the first.
local checks = require "spec.support.random_jit"
local random_programs = require "spec.support.random_programs"
local ty = require "tycho"

local COUNT = tonumber(os.getenv "RANDOM_PROGRAMS") or 40
local FIRST = tonumber(os.getenv "RANDOM_SEED") or 1

local function for_each_program(what, count, check)
  for seed = FIRST, FIRST + count - 1 do
    it(("%s, for seed %d"):format(what, seed), function()
      local _ <close> = ty.config { threads = 1, native = false }
      local program = random_programs.generate(seed)
      local ok, err = pcall(check, program, seed)
      if not ok then error(("%s\n%s"):format(tostring(err), program.source), 0) end
    end)
  end
end

describe("a random program in ty.jit", function()
  for_each_program("agrees with eager as reads, sizes and numbers change", COUNT, checks.values)
  for_each_program("has the gradients of a program without reads", COUNT // 2, checks.gradients)
end)
