local drive = require "spec.repl.drive"
local ty = require "tycho"

local function shows(expected, entries) assert.same({ expected, 0 }, { drive.pipe(entries) }) end

describe("printing", function()
  it(
    "breaks the long rows of a tensor, and keeps its columns aligned",
    function()
      assert.equal(
        [[
i64[12]
{     1, 100001, 200001, 300001, 400001, 500001, 600001, 700001, 800001,
 900001,      0,      0}]],
        tostring(ty.range(1, 900001, 100000):pad { 0, 2 })
      )
    end
  )

  it(
    "leaves out the middle of a large tensor",
    function() assert.equal("i64[1000] {1, 2, 3, ..., 998, 999, 1000}", tostring(ty.range(1, 1000))) end
  )

  it("groups the digits of a module's parameter count", function()
    assert.equal("Linear (1,001,000 parameters)", tostring(ty.nn.Linear(1000, 1000)))
    assert.equal("Linear (110 parameters)", tostring(ty.nn.Linear(10, 10)))
  end)

  it(
    "shows tables with sorted keys, and ends at cycles",
    function()
      shows(
        '{ 1, "a\\n", [4] = true, b = { c = <cycle> }, ["end"] = f32[2, 2] ... }\n',
        't = { 1, "a\\n", [4] = true, ["end"] = ty.eye(2) } t.b = { c = t }\nt'
      )
    end
  )

  it("names a class", function() shows("class Linear\n", "nn.Linear") end)

  it("gives a wide table a line for each field, and cuts a long list", function()
    local long = ("x"):rep(50)
    shows(
      ('{\n  a = "%s",\n  b = "%s",\n}\n'):format(long, long),
      ("{ a = %q, b = %q }"):format(long, long)
    )
    assert.matches(" 100, %.%.%. 9900 more,\n}\n$", (drive.pipe "ty.range(1, 10000):totable()"))
  end)

  it("shows a program beside the lines that built it", function()
    local output = drive.pipe [[
ty.program(function()
  local x = ty.data("x", {})
  return ty.cond(x:isnan(),
    function() return x:exp() end,
    function() return x end)
end)]]
    assert.matches('^%%x = input[^\n]* │ entry 1:2  local x = ty.data%("x", {}%)\n', output)
    assert.matches(
      "\n  %%%d+ = exp%(%%x%) : f32%[%] +│ entry 1:4  function%(%) return x:exp%(%) end,\n",
      output
    )
    assert.equal(1, select(2, output:gsub("= exp", "")))
  end)

  it("puts each line above its ops on a narrow terminal", function()
    local entry = 'ty.program(function() return ty.data("x", { 2 }):exp() end)'
    local screen = drive.terminal { "[1]> ", entry .. "\n", "[2]> ", "\4" }
    assert.matches("\nentry 1:1  " .. entry .. "\n  %x = input", screen, 1, true)
  end)

  it("has colour on a terminal, but not under NO_COLOR", function()
    local steps = { "[1]> ", "ty.ones {}\n", "[2]> ", "error 'no'\n", "[3]> ", "\4" }
    local coloured = drive.terminal(steps, { env = "NO_COLOR=" })
    assert.matches("\27[36mf32[]\27[0m 1\n", coloured, 1, true)
    assert.matches("\27[1;31mentry 2:1: no\27[0m\n", coloured, 1, true)
    assert.not_matches("\27%[[%d;]*m", drive.terminal(steps))
  end)
end)
