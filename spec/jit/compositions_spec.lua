-- Eager calls of compositions on large tensors, which become small programs once they repeat.
local assert = require "tycho.busted"
local jit = require "spec.support.jit"
local ty = require "tycho"

local nn = ty.nn
local ROWS, COLUMNS, ENOUGH_CALLS = 1031, 257, 12

---What the last of several equal calls gives.
local function warm(f, ...)
  for _ = 2, ENOUGH_CALLS do
    f(...)
  end
  return f(...)
end

local function op_by_op(f, ...)
  local _ <close> = ty.config { jit = false }
  return f(...)
end

local function bytes_allocated(f, ...)
  local before = ty.memory().allocated
  f(...)
  return ty.memory().allocated - before
end

describe("a composition that is called eagerly again and again", function()
  local x, y = ty.randn { ROWS, COLUMNS }, ty.rand { ROWS, COLUMNS }
  local labels = ty.randint(1, COLUMNS, { ROWS })

  for name, f in pairs {
    huber_loss = function() return nn.huber_loss(x, y) end,
    bce_with_logits = function() return nn.bce_with_logits(x, y, { reduction = "none" }) end,
    cross_entropy = function() return nn.cross_entropy(x, labels) end,
    clamp = function() return x:clamp(-1, y) end,
    var = function() return x:var(1) end,
    std = function() return (x * 1e30):std(2) end,
    norm = function() return x:norm { p = 3 } end,
    logsumexp = function() return x:logsumexp(2) end,
    rms_norm = function() return x:to("bf16"):rms_norm() end,
    batch_norm = function() return x:batch_norm() end,
    tril = function() return x:tril(3) end,
  } do
    it("keeps its bits: " .. name, function()
      local wanted, got = op_by_op(f), warm(f)
      assert.same({ wanted.shape, wanted.dtype }, { got.shape, got.dtype })
      assert.is_true(wanted:tobytes() == got:tobytes())
    end)
  end

  it("needs no intermediate tensors, and leaves none behind", function()
    local size = 4 * ROWS * COLUMNS
    collectgarbage()
    local live = ty.memory().live
    warm(nn.l1_loss, x, y)
    warm(nn.cross_entropy, x, labels, { reduction = "sum" })
    assert.is_true(bytes_allocated(nn.l1_loss, x, y) < size / 10)
    assert.is_true(op_by_op(bytes_allocated, nn.l1_loss, x, y) >= size)
    collectgarbage()
    assert.is_true(ty.memory().live - live < size / 10)
  end)

  it("tells numbers, options and types apart, however many there are", function()
    local ones = ty.ones { ROWS, COLUMNS }
    for high = 1, 70 do
      assert.equal(high, warm(ty.clamp, ones * 100, 0, high):max():item())
    end
    local zeros = ones * 0
    assert.equal(0.5, warm(nn.huber_loss, ones, zeros):item())
    assert.equal(0.375, warm(nn.huber_loss, ones, zeros, { delta = 0.5 }):item())
    assert.equal("i32", warm(ty.clamp, ones:to "i32", 0, 1).dtype)
    assert.equal("f32", warm(ty.clamp, ones:to "i32", 0, 1.0).dtype)
  end)

  it("draws the same numbers", function()
    local function draw()
      ty.seed(3)
      return warm(ty.dropout, x, 0.25):tobytes() .. ty.rand({ 2 }):tobytes()
    end
    assert.is_true(op_by_op(draw) == draw())
  end)

  it("reports a fault at the line of the call", function()
    local bad = labels:put(5, COLUMNS + 1)
    local line = jit.line(1)
    local function loss(given) return (nn.cross_entropy(x, given)) end
    warm(loss, labels)
    local _, wanted = op_by_op(pcall, loss, bad)
    assert.fails_with({ kind = "OutOfRange", line = line }, loss, bad)
    assert.equal(wanted.message, select(2, pcall(loss, bad)).message)
  end)

  it("still shows that its result was computed from a parameter", function()
    local w = ty.param(x)
    local function gradient(from)
      local outside = warm(nn.mse_loss, from, y)
      return ty.grad(function() return outside * 2 end)(w)
    end
    assert.fails_with({ kind = "InvalidArgument" }, gradient, w)
    assert.equal(0, gradient(x):abs():max():item())
  end)
end)
