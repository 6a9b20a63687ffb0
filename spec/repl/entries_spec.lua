local drive = require "spec.repl.drive"
local files = require "spec.support.files"

local pipe = drive.pipe

local function gives(expected, entries, script)
  assert.same({ expected, 0 }, { pipe(entries, script) })
end

describe("the REPL, from a pipe,", function()
  it(
    "prints expressions with no prompts, and nothing for statements",
    function()
      gives(
        "3\na\tnil\nf32[2] {1, 1}\n",
        "1 + 2\nx = 1\n\n'a', nil\nty.ones { 2 }\nnn.Linear(1, 1);"
      )
    end
  )

  it("keeps the last value in _", function() gives("6\nnil\n7\n", "2 * 3\nnil\nx = 1\n_ + 1") end)

  it(
    "reads on while an entry is unfinished",
    function()
      gives(
        "3\na\nb\n5\n",
        "1 +\n2\n[[a\nb]]\nfunction f(\nx)\n-- end\nreturn x\nend\nf(5) -- five"
      )
    end
  )

  it("reads a file from Windows", function() gives("1\n2\n", "\xEF\xBB\xBF1\r\n1 +\r\n1\r\n") end)

  it(
    "keeps locals, which are shared with closures and are no globals",
    function()
      gives(
        "2\t2\tnil\n3\t2\n",
        [[
      local n = 0
      local function count() n = n + 1 return n end
      n = 1
      count(), n, rawget(_G, "n")
      local n = n
      count(), n]]
      )
    end
  )

  it("keeps only the locals that are outside all blocks, strings and comments", function()
    gives(
      "1\n1\t2\tnil\t4\t5\n",
      [==[
      c = nil do local c = 3 end local s = "do \" if" --[[ do ]] local a, b <const> = 1, 2 -- if
      repeat local c = 3 until c local d = #[[then]] local e = 5 return a
      a, b, c, d, e]==]
    )
    assert.matches("attempt to assign to const variable 'k'", (pipe "local k <const> = 1\nk = 2"))
  end)

  it("keeps any number of locals", function()
    local lines = {}
    for i = 1, 300 do
      lines[i] = ("local v%d = %d\n"):format(i, i)
    end
    gives("301\n", table.concat(lines) .. "v1 + v300")
  end)

  it("goes on after an error with the locals made before it, and then exits with 1", function()
    local output, status = pipe "local a = 1 for i = 1, 2 do error 'no' end local b = 2\na, i, b"
    assert.matches("^entry 1:1: no\n.*\n1\tnil\tnil\n$", output)
    assert.equal(1, status)
  end)

  it("shows the line of an earlier entry in an error, and keeps the error", function()
    local output = pipe(
      "local function f(x)\n  return x:sum(3)\nend\n"
        .. ("x = 1\n"):rep(10)
        .. "f(ty.ones { 2 })\n_error.kind, _error.op, _error.frames[2].source\n_entries[12]"
    )
    assert.matches(
      "^entry 1:2: InvalidArgument: sum: [^\n]*\n    2 |   return x:sum%(3%)\n",
      output
    )
    assert.matches("entry 1:2 in function 'f'\n +entry 12:1 in main chunk\n", output)
    assert.matches("\nInvalidArgument\tsum\tf%(ty.ones { 2 }%)\nf%(ty.ones { 2 }%)\n$", output)
  end)

  it("does the same for Lua's own errors", function()
    local output = pipe "function f(t)\n  return t.a.b\nend\nf {}\n_error.line, #_error.frames"
    assert.matches("^entry 1:2: attempt to index [^\n]*\n    2 |   return t.a.b\n", output)
    assert.matches("entry 2:1 in main chunk\n2\t2\n$", output)
  end)

  it("leads from the last error to its op", function()
    local output = pipe [[
      local prog = ty.program(function() return 1 // ty.data("n", {}, "i64") end)
      prog:run { n = 0 }
      prog:op(_error.op_id).name]]
    assert.matches("run from  entry 2:1 in main chunk\nidiv\n$", output)
  end)

  it("names what is wrong with an expression, a statement, and an unfinished end", function()
    local output = pipe "1 + * 2\nx = = 1\n'open\nif x then"
    assert.matches("^entry 1:1: unexpected symbol near '%*'\n    1 | 1 %+ %* 2\n", output)
    assert.matches("entry 2:1: unexpected symbol near '='.*entry 3:1: unfinished string", output)
    assert.matches("entry 4:1: 'end' expected", output)
  end)

  it("survives endless recursion, a yield, and values that cannot be printed", function()
    local output = pipe [[
      local function f() return 1 + f() end f()
      coroutine.yield()
      setmetatable({}, { __tostring = error })
      error(setmetatable({}, { __tostring = error }))
      error { code = 7 }
      "alive"]]
    assert.matches("stack overflow.*yield.*cannot be shown\n{ code = 7 }\nalive\n$", output)
  end)
end)

describe('require "tycho.repl"(), in stock Lua,', function()
  local SCRIPT = [[
    local outer, unused, shadowed = 1, "seen", "outer"
    local function f(x)
      local shadowed = "inner"
      local function bump() x = x + 1 end
      require "tycho.repl"()
      print(x, outer)
    end
    f(10)
    print(unused, rawget(_G, "x"), later and later())]]

  it(
    "reads the locals and upvalues of its caller, and those around it",
    function()
      gives("10\t1\tseen\tinner\n10\t1\nseen\tnil\tnil\n", "x, outer, unused, shadowed", SCRIPT)
    end
  )

  it(
    "assigns to them, also from a coroutine, and sees what the script's functions assign",
    function()
      local entries =
        "x = 20 bump() print(x)\nouter = 2\ncoroutine.wrap(function() unused = x end)()"
      gives("21\n21\t2\n21\tnil\tnil\n", entries, SCRIPT)
    end
  )

  it(
    "leaves functions that outlive it the last values",
    function() gives("10\t1\nseen\tnil\t10\n", "function later() return x end", SCRIPT) end
  )

  it("opens inside a coroutine, and puts back what it replaced", function()
    local script = [[
      local resume = coroutine.resume
      coroutine.wrap(function(a) pcall(require "tycho.repl") print(a) end)(1)
      print(resume == coroutine.resume, ty, _)]]
    gives("2\ntrue\tnil\tnil\n", "a = a + 1", script)
  end)
end)

describe("docs/repl.md", function()
  it("shows sessions as they go", function()
    local count = 0
    for shown in files.read("docs/repl.md"):gmatch "```console\n(.-)```" do
      local typed, printed = {}, {}
      for line in shown:gmatch ".-\n" do
        local entry = line:match "^[%[.][%d.][%].]> (.*)"
        table.insert(entry and typed or printed, entry or line)
      end
      assert.equal(table.concat(printed), (pipe(table.concat(typed))))
      count = count + 1
    end
    assert.equal(2, count)
  end)
end)
