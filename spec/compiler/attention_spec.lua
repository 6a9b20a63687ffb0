-- Attention as exporters spell it. Each program must give what its function gives eagerly.
local assert = require "tycho.busted"
local faults = require "spec.support.faults"
local support = require "spec.compiler.support"
local ty = require "tycho"
local values = require "spec.support.values"

local INF, LOWEST = math.huge, -3.4e38

local function noise(...) return values.noise({ ... }):to "f32" end
local function scores(q, k) return q:matmul(k:transpose()) end
local function mix(s, v) return s:softmax(-1):matmul(v) end

local function ops_run(prog, feed)
  local names = {}
  for _, row in ipairs(prog:profile(feed).ops) do
    names[row.op] = true
  end
  return names
end

-- Each size but that of the heads has a name of its own, as when nothing tells that they are equal.
local function open_program(fn, inputs)
  local function name(i, axis, size) return axis == 2 and size or ("n%d_%d"):format(i, axis) end
  return support.program(fn, inputs, name)
end

local function expect_eager(fn, inputs, prog, feed)
  local wanted, got = fn(table.unpack(inputs)), prog:run(feed)
  assert.same(wanted:isnan():totable(), got:isnan():totable())
  assert.all_close(
    ty.where(wanted:isnan(), 0, wanted),
    ty.where(got:isnan(), 0, got),
    { atol = 1e-5 }
  )
end

local function agrees(fn, inputs)
  expect_eager(fn, inputs, support.program(fn, inputs))
  expect_eager(fn, inputs, open_program(fn, inputs))
end

local function guarded(q, k, v, bias)
  local weights = (scores(q, k) + bias):softmax(-1)
  return ty.where(weights:isnan(), 0, weights):matmul(v)
end

local function filled(q, k, v, seen) return mix(ty.where(seen, scores(q, k) / 3, LOWEST), v) end
local function biased(q, k, v, bias) return mix(scores(q, k) + bias, v) end

for _, queries in ipairs { 1, 70 } do
  describe(("spelt-out attention of %d queries"):format(queries), function()
    local Q, K, V = noise(2, 6, queries, 19), noise(2, 6, 133, 19), noise(2, 6, 133, 21)
    local BIAS, SEEN = noise(1, 6, queries, 133), noise(2, 1, queries, 133):gt(-0.3)

    local function finds(what, fn, inputs, makers)
      it("is found " .. what, function()
        for _, make in ipairs(makers or { support.program, open_program }) do
          local prog, feed = make(fn, inputs)
          local ran = ops_run(prog, feed)
          assert.same({ true }, { ran.attention, ran.softmax, ran.matmul })
          expect_eager(fn, inputs, prog, feed)
        end
      end)
    end

    finds("with a bias", biased, { Q, K, V, BIAS })
    finds("with a bias for each key", biased, { Q, K, V, noise(2, 1, 1, 133) })
    finds("with a guard against NaN", guarded, { Q, K, V, ty.where(SEEN, 0, -INF):to "f32" })
    finds("with the lowest number for what is hidden", filled, { Q, K, V, SEEN })
    finds(
      "with scales on both operands, and two masks",
      function(q, k, v, bias, seen)
        return mix(bias + ty.where(~seen, -INF, (q * 0.5):matmul(k:transpose() / 3) * 2), v)
      end,
      { Q, K, V, BIAS, SEEN }
    )
    finds("with a mask that is added in another shape", function(q, k, v, bias)
      local split = scores(q, k):reshape { 2, 3, 2, queries, 133 } + bias
      return mix(split:reshape { 2, 6, queries, 133 }, v)
    end, { Q, K, V, noise(3, 1, queries, 133) }, { support.program })

    local function repeated(x)
      local batch, time, dim = x:size(1), x:size(3), x:size(4)
      return x:unsqueeze(3):expand({ batch, 2, 3, time, dim }):reshape { batch, 6, time, dim }
    end
    for _, bias in ipairs { BIAS, noise(2, 1, queries, 133) } do
      finds(
        ("with keys that heads share, and a bias for %d heads"):format(bias:size(2)),
        function(q, k, v, terms) return biased(q, repeated(k), repeated(v), terms) end,
        { Q, noise(2, 2, 133, 19), noise(2, 2, 133, 21), bias }
      )
    end

    finds("with its heads merged afterwards", function(q, k, v, bias)
      local y = biased(q, k, v, bias)
      return y:transpose(2, 3):flatten(3, 4) + y:sum()
    end, { Q, K, V, BIAS })

    it(
      "keeps a NaN that an added -inf does not hide",
      function()
        agrees(biased, { Q, K:put({ 1, 2, 5, 1 }, 0 / 0), V, BIAS:put({ 1, 2, 1, 5 }, -INF) })
      end
    )

    it(
      "gives zeros where a guard meets a NaN",
      function() agrees(guarded, { Q, K:put({ 1, 2, 5, 1 }, 0 / 0), V, BIAS }) end
    )

    it(
      "averages a row that the lowest number fills",
      function() agrees(filled, { Q, K, V, SEEN:put({ 1, 1, 1 }, false) }) end
    )

    it("lets a bias broadcast the scores", function()
      local prog = open_program(biased, { Q, K, V, noise(2, 6, queries, 133) })
      local inputs = { Q[{ { 1, 1 } }], K[{ { 1, 1 } }], V, noise(2, 6, queries, 133) }
      expect_eager(biased, inputs, prog, { x1 = inputs[1], x2 = inputs[2], x3 = V, x4 = inputs[4] })
    end)

    it("blames the line that adds a bias of the wrong size", function()
      local prog, feed = open_program(function(q, k, v, bias)
        local sums = scores(q, k) + bias -- the sum
        return mix(sums, v)
      end, { Q, K, V, BIAS })
      feed.x4 = noise(1, 6, queries, 132)
      local err = faults.raises("InvalidArgument", prog.run, prog, feed)
      faults.at(err, "-- the sum")
    end)
  end)
end
