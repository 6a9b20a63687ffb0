-- Calls of ty.jit whose coroutines yield, die or are abandoned.
local assert = require "tycho.busted"
local jit = require "spec.support.jit"
local process = require "spec.support.process"
local ty = require "tycho"

local T = ty.tensor

local function collect()
  for _ = 1, 3 do
    collectgarbage()
  end
end

describe("a call of ty.jit that yields", function()
  it("does not capture the ops of others", function()
    local co = coroutine.wrap(ty.jit(function(x)
      local y = x * x
      coroutine.yield()
      return ty.gradients(y, x)
    end))
    co(T(3.0))
    local outside = T(2.0):exp():log()
    assert.fails_with({ kind = "OutOfRange" }, ty.take, T { 1 }, 1, T(2))
    assert.equal(6, co():item())
    assert.all_close(2, outside)
  end)

  it("takes turns with others of the same function", function()
    jit.agrees(function(wrap)
      local f = wrap(function(x, turns)
        for _ = 1, turns do
          x = x:sin() * 2
          coroutine.yield(x)
        end
        return x + 1
      end)
      local calls, all = {}, {}
      for turn = 1, 4 do
        for i = turn == 1 and 1 or turn - 1, 3 do
          calls[i] = calls[i] or coroutine.wrap(f)
          all[#all + 1] = calls[i](T(i + 0.5), i) + 0
        end
      end
      return all
    end)
  end)

  it("shares variables and random numbers with whatever runs meanwhile", function()
    jit.agrees(function(wrap)
      local v = ty.state(T(1.0))
      local prog = ty.program(function() return v:assign(v * 3):detach() end)
      local others = {
        function() return v:item() end,
        function() return v + ty.rand {} end,
        function() return #tostring(v) end,
        function() return prog:run() end,
        function() return v:assign(T(5.0)):item() end,
        wrap(function() return v:assign(v - ty.rand {}):detach() end),
      }
      local co = coroutine.wrap(wrap(function()
        local sum = 0
        for _ = 1, #others do
          sum = sum + v
          v:assign(v * 2 + ty.rand {})
          coroutine.yield()
        end
        return sum + v
      end))
      local all = {}
      for i, other in ipairs(others) do
        co()
        all[i] = other()
      end
      return { all, co(), v }
    end)
  end)

  it("shares them with a call that resumes it", function()
    jit.agrees(function(wrap)
      local v = ty.state(T(1.0))
      local inner = coroutine.wrap(wrap(function()
        while true do
          v:assign(v * 3)
          coroutine.yield()
        end
      end))
      inner()
      wrap(function()
        for _ = 1, 3 do
          v:assign(v + 1)
          inner()
        end
      end)()
      return v
    end)
  end)
end)

describe("a call of ty.jit whose coroutine", function()
  for _, ending in ipairs { { "dies", error }, { "is abandoned", coroutine.yield } } do
    it(ending[1] .. " has made its assignments, and holds no memory", function()
      local v = ty.state(T(0))
      local f = ty.jit(function(x)
        v:assign(v + x:numel())
        local _ = x + 1
        ending[2] "stop"
      end)
      collect()
      local before = ty.memory().live
      for _ = 1, 4 do
        coroutine.resume(coroutine.create(f), ty.ones { 1 << 18 })
        collect()
      end
      assert.equal(4 << 18, (v + 0):item())
      collect()
      assert.is_true(ty.memory().live < before + (1 << 19))
    end)
  end

  it("is garbage still has tensors that can be read, or that say why not", function()
    for _ = 1, 50 do
      local x = coroutine.wrap(ty.jit(function() coroutine.yield(ty.ones { 5000, 2 } * 2) end))()
      local ok, rows = pcall(x.totable, x)
      assert.is_true(ok and rows[5000][2] == 2 or rows.kind == "PreconditionNotMet")
    end
  end)

  it("waits, in a loop too, lets the state close", function()
    local output = process.lua [[
      local v = ty.state(ty.zeros { 100 })
      local function wait() v:assign(v + 1) coroutine.yield(v * 2) end
      local a = coroutine.wrap(ty.jit(function() ty.cond(v:sum():eq(0), wait) end))
      local b = coroutine.wrap(ty.jit(wait))
      a()
      io.write(tostring(b():sum():item()))
      coroutine.wrap(ty.jit(wait))()
    ]]
    assert.equal("200.0", output)
  end)
end)

describe("a finalized function of ty.jit", function()
  it("is an error to call", function()
    local found
    do
      local holder = setmetatable({}, { __gc = function(self) found = self.f end })
      holder.f = ty.jit(ty.exp)
      holder.f(T(1.0))
    end
    collect()
    assert.fails_with({ message = "finalized" }, found, T(1.0))
    assert.fails_with({ message = "finalized" }, ty.stats, found)
  end)
end)
