-- Many random programs, each in every way to run on the CPU: random.lua [COUNT] [FIRST SEED]
-- A program runs on the one number of threads that its seed picks. The dearer checks go to a share.
local checks = require "spec.support.random_checks"
local random_jit = require "spec.support.random_jit"
local random_programs = require "spec.support.random_programs"
local ty = require "tycho"

local count, first = tonumber(arg[1]) or 20000, tonumber(arg[2]) or 1
local THREADS = { 1, 2, 1, 1, 5, 1, 1 } -- so many that they mix with every period below

local ways = {}
for i, way in ipairs(random_programs.ways) do
  ways[i] = { name = way.name, prepare = way.prepare }
end

local function to_engine(prog) return prog:lower { backend = "onnxruntime" } end
local engine = { name = "in ONNX Runtime", prepare = random_programs.compiled(to_engine, true) }

---Each check is of every `period`th seed.
local CHECKS = {
  { "in each way", 1, function(program) checks.ways(program, ways) end },
  { "in 3 calls of ty.jit", 1, function(program, seed) random_jit.values(program, seed, 3) end },
  { "on 1, 2 and 5 threads", 50, function(program) checks.ways(program, random_programs.ways) end },
  { "in all calls of ty.jit", 100, random_jit.values },
  { "with gradients in ty.jit", 100, random_jit.gradients },
  { "with a NaN", 25, function(program) checks.nan(program, ways) end, { nan = true } },
  { "in both fusion tiers", 4000, checks.tiers },
}
if pcall(to_engine, ty.program(function() end)) then
  table.insert(CHECKS, { engine.name, 50, function(program) checks.ways(program, { engine }) end })
end

ty.config { native = false }
local counts, seconds, failures = {}, {}, 0
for seed = first, first + count - 1 do
  ty.config { threads = THREADS[seed % #THREADS + 1] }
  for i, check in ipairs(CHECKS) do
    local name, period, run, options = table.unpack(check)
    if seed % period == 0 or count == 1 then
      local start, program = os.clock(), random_programs.generate(seed, options)
      local ok, err = pcall(run, program, seed)
      counts[i], seconds[i] = (counts[i] or 0) + 1, (seconds[i] or 0) + os.clock() - start
      if not ok then
        failures = failures + 1
        print(("FAIL  seed %d %s: %s"):format(seed, name, err))
        if count == 1 then print(program.source) end
      end
    end
  end
end
for i, check in ipairs(CHECKS) do
  print(("%6d programs %s (%.0f s)"):format(counts[i] or 0, check[1], seconds[i] or 0))
end
print(("random: seeds %d to %d, %d failed"):format(first, first + count - 1, failures))
os.exit(failures == 0)
