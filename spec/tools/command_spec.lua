local files = require "spec.support.files"
local ty = require "tycho"

local tycho = files.tycho
local USES_ALL = [[
local ty = require "tycho"
local w = ty.nn.Linear(1, 1, { bias = false }).weight:assign(ty.ones { 1, 1 })
for batch in ty.batches(ty.tensor { { 4.0 } }) do ty.optim.SGD(w, { lr = 0.5 }):step(batch) end
print(w:item(), type(ty.progress))
]]

local function run_script(code, words)
  local folder <close> = files.folder()
  folder:write("main.lua", code)
  return folder:run(tycho .. " " .. (words or "main.lua"))
end

describe("the tycho command", function()
  it("has the whole library in any folder, with no variables of Lua's set", function()
    local folder <close> = files.folder()
    folder:write("main.lua", USES_ALL)
    local command = ("env -u LUA_PATH -u LUA_CPATH %s main.lua"):format(tycho)
    assert.same({ "-1.0\tfunction\n", 0 }, { folder:run(command) })
  end)

  it("gives a script its arguments, options among them", function()
    local output = run_script("print(arg[0], #arg, arg[2], ...)", "-- main.lua 'a b' -v")
    assert.equal("main.lua\t2\t-v\ta b\t-v\n", output)
  end)

  it(
    "runs each -e in order, and then the script",
    function() assert.equal("12\n", (run_script("print(X)", "-e 'X = 1' -e 'X = X .. 2' main.lua"))) end
  )

  it("runs standard input as a script after -, and else entry by entry", function()
    assert.equal("a\n", (run_script("print(...)", "- a <main.lua")))
    assert.same({ "1\n2\n", 0 }, { run_script("1\n2", "<main.lua") })
  end)

  it("gives a script the arg table and the depth of stack that stock Lua does", function()
    local code = "print(arg[-2], arg[-1], arg[0], arg[1], debug.getinfo(2).what, debug.getinfo(3))"
    local words = "-e 'X = 1' main.lua a"
    local folder <close> = files.folder()
    folder:write("main.lua", code)
    assert.same({ folder:run("lua5.4 " .. words) }, { folder:run(tycho .. " " .. words) })
  end)

  it("opens the REPL after the script with -i, unless that fails", function()
    local folder <close> = files.folder()
    folder:write("main.lua", "X = assert(...)")
    local command = "echo 'X .. 2' | " .. tycho .. " -i main.lua"
    assert.same({ "12\n", 0 }, { folder:run(command .. " 1") })
    assert.not_matches("entry", (folder:run(command)))
  end)

  it("takes -l, -W, -v and an -e that is joined to its code", function()
    assert.equal("7\t7\n", (run_script("return 7", "-l main -lM=main '-eprint(main, M)'")))
    assert.equal("careful\n", (run_script("warn 'careful'", "-W main.lua")))
    assert.matches("^Tycho [^\n]*\n1\n$", (run_script("print(1)", "-v main.lua")))
  end)

  it("runs and lists the modules of tycho.commands", function()
    local define = "-e "
      .. files.quote [[package.preload["tycho.commands.count"] = function()
        local function main(args) return #args end
        return { usage = "tycho count [words]", summary = "counts words", main = main }
      end]]
    assert.same({ "", 3 }, { run_script("", define .. " count a -e c") })
    assert.matches("\n  count +counts words\n", (run_script("", define .. " --help")))
    local usage = "usage: tycho count [words]\ncounts words\n"
    assert.same({ usage, 0 }, { run_script("", define .. " count --help") })
    assert.matches("^cannot open count", (run_script("", define .. " -- count")))
  end)

  it("leaves coroutines as they are in stock Lua", function()
    local folder <close> = files.folder()
    folder:write(
      "main.lua",
      [[
      local co = coroutine.create(function(...) return coroutine.yield(...) end)
      for i = 1, 3 do print(coroutine.resume(co, i, nil)) end
      print(coroutine.resume(coroutine.running()))
      local f = coroutine.wrap(function(a)
        local _ <close> = setmetatable({}, { __close = function(_, e) print("closed", e) end })
        error(coroutine.yield(a, a))
      end)
      for i = 1, 3 do print(pcall(function() return i, f("x" .. i) end)) end
      print(pcall(function() coroutine.wrap(1) end))
      print(pcall(function() coroutine.resume(1) end))]]
    )
    assert.same({ folder:run "lua5.4 main.lua" }, { folder:run(tycho .. " main.lua") })
  end)

  it("prints Tycho's errors as they are, on standard error, and exits with 1", function()
    local code = 'local ty = require "tycho"\nty.ones { 2 }:sum(3)'
    local output, status = run_script(code)
    assert.equal(1, status)
    assert.matches("^main%.lua:2: %a+: sum: ", output)
    assert.not_matches("stack traceback", output)
    assert.equal("", (run_script(code, "main.lua 2>/dev/null")))
  end)

  it("exits with 1 on Lua's own errors, and as os.exit says", function()
    for pattern, result in pairs {
      ["^main%.lua:1: no\nstack traceback"] = { run_script 'error "no"' },
      ["^main%.lua:1: syntax error"] = { run_script "a b" },
      ["^cannot open other%.lua"] = { run_script("", "other.lua") },
    } do
      assert.matches(pattern, result[1])
      assert.equal(1, result[2])
    end
    assert.same({ "", 7 }, { run_script "os.exit(7)" })
  end)

  it("shows its usage when asked, and with status 2 after a bad option", function()
    for words, expected in pairs { ["--help"] = 0, ["--nope"] = 2, ["-e"] = 2 } do
      local output, status = files.run(tycho .. " " .. words)
      assert.matches("usage: tycho", output)
      assert.equal(expected, status)
    end
  end)

  it("prints the version of the project", function()
    local version = files.read("CMakeLists.txt"):match "project%(tycho VERSION (%S+)"
    assert.equal(version, ty.version)
    assert.equal(version, files.run(tycho .. " --version"):match "^Tycho (%S+) %(Lua 5%.4")
  end)
end)

describe("stock lua5.4", function()
  it("loads the module from another folder, given the two paths", function()
    local folder <close> = files.folder()
    folder:write("main.lua", USES_ALL)
    local root = files.quote(files.run("pwd"):match "[^\n]*")
    local paths = [[LUA_CPATH="$(dirname %s)/?.so" LUA_PATH=%s'/lua/?.lua;'%s'/lua/?/init.lua']]
    local command = paths:format(tycho, root, root) .. " lua5.4 main.lua"
    assert.same({ "-1.0\tfunction\n", 0 }, { folder:run(command) })
  end)
end)
