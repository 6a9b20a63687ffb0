-- Checks a random program under ty.jit, with reads at random places, against its eager calls.
local assert = require "tycho.busted"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

local random_jit = {}

local TOLERANCES = { f32 = 2e-3, f64 = 1e-9 }

-- `reads` seeds the places of the reads, so a new one leaves the way of earlier calls midway.
local CALLS = {
  { rows = 3, scale = 1, reads = 1 },
  { rows = 3, scale = 1, reads = 1 },
  { rows = 3, scale = 1.25, reads = 1 },
  { rows = 5, scale = 0.75, reads = 1 },
  { rows = 5, scale = 0.75, reads = 1, is_faulty = true },
  { rows = 4, scale = 1.5, reads = 1 },
  { rows = 4, scale = 1, reads = 2 },
  { rows = 4, scale = 1, reads = 2, is_faulty = true },
  { rows = 4, scale = 1.25, reads = 2 },
  { rows = 3, scale = 1, reads = 1 },
  { rows = 3, scale = 1, reads = 1, is_off = true },
  { rows = 5, scale = 1, reads = 2, is_off = true, is_faulty = true },
}

---All that was read and returned, the variable and the random state; or else the error's place.
local function outcome(program, fn, seed, call)
  local seen, earlier = {}, {}
  function program.between(latest)
    earlier[#earlier + 1] = latest
    -- Any break then needs it, or a later fault could be needed first.
    if call.is_faulty then ty.check(latest:to("f64"):sum():isnan():to("i64"):ge(0), "never") end
    if math.random(5) > 1 then return end
    local x = math.random(3) == 1 and earlier[math.random(#earlier)] or latest
    if math.random(8) == 1 then x = program.state end
    seen[#seen + 1] = ty.frombytes(x:tobytes(), x.shape, x.dtype)
  end
  program.reset()
  math.randomseed(seed, call.reads)
  local ok, results = pcall(fn, table.unpack(program.arguments(call.is_faulty)))
  if not ok then
    return {}, ("%s at %s:%s"):format(results.kind, results.file, results.line), results
  end
  table.move(results, 1, #results, #seen + 1, seen)
  table.insert(seen, program.state:detach())
  table.insert(seen, ty.get_rng_state())
  return seen
end

---`fn`, with gradients by arguments and by a variable that it assigns. Those span all its reads.
local function with_gradients(program)
  return function(x, y, ...)
    local total = (x + y):sum()
    for _, result in ipairs(program.fn(x, y, ...)) do
      if result.dtype == program.dtype then total = total + result:sin():mean() end
    end
    local first = ty.gradients(total, { x, y, program.state })
    program.between(first[1])
    return { first[1]:tanh(), first[2]:tanh(), first[3]:tanh() }
  end
end

---@param program spec.RandomProgram
---@param seed integer
function random_jit.gradients(program, seed)
  local fn = with_gradients(program)
  local f = ty.jit(fn)
  for n, call in ipairs(CALLS) do
    if not call.is_faulty then
      program.vary(call.rows, call.scale)
      program.between = function() end
      local run = ways.compile(fn, program.arguments(false))
      program.reset()
      local wanted = run(table.unpack(program.arguments(false)))
      local _ <close> = ty.config { jit = not call.is_off }
      local got, _, err = outcome(program, f, seed, call)
      assert(not err, err)
      for i, x in ipairs(wanted) do
        local label = ("gradient %d of call %d"):format(i, n)
        values.expect(x, got[#got - 5 + i], 10 * TOLERANCES[x.dtype], label)
      end
    end
  end
end

---@param program spec.RandomProgram
---@param seed integer
---@param count? integer makes only so many of the calls, from one that the seed picks
function random_jit.values(program, seed, count)
  local f = ty.jit(program.fn)
  local first = count and seed % (#CALLS - count + 1) + 1 or 1
  for n = first, first + (count or #CALLS) - 1 do
    local call = CALLS[n]
    program.vary(call.rows, call.scale)
    local wanted, fault = outcome(program, program.fn, seed, call)
    assert(call.is_faulty or not fault, fault)
    local _ <close> = ty.config { jit = not call.is_off }
    local got, place, err = outcome(program, f, seed, call)
    assert.equal(fault, place, ("call %d: %s"):format(n, err))
    for i, x in ipairs(wanted) do
      local tolerance = x.dtype == program.dtype and TOLERANCES[x.dtype] or 0
      values.expect(x, got[i], tolerance, ("value %d of call %d"):format(i, n))
    end
  end
end

return random_jit
