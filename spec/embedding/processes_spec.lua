-- Hosts with several Lua states on several threads, and hosts that fork.
local files = require "spec.support.files"
local host = require "spec.support.lua_host"

-- Defines `work(k)`, which uses the pool, the passes and a fused kernel, and checks its results.
local WORK = [[
local function work(k)
  local x = ty.full({ 1 << 17 }, k + 0.0)
  local prog = ty.program(function() return ((ty.data("x", x.shape) * 2 + 1):relu() * 3):max() end)
  assert(prog:run({ x = x }):item() == 6 * k + 3)
  assert(ty.ones({ 96, 96 }):matmul(ty.full({ 96, 96 }, k + 0.0)):min():item() == 96 * k)
end
]]

local function run(script, allowed)
  local cache <close> = files.folder()
  local prefix = "TYCHO_THREADS=3 XDG_CACHE_HOME=" .. files.quote(cache.path)
  return host.run({ allowed = allowed or host.ALL, prefix = prefix }, script)
end

describe("states on several threads #threads", function()
  it("open, train and close at once, each with its own numbers and errors", function()
    local script = WORK
      .. [[
      local k = host.signal(1)
      while host.signal(0) < 4 do host.sleep(1) end
      for _ = 1, 5 do work(k) end
      assert(ty.ones({ 40, 40 }, "f64"):matmul(ty.ones({ 40, 40 }, "f64")):max():item() == 40)
      local w = ty.param(ty.zeros {})
      local opt = ty.optim.SGD({ w }, { lr = 0.25 })
      local step = ty.jit(function() opt:step(ty.gradients((w - k) ^ 2, { w })) end)
      for _ = 1, 40 do step() end
      assert(math.abs(w:item() - k) < 1e-5)
      assert(select(2, pcall(ty.take, ty.ones { k }, 1, ty.tensor { 9 })):find("1.." .. k, 1, true))]]
    run(("for _ = 1, 4 do host.spawn(%q) end host.join()"):format(script), -1)
  end)

  it("do not reach each other's Ctrl-C", function()
    local other = [[
      local core = require "tycho.core"
      assert(core.interruptible(tostring, type, 1))
      print(select(2, pcall(core.watch_interrupts, true)).message)]]
    local output = run(([[
      local _ <close> = require("tycho.core").watch_interrupts(true)
      host.spawn(%q)
      host.join()
      local function wait()
        io.popen("kill -INT $PPID"):close()
        for _ = 1, 1000 do host.sleep(2) end
      end
      print(select(2, pcall(wait)).kind)]]):format(other))
    assert.equal("another Lua state has the REPL open\nInterrupted\n", output)
  end)
end)

describe("a host that forks", function()
  it("goes on in both processes, before use and with workers that spin or sleep", function()
    local output = run("local ty\n" .. WORK .. [[
      for moment = 1, 3 do
        if moment > 1 then ty = host.allow(0) work(1) end
        if moment > 2 then host.sleep(20) end
        if host.fork() then
          ty = host.allow(0)
          return work(2)
        end
      end
      work(3)
      print(host.wait())]], -1)
    assert.equal("3\n", output)
  end)

  -- Tagged to stay out of the sanitizers, whose own locks do not survive such a fork.
  it("goes on in both while another thread has the pool and opens states #slow", function()
    local busy = WORK .. "host.signal(1) repeat work(5) until host.signal(0) > 100"
    local output = run(WORK .. ([[
      host.spawn(%q)
      for k = 1, 8 do
        if k == 4 then while host.signal(0) == 0 do host.sleep(1) end end
        if host.fork() then return work(k) end
      end
      host.signal(100)
      host.join()
      work(1)
      print(host.wait())]]):format(busy))
    assert.equal("8\n", output)
  end)

  it("gets generated code in both, though the compiler was at work", function()
    local output = run [[
      local x = ty.ones { 1 << 16 }
      local prog = ty.program(function() return (ty.data("x", x.shape) * 2 + 1):relu() * 3 end)
      local function check() assert(prog:run({ x = x }):max():item() == 9) end
      local function is_compiling()
        local listing <close> = io.popen 'find "$XDG_CACHE_HOME" -name kernels.c'
        return listing:read "a" ~= ""
      end
      local function has_code() return ty.info().native.built + ty.info().native.cached > 0 end
      repeat
        for _ = 1, 50 do check() end
      until is_compiling() or has_code()
      local is_child = host.fork()
      repeat check() host.sleep(2) until has_code()
      check()
      if not is_child then print(host.wait(), ty.info().native.failed) end]]
    assert.equal("1\t0\n", output)
  end)
end)
