local drive = require "spec.repl.drive"
local files = require "spec.support.files"

local UP, CTRL_C, CTRL_D = "\27[A", "\3", "\4"

-- Code that has GOING printed once what follows it is under way.
local SOON = "soon = io.popen 'sleep 0.1; echo GO\"\"ING >&2' "

---Types each entry at its own prompt, and then leaves. A table is a text to wait for and its keys.
local function session(entries, options)
  local steps, number = {}, 1
  for _, entry in ipairs(entries) do
    local is_entry = type(entry) == "string"
    table.move(is_entry and { ("[%d]> "):format(number), entry } or entry, 1, 2, #steps + 1, steps)
    number = number + (is_entry and 1 or 0)
  end
  table.move({ ("[%d]> "):format(number), CTRL_D }, 1, 2, #steps + 1, steps)
  return drive.terminal(steps, options)
end

local function has(text, screen) assert.matches(text, screen, 1, true) end

describe("the REPL, at a terminal,", function()
  it("takes several lines, and shows an error from an earlier entry", function()
    local screen = session {
      "local function f(x)\n",
      { "...> ", "\treturn x:sum(3)\n" },
      { "...> ", "end\n" },
      "'é' .. #'é'\n",
      "f(ty.ones { 2 })\n",
    }
    has("\né2\n", screen)
    assert.matches("\nentry 1:2: InvalidArgument: [^\n]*\n    2 |   return x:sum%(3%)\n", screen)
  end)

  it("takes lines that are pasted all at once", function()
    local pasted = "local t = {\n\t6,\n\t7,\n}\nt[1] * t[2]\n"
    has("\n42\n", drive.terminal { "[1]> ", pasted, "[3]> ", CTRL_D })
  end)

  it("completes names, fields and methods", function()
    local screen = session {
      "local network = { nn.Lin\t(2, 3) }\n",
      "netw\t[1].wei\t:num\t() * 7\n",
      "network[1].weight.dt\t .. '!'\n",
      "list = ty.arr\t {}\n",
      "list:pus\t(ty.ones {}):stack():nume\t() + 1000\n",
      "'a' .. type(ty.batche\t)..netw\t[1]:param\t().bias.ndim\n",
      "'netw\t' .. '?'\n",
    }
    for _, line in ipairs { "42", "f32!", "1001", "afunction1", "netw?" } do
      has("\n" .. line .. "\n", screen)
    end
  end)

  it("lists the names that fit, without running the user's code", function()
    local screen = session {
      "trap = setmetatable({}, { __index = function() os.exit(3) end })\n",
      "trap.a.\t\21ty.con\t",
      { "conv_transpose2d", "ca\t { ty.ones { 5 } }\n" },
    }
    assert.matches("\nconcat +conv1d +conv_transpose1d\ncond +conv2d", screen)
    has("\nf32[5] {1, 1, 1, 1, 1}\n", screen)
  end)

  it("brings back entries, also of several lines and from an earlier session", function()
    local folder <close> = files.folder()
    local first = session({ "#'\\n' +\n", { "...> ", "41\n" }, UP .. "0\n" }, { folder = folder })
    has("\n411\n", first)
    has("\n42\n", session({ UP .. UP .. "\n" }, { folder = folder }))
    assert.equal("700\n", (folder:run "stat -c %a .local/state/tycho"))
  end)

  it("keeps a bounded history under XDG_STATE_HOME, and works where it cannot", function()
    local folder <close> = files.folder()
    folder:run "mkdir tycho && seq 3000 >tycho/history"
    has("\n-3000\n", session({ UP .. "\1-\n" }, { folder = folder, env = 'XDG_STATE_HOME="$PWD"' }))
    assert.equal("1001\n", (folder:run "wc -l <tycho/history"))
    local env = 'XDG_STATE_HOME="$PWD/tycho/history"'
    has("\n42\n", session({ "6 * 7\n" }, { folder = folder, env = env }))
  end)

  it("reads plain lines when libedit cannot be loaded", function()
    local folder <close> = files.folder()
    folder:write("libedit.so.2", "")
    folder:write("libedit.so.0", "")
    local options = { folder = folder, env = 'LD_LIBRARY_PATH="$PWD"' }
    has("\n3\n", session({ "#'a\tb' +\n", { "...> ", "0\n" } }, options))
  end)
end)

describe("Ctrl-C", function()
  local STOP = { "GOING", CTRL_C }

  it("drops what is typed", function()
    local screen =
      session { "if true then\n", { "...> ", "oops" }, { "oops", CTRL_C }, { "[1]> ", "6 * 7\n" } }
    has("\n42\n", screen)
  end)

  it("does not wait for the next entry when it comes between two", function()
    local loop = "ty.program(function() return ty.while_loop(ty.isnan, ty.neg, 42.0) end):run()\n"
    has("f32[] 42\n", session({ CTRL_C, { "^C", loop } }, { env = "TERM=dumb" }))
  end)

  it("stops Lua code at its line, in coroutines too, and loses nothing", function()
    local screen = session {
      "function spin() while true do end end\n",
      "local kept = 42 " .. SOON .. "spin()\n",
      STOP,
      SOON
        .. "coroutine.wrap(function() error(select(2, coroutine.resume(coroutine.create(spin)))) end)()\n",
      STOP,
      "kept .. _error.kind\n",
    }
    assert.equal(
      2,
      select(2, screen:gsub("\nentry 1:1: Interrupted: [^\n]*\n    1 | function spin", ""))
    )
    has("\n42Interrupted\n", screen)
  end)

  it("stops an endless while_loop, eager or compiled, and does not reach the next entry", function()
    local screen = session {
      "function up(i) return i + 1 end\n",
      "function loop(n) return ty.while_loop(function(i) return i:ne(n) end, up, 0) end\n",
      "prog = ty.program(function() return loop(ty.data('n', {}, 'i64')) end)\n",
      SOON .. "prog:run { n = -1 }\n",
      STOP,
      "prog:run { n = 42 }\n",
      SOON .. "loop(-1)\n",
      STOP,
      "prog:run { n = 43 }\n",
    }
    assert.equal(2, select(2, screen:gsub("\nentry %d:1: Interrupted", "")))
    assert.matches("\ni64%[%] 42\n.*\ni64%[%] 43\n", screen)
  end)

  it("lets a step of an optimizer end", function()
    local screen = session {
      "ws, gs = {}, {} for i = 1, 500 do ws[i], gs[i] = ty.param(ty.zeros {}), ty.ones {} end\n",
      "opt = ty.optim.SGD(ws, { lr = 1 })\n",
      SOON .. "while true do opt:step(gs) end\n",
      STOP,
      "ws[1]:item() - ws[500]:item(), _error.kind\n",
    }
    has("\n0.0\tInterrupted\n", screen)
  end)

  it("cannot be caught the second time", function()
    local screen = session {
      "function spin() while true do end end\n",
      SOON .. "while true do print(select(2, pcall(spin)).kind:upper()) end\n",
      STOP,
      { "INTERRUPTED", CTRL_C },
      "6 * 7\n",
    }
    has("\n42\n", screen)
  end)

  it("stops a script at its line, with status 1", function()
    local folder <close> = files.folder()
    folder:write("main.lua", "coroutine.wrap(function()\n" .. SOON .. "while true do end\nend)()")
    local options = { folder = folder, command = files.tycho .. " main.lua", status = 1 }
    assert.matches("main%.lua:2: Interrupted: [^\n]*\n    2 | soon", drive.terminal(STOP, options))
  end)

  it("is the host's own again once the REPL has closed", function()
    local folder <close> = files.folder()
    folder:write("main.lua", 'local n = 0\nrequire "tycho.repl"()\n' .. SOON .. "while true do end")
    local steps =
      { "main.lua:2", "", "[1]> ", SOON .. "while true do n = 1 end\n", "GOING", CTRL_C }
    table.move({ "[2]> ", CTRL_D, "GOING", CTRL_C }, 1, 4, #steps + 1, steps)
    local options = { folder = folder, command = drive.lua .. " main.lua", status = 1 }
    assert.matches(
      "entry 1:1: Interrupted.*lua5%.4: [^\n]*interrupted!",
      drive.terminal(steps, options)
    )
  end)
end)
