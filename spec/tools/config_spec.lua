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

  it("refuses a bad option, and then changes none", function()
    local _ <close> = ty.config { threads = 2, isa = "plain" }
    for text, options in pairs {
      ["from 1 to 256, not 0"] = { threads = 0 },
      ["from 1 to 256, not 257"] = { threads = 257 },
      ["a whole number"] = { threads = 1.5 },
      ["not 'sse'"] = { threads = 3, isa = "sse" },
      ["did you mean 'threads'"] = { thread = 3 },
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

  it("is named when it holds a bad value", function()
    for _, setting in ipairs { "TYCHO_THREADS=two", "TYCHO_THREADS=0", "TYCHO_ISA=sse" } do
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
