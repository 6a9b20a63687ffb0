local files = require "spec.support.files"
local ty = require "tycho"

local function settings() return { ty.info().threads, ty.info().isa } end

local function start_with(variables)
  local code = "local info = require('tycho').info() io.write(info.threads, ' ', info.isa)"
  return files.run(("%s %s -e %s"):format(variables, files.tycho, files.quote(code)))
end

describe("ty.config", function()
  it("sets what it is given, and returns what there was", function()
    local _ <close> = ty.config { threads = 3, isa = "plain" }
    local old = ty.config { threads = 5 }
    assert.same({ 3, "plain" }, { old.threads, old.isa })
    assert.same({ 5, "plain" }, settings())
    ty.config(old)
    assert.same({ 3, "plain" }, settings())
  end)

  it("puts the old options back as a <close> variable ends, also by an error", function()
    local before = settings()
    assert.has_error(function()
      local _ <close> = ty.config { threads = before[1] % 7 + 1, isa = "plain" }
      error "stop"
    end, "stop")
    assert.same(before, settings())
  end)

  it("sets each option alone, and puts it back", function()
    local start = {
      threads = 2,
      isa = "plain",
      check_nan = false,
      log = 0,
      jit = true,
      native = false,
      precision = "exact",
      cache_bytes = 1 << 30,
      page_out = false,
    }
    local _ <close> = ty.config(start)
    for _, change in ipairs {
      { check_nan = true },
      { log = 1 },
      { jit = false },
      { native = true },
      { native = "wait" },
      { precision = "fast" },
      { cache_bytes = 0 },
      { page_out = true },
    } do
      do
        local _ <close> = ty.config(change)
        for name, value in pairs(ty.config()) do
          assert.equal(change[name] == nil and start[name] or change[name] or false, value)
        end
      end
      assert.same(start, ty.config())
    end
  end)

  it("generates code only as native says, also for a program that has run #threads", function()
    local folder <close> = files.folder()
    local code = [[
      local ty = require "tycho"
      local prog = ty.program(function() return (ty.data("x", { 5000 }) * 3):tanh() end)
      for _, native in ipairs { false, "wait" } do
        ty.config { native = native }
        for _ = 1, native and 1 or 2000 do prog:run { x = ty.ones { 5000 } } end
        local counts = ty.info().native
        io.write(counts.built + counts.cached + counts.failed, " ")
      end]]
    local command = "XDG_CACHE_HOME=%s %s -e %s"
    assert.equal("0 1 ", (files.run(command:format(folder.path, files.tycho, files.quote(code)))))
  end)

  it("refuses a bad option, and then changes none", function()
    local _ <close> = ty.config { threads = 2, isa = "plain" }
    for text, options in pairs {
      ["from 1 to 256, not 0"] = { threads = 0 },
      ["from 1 to 256, not 257"] = { threads = 257 },
      ["a whole number"] = { threads = 1.5 },
      ["not 'sse'"] = { threads = 3, isa = "sse" },
      ["did you mean 'threads'"] = { thread = 3 },
      ["log must be from 0 to 3, not 4"] = { threads = 3, log = 4 },
      ["cache_bytes must be at least 0, not -1"] = { threads = 3, cache_bytes = -1 },
      ["check_nan must be a boolean"] = { threads = 3, check_nan = 1 },
      ["jit must be a boolean"] = { threads = 3, jit = "off" },
      ["true, false or 'wait'"] = { threads = 3, native = "soon" },
      ["'exact' or 'fast', not 'low'"] = { threads = 3, precision = "low" },
    } do
      local _, err = pcall(ty.config, options)
      assert.equal("InvalidArgument", err.kind)
      assert.matches(text, tostring(err), 1, true)
      assert.same({ 2, "plain" }, settings())
    end
  end)
end)

describe("the environment", function()
  it(
    "gives the defaults",
    function() assert.same({ "3 plain", 0 }, { start_with "TYCHO_THREADS=3 TYCHO_ISA=plain" }) end
  )

  it("leaves the best instruction set when its variable is empty", function()
    local isas = ty.info().isas
    assert.equal("1 " .. isas[#isas], (start_with "TYCHO_THREADS=1 TYCHO_ISA="))
  end)

  it("gives the default of each other option", function()
    local code = "local o = require('tycho').config() print(o.check_nan, o.log, o.jit, o.native)"
    for variables, wanted in pairs {
      [""] = "false 0 true true",
      ["TYCHO_CHECK_NAN=1 TYCHO_LOG=2 TYCHO_JIT=0 TYCHO_NATIVE=0"] = "true 2 false false",
      ["TYCHO_CHECK_NAN=true TYCHO_JIT=false TYCHO_NATIVE=wait"] = "true 0 false wait",
    } do
      local command = "env TYCHO_CHECK_NAN= TYCHO_LOG= TYCHO_JIT= TYCHO_NATIVE= %s %s -e %s"
      local output = files.run(command:format(variables, files.tycho, files.quote(code)))
      assert.equal(wanted .. " ", (output:gsub("%s", " ")))
    end
  end)

  it("makes the log say more at each level, and each binding once", function()
    local code = [[
      local ty = require "tycho"
      local prog = ty.program(function() return ty.data("x", { -1 }):exp() end)
      for i = 1, 6 do prog:run { x = ty.ones { i % 2 + 1 } } end]]
    for level = 0, 3 do
      local output =
        files.run(("TYCHO_LOG=%d %s -e %s"):format(level, files.tycho, files.quote(code)))
      for from, words in ipairs { "pass fuse", "after lowering", "after it" } do
        assert.equal(level >= from, output:find(words) ~= nil, words)
      end
      assert.equal(level > 0 and 2 or 0, select(2, output:gsub("bound 1 instr", "")))
    end
  end)

  it("is named when it holds a bad value", function()
    for _, setting in ipairs {
      "TYCHO_THREADS=two",
      "TYCHO_THREADS=0",
      "TYCHO_ISA=sse",
      "TYCHO_LOG=9",
      "TYCHO_CHECK_NAN=yes",
      "TYCHO_JIT=2",
      "TYCHO_NATIVE=soon",
      "TYCHO_PRECISION=low",
    } do
      local output, status = start_with(setting)
      assert.equal(1, status)
      assert.matches((setting:gsub("=", ".* not '?")), output)
    end
  end)
end)

describe("ty.memory", function()
  it("counts a tensor while it lives", function()
    collectgarbage()
    collectgarbage()
    local before, held = ty.memory(), { ty.range(1, 1 << 17) }
    local during, bytes = ty.memory(), held[1]:numel() * 8
    assert.is_true(during.live >= before.live + bytes and during.peak >= during.live)
    assert.is_true(during.allocated >= before.allocated + bytes)
    held[1] = nil
    collectgarbage()
    assert.is_true(ty.memory().live <= during.live - bytes)
  end)
end)

describe("ty.clock", function()
  it("goes on while the process sleeps", function()
    local start = ty.clock()
    files.run "sleep 0.05"
    assert.is_true(ty.clock() - start >= 0.05)
  end)
end)
