-- The sanitizers cannot run under a cap on address space, so what has one is tagged #rss.
local files = require "spec.support.files"
local limits = require "spec.support.limits"
local process = require "spec.support.process"
local ty = require "tycho"

describe("a limit", function()
  local page = files.read "docs/limits.md"

  for i, case in ipairs(limits.cases) do
    it(("on %s is stated, and holds (case %d) #rss"):format(case.row, i), function()
      local row = assert(page:match("| [^|\n]*" .. case.row:gsub("%p", "%%%0") .. "[^|]*|([^\n]*)"))
      row = row:gsub(",(%d%d%d)", "%1")
      if not case.shown then
        row = row:gsub("2^(%d+)", function(power) return 1 << tonumber(power) end)
      end
      assert.matches(case.shown or tostring(case.most), row, 1, true)
      if not case.long and not case.only_past then limits.inside(case) end
      if case.long ~= "both" then limits.past(case) end
    end)
  end
end)

describe("a long chain of ops", function()
  it("is compiled, differentiated, printed and parsed on a small stack #rss", function()
    local code = [[
      local function chain(x) for _ = 1, n do x = (-x):flip(1) end return x, x:sum() end
      local prog = ty.program(function()
        local x = ty.data("x", { "n" })
        return ty.gradients(select(2, chain(x)), x)
      end)
      assert(ty.parse(tostring(prog)):clone():run({ x = { 1, 2 } }):sum():item() == 2)
      assert(ty.jit(chain)(ty.tensor { 1, 2 })[2]:item() == 2)]]
    assert.equal("worked", (limits.run(code, 2000, { stack_kib = 128 })))
  end)
end)

describe("recursion without end", function()
  it("is an error, in a module, in ty.jit and in a kernel #rss", function()
    for _, code in ipairs {
      "local M = ty.nn.module 'M' function M:forward(x) return self(x) end M()(ty.ones {})",
      "local f f = ty.jit(function(x) return f(x + 1) end) f(ty.ones {})",
      [[local op
        local function infer(x) return x.shape, x.dtype end
        local function kernel(x) return ty.jit(op)(x) end
        op = ty.custom_op { name = "again", infer = infer, kernel = kernel }
        op(ty.ones {})]],
    } do
      assert.matches("stack overflow", (limits.run(code, 0)))
    end
  end)

  it(
    "is far from modules that nest 90 deep",
    function()
      assert.equal(
        "2",
        process.lua(
          "local m = ty.relu for _ = 1, 90 do m = ty.nn.Sequential { m } end io.write(m(ty.tensor(2)):item())"
        )
      )
    end
  )
end)

describe("a cache at its bound", function()
  ---How many plans are made in the second of two rounds of `count` runs.
  local function plans_made_again(count, run)
    local log = process.lua(([[
      local prog = ty.program(function()
        local x = ty.data("x", { "n" })
        for i = 1, 17 do x = (x + 1):named("y" .. i) end
      end)
      for round = 1, 2 do
        ty.config { log = 1, native = false }
        io.stderr:write("round ", round, "\n")
        for i = 1, %d do %s end
      end]]):format(count, run))
    return select(2, log:match("round 2.*"):gsub("bound %d+ instructions", ""))
  end

  it("keeps the latest 16 compiled forms", function()
    local run = "prog:run({ x = { 1 } }, { fetch = { 'y' .. i } })"
    assert.same({ 0, 17 }, { plans_made_again(16, run), plans_made_again(17, run) })
  end)

  it("keeps the latest 16 memory plans", function()
    local run = "for _ = 1, 2 do prog:run({ x = ty.ones { i } }, { fetch = { 'y1' } }) end"
    assert.same({ 0, 17 }, { plans_made_again(16, run), plans_made_again(17, run) })
  end)

  it("keeps the latest 64 programs of ty.jit", function()
    local _ <close> = ty.config { native = false }
    for count, compiles in pairs { [64] = 64, [65] = 130 } do
      local f = ty.jit(function(x, n)
        for bit = 0, 6 do
          x = n >> bit & 1 == 1 and x:sin() or x:cos()
        end
        return x
      end)
      for i = 0, 2 * count - 1 do
        f(ty.ones {}, i % count)
      end
      assert.equal(compiles, ty.stats(f).compiles)
    end
  end)

  it("gives freed buffers back beyond 32 MiB", function()
    local pooled = process.lua [[
      local list = {}
      for i = 1, 64 do list[i] = ty.ones { 1 << 18 } + i end
      list = nil
      collectgarbage()
      io.write(ty.memory().pooled >> 20)]]
    assert.is_true(tonumber(pooled) <= 32, pooled)
  end)
end)
