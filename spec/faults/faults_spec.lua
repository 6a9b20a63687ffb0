-- A share of the sweeps that `make faults` runs whole, and the messages that they led to.
local assert = require "tycho.busted"
local files = require "spec.support.files"
local process = require "spec.support.process"
local ty = require "tycho"

local function sweep(arguments)
  local build = files.quote(files.tycho_path:match "(.*)/" or ".")
  return process.run(("BUILD=%s scripts/faults %s"):format(build, arguments))
end

describe("when memory runs out #slow", function()
  it(
    "there is a clean error or the right result, no leak, and the next call works",
    function() assert.matches("%d%d%d trials, 0 failures", sweep "memory 149") end
  )

  it(
    "at any point of a run or of loading a module, no variable changes",
    function()
      assert.matches("memory: 2 scenarios", sweep "memory 1 'a known call' 'changing a module'")
    end
  )

  it(
    "inside Jansson or libpng, the file is not blamed",
    function() assert.matches("memory: 3 scenarios", sweep "memory 1 png unaligned") end
  )
end)

describe("a misuse", function()
  it(
    "of any public function gives a result, or an error at the caller's line #slow",
    function() assert.matches("%d%d%d%d spoilt ones, 0 failures", sweep "misuse 53") end
  )

  it("of a layer's method, with a dot, gets a hint", function()
    local layer, x = ty.nn.Conv1d(1, 1, 1), ty.ones { 1, 1, 1 }
    assert.fails_with({ message = "must be an nn.Conv1d", hint = "colon" }, layer.forward, x)
    assert.fails_with({ message = "must be a module" }, layer.init, 1, 1, 1)
  end)

  it("is not seen in a class that borrows a layer's methods", function()
    local Mine = ty.nn.module "Mine"
    Mine.init, Mine.forward = ty.nn.Linear.init, ty.nn.Linear.forward
    assert.has_shape({ 3 }, Mine(2, 3)(ty.ones { 2 }))
  end)

  it("of a schedule, a plot or an error names the value", function()
    local schedule, _, err = ty.optim.linear_warmup(function() end, 2), pcall(ty.zeros)
    assert.fails_with(
      { message = "what the schedule gives must be a number, not nil" },
      schedule,
      1
    )
    assert.fails_with({ message = "at most 10000 columns" }, ty.plot.line, ty.zeros { 0, 10001 })
    assert.fails_with({ message = "must be a string, not nil" }, function() return err .. nil end)
  end)
end)
