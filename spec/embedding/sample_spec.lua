-- samples/host, as the build makes it against its own libtycho.
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local host = require "spec.support.lua_host"
local process = require "spec.support.process"

local keepers, AGENTS = host.program "keepers", " samples/host/agents/"

describe("samples/host", function()
  it("has agents that improve, and goes on after one fails at its line", function()
    local output = process.run(keepers .. AGENTS .. "*.lua")
    local first = tonumber(output:match "\n +50 +%d+%% +%d+%% +(%d+)%%\n")
    local last = tonumber(output:match "\n +600 +out +%d+%% +(%d+)%%\n$")
    assert.is_true(first < 40 and last > 90, output)
    faults.says(output, "forgetful.lua:13: OutOfRange", "13 |   shots = shots:put(frame")
  end)

  it("dismisses agents that want files, much memory or all the time", function()
    local folder <close> = files.folder()
    folder:write("a.lua", 'ty.save("stolen.npy", ty.ones {})')
    folder:write("b.lua", "return { act = function() return ty.zeros { 1 << 24 } end }")
    folder:write("c.lua", "return { act = function() while true do end end }")
    folder:write("d.lua", "return { act = function() return 1 end }")
    local output, status = folder:run(keepers .. " ?.lua")
    assert.equal(0, status, output)
    faults.says(output, "TYCHO_ALLOW_FILES", "b.lua:1: ResourceExhausted", "too long", "a tensor")
  end)

  it("opens and closes 1,000 states with no growth in memory", function()
    local output = process.run(keepers .. " --soak 1000" .. AGENTS .. "linear.lua")
    assert.is_true(tonumber(output:match "^1000 states .* by (%-?%d+) bytes\n$") < 4096, output)
  end)

  it(
    "leaves nothing of agents with modules, optimizers and ty.jit either",
    function() process.run(keepers .. " --soak 20" .. AGENTS .. "network.lua") end
  )
end)
