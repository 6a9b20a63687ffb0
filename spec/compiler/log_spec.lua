local assert = require "tycho.busted"
local files = require "spec.support.files"

local SCRIPT = files.quote [[
local ty = require "tycho"
local prog = ty.program(function() return (ty.data("x", { 2 }) * 1):exp() + 1 end)
io.write(prog:run({ x = { 0, 0 } }):sum():item())]]

local function run(level, redirection)
  return files.run(
    ("TYCHO_LOG=%s %s -e %s %s"):format(level, files.tycho, SCRIPT, redirection or "")
  )
end

local function count(text, pattern) return select(2, text:gsub(pattern, "")) end

describe("TYCHO_LOG", function()
  it("is silent at 0, and never writes to standard output", function()
    assert.equal("4", (run(0)))
    assert.equal("4", (run(3, "2>/dev/null")))
  end)

  it("gives the time of each pass at 1", function()
    local log = run(1)
    for _, pass in ipairs { "dead_code", "fold", "merge", "recognize", "simplify", "hoist", "fuse" } do
      assert.matches("tycho: pass " .. pass .. " +%d+ us, leaves %d+ ops\n", log)
    end
    assert.equal(0, count(log, "program {"))
  end)

  it("adds the IR before and after lowering at 2", function()
    local log = run(2)
    local before, after = log:match "before lowering:\n(.*)after lowering:\n(.*)"
    assert.matches("exp%(", before)
    assert.is_not.matches("fused%(", before)
    assert.matches("fused%(.*<cpu, f32>", after)
    assert.matches("pass fuse", log)
    assert.equal(2, count(log, "program {"))
  end)

  it("adds the IR after each pass at 3", function()
    local log = run(3)
    assert.equal(count(log, "tycho: pass ") + 2, count(log, "program {"))
    assert.matches("mul%(", log:match "pass recognize(.-)pass simplify")
    assert.is_not.matches("mul%(", log:match "pass simplify(.*)")
  end)

  it("refuses what is no level", function()
    local output, status = run "loud"
    assert.matches("TYCHO_LOG", output)
    assert.equal(1, status)
  end)
end)
