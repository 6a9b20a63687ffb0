local expect = require "spec.training.expect"
local process = require "spec.support.process"
local ty = require "tycho"
require "tycho.busted"

local TOLERANCE = { f32 = 2e-4, f64 = 1e-10 }

---The definition, on the whole matrix of scores.
local function composed(q, k, v, options)
  local scores = q:matmul(k:transpose()) * (options.scale or 1 / math.sqrt(q.shape[q.ndim]))
  if options.causal then
    local queries, keys = q.shape[q.ndim - 1], k.shape[k.ndim - 1]
    local last = ty.range(1, queries):unsqueeze(2) + (keys - queries)
    scores = ty.where(last:ge(ty.range(1, keys)), scores, -math.huge)
  end
  if options.mask then scores = ty.where(options.mask, scores, -math.huge) end
  return scores:softmax():matmul(v)
end

local function operands(queries, keys, dim, value_dim, dtype, heads)
  return {
    ty.randn({ 1, heads or 2, queries, dim }, dtype),
    ty.randn({ 1, heads or 2, keys, dim }, dtype),
    ty.randn({ 1, heads or 2, keys, value_dim }, dtype),
  }
end

local function sum_of_squares(list)
  return (list[1] ^ 2):sum() + (list[2] ^ 2):sum() + (list[3] ^ 2):sum()
end

---A loss for the first order; for each higher one, the squares of the gradients of the one below.
local function loss_of(attend, x, options, order)
  if order == 1 then return attend(x[1], x[2], x[3], options):sin():sum() end
  return sum_of_squares(ty.gradients(loss_of(attend, x, options, order - 1), x))
end

---What `fn` gives for the list `x`, as a program.
local function run(fn, x)
  local feed = {}
  local program = ty.program(function()
    local inputs = {}
    for i, value in ipairs(x) do
      inputs[i], feed["x" .. i] = ty.data("x" .. i, value.shape, value.dtype), value
    end
    return fn(inputs)
  end)
  return program:run(feed)
end

local function gradients_of(attend, x, options, order)
  return ty.gradients(loss_of(attend, x, options, order or 1), x)
end

---The three gradients, and then the eager result.
local function outcome(attend, x, options, order)
  local list = run(function(inputs) return gradients_of(attend, inputs, options, order) end, x)
  list[4] = attend(x[1], x[2], x[3], options)
  return list
end

local function assert_close(expected, actual, tolerance)
  for i, wanted in ipairs(expected) do
    local limit = tolerance or TOLERANCE[wanted.dtype]
    assert.all_close(wanted, actual[i], { rtol = limit, atol = limit }, "entry " .. i)
  end
end

local function assert_as_composed(x, options, order)
  assert_close(outcome(composed, x, options, order), outcome(ty.attention, x, options, order))
end

local function random_mask(shape) return ty.rand(shape):lt(0.6) end

