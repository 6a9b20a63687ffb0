-- Programs agree with eager calls, whatever the passes fuse, merge or share.
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

local function pick(list) return list[math.random(#list)] end

local function joined(first, second)
  return table.move(second, 1, #second, #first + 1, { table.unpack(first) })
end

-- A step takes two matrices of size n by n, or rows, columns or single elements that broadcast to
-- them. Both ways run the same kernels in the same order, so they agree to the bit.
local ARITHMETIC = {
  function(a, b) return a + b end,
  function(a, b) return a - b end,
  function(a, b) return a:maximum(b) end,
  function(a, b) return a * b:tanh() end,
  function(a, b) return a / (b:abs() + 1) end,
  function(a) return a * a:sigmoid() end,
  function(a) return 0.5 - a end,
  function(a) return a:sin() end,
  function(a) return a:relu() end,
}
local NOT_DIFFERENTIABLE = {
  function(a, b) return ty.where(a:gt(b), a, 0.25) end,
  function(a, b) return ty.where(a:lt(0) | b:ge(0.5), b, a) end,
  function(a, b) return a:le(b) * b end,
  function(a, b) return (a:to "f64" * 0.1 + b:to "f64"):to "f32" end,
  function(a) return a:to("bf16"):to "f32" end,
  function(a, b) return ((a * 9):to "i32" % 5 + b:gt(0):to "u8"):to "f32" end,
  function(a, b) return a:detach() + b end,
}
local ACROSS_ELEMENTS = {
  function(a) return a:transpose() end,
  function(a) return a:flip(2) end,
  function(a) return a[{ { -1, -1 }, {} }] end,
  function(a) return a[{ {}, 1 }]:unsqueeze(2) end,
  function(a) return a:transpose():flatten():reshape { a:size(1), -1 } end,
  function(a, _, n) return a:expand { n, n } end,
  function(a) return a:mean(1, { keepdims = true }) end,
  function(a) return a:max(2, { keepdims = true }) end,
  function(a) return a:sum():tanh():reshape { 1, 1 } end,
  function(a) return a:softmax(1) end,
  function(a, b, n) return a:expand({ n, n }):matmul(b:expand { n, n }) / n end,
  function(a, b, n) return a:expand({ n, n }):matmul(b:expand({ n, n }):transpose()) / n end,
  function(a) return ty.concat({ a, -a }, 2)[{ {}, { step = 2 } }] end,
}
local ELEMENTWISE = joined(ARITHMETIC, NOT_DIFFERENTIABLE)
local DIFFERENTIABLE = joined(ARITHMETIC, ACROSS_ELEMENTS)
local ALL = joined(ELEMENTWISE, ACROSS_ELEMENTS)

local function random_function(length, steps, n_inputs)
  local plan, outputs = {}, { n_inputs + length }
  for i = 1, length do
    local made = n_inputs + i - 1
    local recent = math.random(math.max(1, made - 2), made)
    plan[i] = { pick(steps), recent, math.random(made) }
  end
  for i = 2, pick { 1, 2, 4, 14 } do
    outputs[i] = math.random(n_inputs + length)
  end
  return function(...)
    local made, results = { ... }, {}
    local n = made[1]:size(1)
    for _, step in ipairs(plan) do
      local fn, a, b = step[1], made[step[2]], made[step[3]]
      made[#made + 1] = fn(a, b, n)
    end
    for i, output in ipairs(outputs) do
      results[i] = made[output]
    end
    return results
  end
end

local function random_inputs(layouts, n)
  local inputs = {}
  for i, layout in ipairs(layouts) do
    local x = ty.randn { layout.rows or n, layout.columns or n }
    inputs[i] = layout.strided and values.strided(x) or x
  end
  return inputs
end

local function agree(fn, run, inputs, label)
  local before = {}
  for i, input in ipairs(inputs) do
    before[i] = input:tobytes()
  end
  local wanted, got = fn(table.unpack(inputs)), run(table.unpack(inputs))
  for i = 1, #wanted do
    values.expect(wanted[i], got[i], 0, ("%s, result %d"):format(label, i))
  end
  for i, input in ipairs(inputs) do
    assert.is_true(before[i] == input:tobytes(), label .. ": an input has changed")
  end
end

local function check(seed, length, steps, n_inputs)
  math.randomseed(seed)
  ty.seed(seed)
  local _ <close> = ty.config { isa = pick(ty.info().isas), threads = pick { 1, 2 } }
  local layouts, sizes = { {} }, { 1, 2, 5, 17, 33, 100 }
  for i = 2, n_inputs do
    layouts[i] = pick { {}, {}, { strided = true }, { rows = 1 }, { columns = 1 } }
  end
  local fn, n = random_function(length, steps, n_inputs), pick(sizes)
  local examples = random_inputs(layouts, n)
  local static, dynamic = ways.compile(fn, examples), ways.compile(fn, examples, true)
  local named = ty.program(function()
    local inputs = {}
    for i, layout in ipairs(layouts) do
      inputs[i] = ty.data(tostring(i), { layout.rows or "n", layout.columns or "n" })
    end
    return fn(table.unpack(inputs))
  end)
  local function run_named(...)
    local feed = {}
    for i, input in ipairs { ... } do
      feed[tostring(i)] = input
    end
    return named:run(feed)
  end
  for _ = 1, 2 do
    agree(fn, static, random_inputs(layouts, n), "seed " .. seed)
    agree(fn, dynamic, random_inputs(layouts, pick(sizes)), "unknown sizes, seed " .. seed)
    agree(fn, run_named, random_inputs(layouts, pick(sizes)), "named sizes, seed " .. seed)
  end
end

describe("a random program agrees with eager calls", function()
  it("when it mixes element-wise ops, views, reductions and products", function()
    for seed = 1, 250 do
      check(seed, 3 + seed % 25, ALL, 3)
    end
  end)

  it("when it has more steps, inputs and results than one fused op may", function()
    for seed = 1, 20 do
      check(seed, 120, ELEMENTWISE, seed % 2 == 0 and 40 or 2)
    end
  end)
end)

describe("the gradient of a random program", function()
  it("gives the slope that finite differences find along a random direction", function()
    for seed = 1, 150 do
      math.randomseed(seed)
      local n = pick { 1, 2, 5 }
      local fn = random_function(3 + seed % 12, DIFFERENTIABLE, 3)
      local at = { values.noise { n, n }, values.noise { 1, n }, values.noise { n, 1 } }
      local along = { values.noise { n, n }, values.noise { 1, n }, values.noise { n, 1 } }
      local function loss(...)
        local total = 0
        for _, y in ipairs(fn(...)) do
          total = total + y:sin():sum()
        end
        return total
      end
      local function loss_at(t)
        return loss(at[1] + t * along[1], at[2] + t * along[2], at[3] + t * along[3])
      end
      local function slope(...)
        local g = ty.gradients(loss(...), { ... })
        return (g[1] * along[1]):sum() + (g[2] * along[2]):sum() + (g[3] * along[3]):sum()
      end
      local wanted = (loss_at(1e-7) - loss_at(-1e-7)) / 2e-7
      for _, way in ipairs(ways.programs) do
        values.expect(wanted, way.run(slope, table.unpack(at)), 1e-5, "seed " .. seed)
      end
    end
  end)
end)

describe("a fused op", function()
  it("is right when many values wait at once, and each input is gathered", function()
    ty.seed(1)
    local inputs = {}
    for i = 1, 24 do
      inputs[i] = values.strided(ty.randn { 9, 70 })
    end
    local function tree(...)
      local given, leaves = { ... }, {}
      for i = 1, 21 do
        leaves[i] = { given[i]:gt(given[i + 1]), given[i + 2] - given[i + 3] }
      end
      local y = given[1]
      for _, leaf in ipairs(leaves) do
        y = ty.where(leaf[1], leaf[2], y)
      end
      return { y }
    end
    agree(tree, ways.compile(tree, inputs), inputs, "the tree")
  end)
end)
