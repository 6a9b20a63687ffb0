-- Random programs against the same calls made eagerly, to meet cases of merging, fusing, planning
-- and updating in place that nobody thought of.
local ty = require "tycho"

local function square(x) return ty.matmul(x:transpose(), x) end

-- Each takes and gives tensors of [rows, 4] or [4, 4]; `a` and `b` have the same shape.
local steps = {
  function(a, b) return a + b end,
  function(a, b) return a * b:tanh() end,
  function(a, b) return ty.where(a:gt(b), a, b - 1) end,
  function(a, b) return ty.maximum(a, b):sin() end,
  function(a, b) return a - b:mean(1) end,
  function(a, b) return a + b:sum(2, { keepdims = true }) / 4 end,
  function(a, b) return ty.matmul(a, square(b):tanh()) end,
  function(a, b) return ty.concat({ a[{ {}, { 1, 2 } }], b[{ {}, { 3, 4 } }] }, 2) end,
  function(a, b) return a + b[1] end,
  function(a) return square(a):tanh():transpose() end,
  function(a) return a:detach() end,
  function(a) return a:flip(1) end,
  function(a) return a[-1]:expand { a:size(1), 4 } end,
  function(a) return a:transpose():reshape { -1, 4 } end,
  function(a) return a:softmax(2) end,
  function(a) return a * 0.5 + 1 end,
  function(a) return a / a:size(1) end,
  function(a) return a + ty.rand({ a:size(1), 4 }, "f64") end,
  function(a) return a:take(2, ty.tensor { 2, 2, 4, 1 }) end,
  function(a) return (a:gt(0):to "i64" * 7 // 2):to "f64" end,
  function(a, _, one) return a:reshape { a:size(1) * one, 4 } end,
}

local function play(seed, x, one, variables)
  math.randomseed(seed)
  local function pick(list) return list[math.random(math.max(1, #list - 5), #list)] end
  local tall, small = { x }, table.move(variables, 1, #variables, 1, {})
  local repertoire = seed % 2 == 0 and #steps or seed % 4 == 1 and #steps - 1 or 4
  for _ = 1, math.random(40) do
    local list, index = math.random(2) == 1 and tall or small, math.random(repertoire)
    table.insert(index == 10 and small or list, (steps[index](pick(list), pick(list), one)))
    if math.random(4) == 1 then variables[math.random(#variables)]:assign(pick(small)) end
  end
  return { pick(tall):detach(), math.random(2) == 1 and pick(small):detach() or nil }
end

local function new_variables()
  ty.seed(1)
  local variables = {}
  for i = 1, 3 do
    variables[i] = ty.state(ty.randn({ 4, 4 }, "f64"))
  end
  return variables
end

-- Gives the results of each call, and then the variables.
local function history(variables, call)
  local tensors = {}
  for _, rows in ipairs { 3, 1, 700, 3 } do
    collectgarbage "step"
    for _, result in ipairs(call(ty.randn({ rows, 4 }, "f64"))) do
      tensors[#tensors + 1] = result
    end
  end
  return table.move(variables, 1, #variables, #tensors + 1, tensors)
end

describe("a random program", function()
  it("gives the results and leaves the variables that eager calls do", function()
    for seed = 1, 400 do
      local variables = new_variables()
      local eager = history(variables, function(x) return play(seed, x, 1, variables) end)
      variables = new_variables()
      local prog = ty.program(
        function()
          return play(
            seed,
            ty.data("x", { "rows", 4 }, "f64"),
            ty.data("one", {}, "i64"),
            variables
          )
        end
      )
      assert(prog:verify() and prog:compiled():verify())
      for i, got in ipairs(history(variables, function(x) return prog:run { x = x, one = 1 } end)) do
        assert(ty.allclose(got, eager[i]), ("seed %d, tensor %d"):format(seed, i))
      end
    end
  end)
end)