for _, isa in ipairs(ty.info().isas) do
  for _, dtype in ipairs { "f32", "f64" } do
    describe(("attention in %s on %s"):format(dtype, isa), function()
      local before
      before_each(function()
        before = ty.config { isa = isa }
        ty.seed(1)
      end)
      after_each(function() ty.config(before) end)

      it("matches its definition, with gradients, within and across blocks", function()
        local all = { { 1, 1, 1, 1 }, { 1, 300, 16, 16 }, { 70, 131, 17, 67 }, { 150, 9, 130, 3 } }
        for _, size in ipairs(all) do
          local x = operands(size[1], size[2], size[3], size[4], dtype)
          assert_as_composed(x, {})
          assert_as_composed(x, { causal = true })
        end
      end)

      it("broadcasts a mask, and joins it with causal", function()
        local x = operands(67, 140, 5, 4, dtype)
        for _, shape in ipairs { { 1, 2, 67, 140 }, { 2, 1, 140 }, { 67, 1 }, { 140 } } do
          assert_as_composed(x, { mask = random_mask(shape), causal = #shape > 2, scale = -0.3 })
        end
      end)

      it(
        "attends to the last keys when whole blocks before them are hidden",
        function()
          assert_as_composed(operands(3, 300, 4, 4, dtype), { mask = ty.range(1, 300):gt(290) })
        end
      )

      it("takes transposed, stepped and expanded operands", function()
        local function on_views(attend)
          return function(q, k, v, options)
            v = v[{ {}, {}, {}, { 1, 10, step = 2 } }]:expand { 2, 3, 33, 5 }
            return attend(q:transpose(2, 3), k:transpose(), v, options):transpose()
          end
        end
        local x = {
          ty.randn({ 2, 20, 3, 18 }, dtype),
          ty.randn({ 2, 3, 18, 33 }, dtype),
          ty.randn({ 2, 1, 33, 10 }, dtype),
        }
        local options = { mask = random_mask({ 33, 20 }):transpose() }
        assert_close(
          outcome(on_views(composed), x, options),
          outcome(on_views(ty.attention), x, options)
        )
      end)

      it("gives zeros, and no gradient, to a query with nothing to attend", function()
        local x = operands(2, 3, 4, 4, dtype, 1)
        local result = outcome(ty.attention, x, { mask = ty.tensor { { false }, { true } } })
        expect.elements({ 0, 0, 0, 0 }, result[4][{ 1, 1, 1 }], 0)
        expect.elements({ 0, 0, 0, 0 }, result[1][{ 1, 1, 1 }], 0)
      end)

      it("weighs huge equal scores equally, in the gradient too", function()
        local q, k = ty.full({ 1, 1 }, 1e4, dtype), ty.full({ 2, 1 }, 1e4, dtype)
        local v = ty.tensor({ { 1 }, { 3 } }, dtype)
        local result = outcome(ty.attention, { q, k, v }, {})
        assert.equal(2, result[4]:item())
        expect.elements({ math.cos(2) / 2, math.cos(2) / 2 }, result[3], 1e-6)
      end)

      it("attends from one query, over several blocks of keys and odd dims", function()
        for _, dims in ipairs { { 64, 64 }, { 13, 75 } } do
          local x = operands(1, 300, dims[1], dims[2], dtype)
          assert_as_composed(x, { causal = true })
          assert_as_composed(x, { mask = ty.range(1, 300):gt(140) & random_mask { 300 } })
          assert_as_composed(x, { mask = ty.zeros({ 300 }, "bool") })
        end
      end)

      it("attends from one query in each of many heads that share their keys", function()
        local q, k = ty.randn({ 2, 7, 1, 19 }, dtype), ty.randn({ 2, 1, 150, 19 }, dtype)
        for _, mask in ipairs { random_mask { 2, 7, 1, 150 }, random_mask { 2, 1, 1, 150 } } do
          assert_as_composed({ q, k, k * 2 }, { causal = true, mask = mask })
        end
      end)

      it("lets the NaN of a key reach only the queries that see it", function()
        local ones, k = ty.ones({ 3, 1 }, dtype), ty.tensor({ { 1 }, { 0 / 0 }, { 2 } }, dtype)
        local y = ty.attention(ones, k, ones, { causal = true })
        assert.same({ false, true, true }, y:ne(y):flatten():totable())
      end)

      it("has the same bits on any number of threads", function()
        local x = operands(200, 270, 9, 20, dtype)
        local options = { causal = true, mask = random_mask { 200, 270 } }
        local function bytes_on(threads)
          local _ <close> = ty.config { threads = threads }
          local list = outcome(ty.attention, x, options)
          return list[1]:tobytes() .. list[2]:tobytes() .. list[3]:tobytes() .. list[4]:tobytes()
        end
        local alone = bytes_on(1)
        assert.is_true(alone == bytes_on(2))
        assert.is_true(alone == bytes_on(5))
      end)
    end)
  end
end

describe("attention", function()
  before_each(function() ty.seed(2) end)

  it("aligns the last query with the last key", function()
    local k, v = ty.zeros { 3, 1 }, ty.tensor { { 2 }, { 4 }, { 9 } }
    expect.elements({ 3, 5 }, ty.attention(ty.zeros { 2, 1 }, k, v, { causal = true }), 1e-6)
    expect.elements({ 0, 2, 3, 5 }, ty.attention(ty.zeros { 4, 1 }, k, v, { causal = true }), 1e-6)
  end)

  it("has the second and third gradients of its definition", function()
    local x = operands(5, 4, 3, 2, "f64")
    for order = 2, 3 do
      assert_as_composed(x, {}, order)
      assert_as_composed(x, { causal = true, mask = random_mask { 5, 4 }, scale = 0.3 }, order)
    end
  end)

  it("has gradients that match finite differences", function()
    local x, way, step = operands(4, 6, 3, 2, "f64"), operands(4, 6, 3, 2, "f64"), 1e-6
    for order = 1, 2 do
      local function loss(inputs) return loss_of(ty.attention, inputs, { causal = true }, order) end
      for i, gradient in ipairs(run(function(at) return ty.gradients(loss(at), at) end, x)) do
        local function moved(by)
          local near = { table.unpack(x) }
          near[i] = x[i] + way[i] * by
          return run(loss, near):item()
        end
        assert.near(
          (moved(step) - moved(-step)) / (2 * step),
          (gradient * way[i]):sum():item(),
          1e-6
        )
      end
    end
  end)

  it("shares keys and values among heads and batches", function()
    local x = {
      ty.randn({ 3, 4, 2 }, "f64"),
      ty.randn({ 5, 2 }, "f64"),
      ty.randn({ 2, 1, 5, 3 }, "f64"),
    }
    assert_as_composed(x, { causal = true }, 1)
    assert_as_composed(x, { mask = random_mask { 2, 1, 1, 5 } }, 2)
  end)

  it("gives a gradient to a scale that is a tensor", function()
    local x = operands(3, 4, 2, 2, "f64")
    local function by_scale(attend)
      return run(
        function(scale) return ty.gradients(loss_of(attend, x, { scale = scale[1] }, 1), scale) end,
        { ty.tensor(0.7, "f64") }
      )
    end
    assert_close(by_scale(composed), by_scale(ty.attention))
  end)

  it("computes halves and integers in f32", function()
    local x = ty.tensor { { 1, 0 }, { 2, 1 } }
    local wanted, half = composed(x:to "f32", x:to "f32", x:to "f32", {}), x:to "f16"
    assert_close({ wanted }, { ty.attention(x, x, x) })
    assert.is_true(wanted:to "f16" == ty.attention(half, half, half))
  end)

  it("runs in a program whose sizes are all known only at run time", function()
    local program = ty.program(function()
      local x = {
        ty.data("q", { "batch", "heads", "queries", "dim" }, "f64"),
        ty.data("k", { "batch", "heads", "keys", "dim" }, "f64"),
        ty.data("v", { -1, -1, -1, -1 }, "f64"),
      }
      local options = { causal = true, mask = ty.data("mask", { -1, "keys" }, "bool") }
      return { gradients_of(ty.attention, x, options, 1), gradients_of(ty.attention, x, options, 2) }
    end)
    for _, size in ipairs { { 3, 5, 4, 3 }, { 40, 7, 2, 1 } } do
      local x, mask =
        operands(size[1], size[2], size[3], 2, "f64"), random_mask { size[4], size[2] }
      for order, actual in ipairs(program:run { q = x[1], k = x[2], v = x[3], mask = mask }) do
        local wanted = outcome(composed, x, { causal = true, mask = mask }, order)
        assert_close({ table.unpack(wanted, 1, 3) }, actual)
      end
    end
  end)

  it("computes its three gradients in one op", function()
    local x = operands(3, 3, 2, 2, "f32")
    local program = ty.program(function()
      local q, k, v = ty.data("q", x[1].shape), ty.data("k", x[2].shape), ty.data("v", x[3].shape)
      return ty.gradients(ty.attention(q, k, v):sum(), { q, k, v })
    end)
    assert.equal(1, select(2, tostring(program):gsub("attention_backward%(", "")))
  end)

  it("takes empty operands", function()
    local all =
      { { 0, 3, 2, 2 }, { 3, 0, 2, 2 }, { 3, 2, 0, 2 }, { 3, 2, 2, 0 }, { 3, 2, 2, 2, 0 } }
    for _, size in ipairs(all) do
      local x = operands(size[1], size[2], size[3], size[4], "f32", size[5])
      for order = 1, 2 do
        local wanted = outcome(composed, x, { scale = size[3] == 0 and 1 or nil }, order)
        assert_close(wanted, outcome(ty.attention, x, {}, order))
      end
    end
  end)

  -- The peak never falls, so only a new process can measure it.
  it("never holds all the scores of a long sequence", function()
    local peak = process.lua [[
      ty.config { threads = 2 }
      ty.program(function()
        local x = ty.data("x", { 1, 1, 4096, 8 })
        return ty.gradients(ty.attention(x, x, x, { causal = true }):sum(), x)
      end):run { x = ty.randn { 1, 1, 4096, 8 } }
      print(ty.memory().peak)]]
    assert.is_true(tonumber(peak) < 4096 * 4096 * 4 / 16)
  end)

  it("says what is wrong with its operands", function()
    local x = ty.zeros { 1, 2, 3, 4 }
    local function refuses(text, k, v, options)
      expect.refusal("InvalidArgument", text, function() ty.attention(x, k, v, options) end)
    end
    refuses("must be [batch, heads, time, dim]", ty.zeros { 4 }, x)
    refuses("k f32[1, 2, 3, 5] differ in dim", ty.zeros { 1, 2, 3, 5 }, x)
    refuses("v f32[1, 2, 5, 4] differ in time", x, ty.zeros { 1, 2, 5, 4 })
    refuses("do not broadcast", ty.zeros { 1, 3, 3, 4 }, x)
    refuses("different float dtypes", x:to "f64", x)
    refuses("must be bool or of floats, not i64[3, 3]", x, x, { mask = ty.zeros({ 3, 3 }, "i64") })
    refuses("the scores f32[1, 2, 3, 3]", x, x, { mask = random_mask { 3, 4 } })
    refuses("the scale must be a number or a scalar", x, x, { scale = x })
  end)
end)
