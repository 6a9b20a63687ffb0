-- Random nests of branches, loops and arrays: programs against eager on values, and against central
-- differences on first and second gradients. TYCHO_SEEDS says how many to try.
local ty = require "tycho"
local check_slopes = require "spec.support.slopes"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

local SEEDS = tonumber(os.getenv "TYCHO_SEEDS") or 40

-- What a piece of a program can see: a list of vectors of one size, `turn`, an integer, `rows`, a
-- matrix of such vectors, and `variable`.
local function extend(scope, vectors, turn)
  local inner = { turn = turn or scope.turn, rows = scope.rows, variable = scope.variable }
  table.move(scope, 1, #scope, 1, inner)
  return table.move(vectors, 1, #vectors, #scope + 1, inner)
end

-- Chooses a vector of a scope, more often a recent one.
local function picker()
  local back = math.random(0, math.random(0, 7))
  return function(scope) return scope[#scope - back % #scope] end
end

local function pickers(count)
  local list = {}
  for i = 1, count do
    list[i] = picker()
  end
  return function(scope)
    local picked = {}
    for i, pick in ipairs(list) do
      picked[i] = pick(scope)
    end
    return picked
  end
end

-- Each takes a scope and two of its vectors, and gives more vectors.
local plain_steps = {
  function(_, a, b) return (a * b):sin() end,
  function(_, a, b) return (a + b):tanh(), a - b end,
  function(_, a) return a:flip(1) end,
  function(_, a, b) return a:mean():expand { b:size(1) } end,
  function(_, a, b) return (a[1] * b):cos() end,
  function(_, a, b) return ty.concat({ a, b }):reshape({ -1, 2 }):transpose()[2] end,
  function(_, a) return ty.ones({ a:size(1) }, "f64") end,
  function(scope, a) return scope.rows:matmul(a):sin():matmul(scope.rows) / 4 end,
  function(scope, a) return (a * scope.variable):sin() end,
  function(scope)
    scope.variable:assign((scope.variable + scope.turn:to "f64"):cos())
    return scope.rows[1]
  end,
  function(_, a, b)
    local array = ty.stack({ a, b }):unstack():push(a:sin())
    local rest, top = array:put(2, array:get(-1) * b):pop()
    return top, rest:stack():mean(1), array:get(2)
  end,
}

local random_block

-- Each takes the depth that is left, and gives a function from a scope to more vectors.
local nested_steps = {}

function nested_steps.cond(depth)
  local count, test, pick = math.random(0, 2), math.random(3), picker()
  local if_true, if_false = random_block(depth, count), random_block(depth, count)
  return function(scope)
    local pred = test == 3 and pick(scope)[1]:gt(0.123) or (scope.turn % 2):eq(test - 1)
    return ty.cond(
      pred,
      function() return if_true(scope) end,
      function() return if_false(scope) end
    )
  end
end

function nested_steps.while_loop(depth)
  local count, shift = math.random(0, 3), math.random(0, 3)
  local initial, body = pickers(count), random_block(depth, count)
  return function(scope)
    local _, last = ty.while_loop(
      function(i) return i:lt((scope.turn + shift) % 4) end,
      function(i, carried) return i + 1, body(extend(scope, carried, i)) end,
      0,
      initial(scope)
    )
    return last
  end
end

function nested_steps.collect(depth)
  local shift, first, body = math.random(0, 2), picker(), random_block(depth, 1)
  return function(scope)
    local all = ty.while_loop(
      function(array) return array:length():le((scope.turn + shift) % 3) end,
      function(array) return array:push(body(extend(scope, { array:get(-1) }, array:length()))[1]) end,
      ty.array({ -1 }, "f64"):push(first(scope))
    )
    return { all:stack():mean(1), (select(2, all:pop())) }
  end
end

function nested_steps.scan(depth)
  local count, sequence = math.random(0, 2), math.random(2) == 1 and pickers(2)
  local initial, body = pickers(count), random_block(depth, count + 1)
  return function(scope)
    local last, outputs = ty.scan(function(carried, x)
      local given = body(extend(extend(scope, carried), { x }))
      return given, table.remove(given)
    end, initial(scope), sequence and ty.stack(sequence(scope)) or scope.rows)
    return { outputs:mean(1), table.unpack(last) }
  end
end

local function random_step(depth)
  if depth > 0 and math.random(2) == 1 then
    local names = { "cond", "while_loop", "collect", "scan" }
    return nested_steps[names[math.random(#names)]](depth - 1)
  end
  local step, a, b = plain_steps[math.random(#plain_steps)], picker(), picker()
  return function(scope) return { step(scope, a(scope), b(scope)) } end
end

-- Its results are any vectors in sight, so they may be swapped, repeated, unchanged or captured.
function random_block(depth, count, length)
  local steps, results = {}, pickers(count)
  for i = 1, length or math.random(0, 3) do
    steps[i] = random_step(depth)
  end
  return function(scope)
    for _, step in ipairs(steps) do
      scope = extend(scope, step(scope))
    end
    return results(scope)
  end
end

describe("A random nest of branches and loops", function()
  for seed = 1, SEEDS do
    it("agrees with eager and with differences, for seed " .. seed, function()
      math.randomseed(seed)
      local block, variable = random_block(3, 3, 4), ty.state(ty.tensor(0, "f64"))
      local function f(x, y, rows)
        variable:assign(0.5)
        local turn = rows:sum():gt(0):to "i64" + seed
        return ty.stack(block { x, y, turn = turn, rows = rows, variable = variable }) * variable
      end
      local size = math.random(3)
      local inputs = { values.noise { size }, values.noise { size }, values.noise { 2, size } }
      local other = { values.noise { 4 }, values.noise { 4 }, values.noise { 3, 4 } }
      local fixed, open = ways.compile(f, inputs), ways.compile(f, inputs, true)
      for _, case in ipairs { { fixed, inputs }, { open, inputs }, { open, other }, { open, inputs } } do
        local wanted, left = f(table.unpack(case[2])), variable:detach()
        variable:assign(9)
        values.expect(wanted, case[1](table.unpack(case[2])), 1e-12, "the result")
        values.expect(left, variable:detach(), 1e-12, "the variable")
      end
      check_slopes(f, table.unpack(inputs))
    end)
  end
end)
