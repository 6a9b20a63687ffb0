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

  it("runs standard input", function()
    assert.equal("a\n", (run_script("print(...)", "- a <main.lua")))
    assert.equal("1\n", (run_script("print(1)", "<main.lua")))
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
