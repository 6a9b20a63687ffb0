-- tycho_lua.h: tensors, programs and errors between a host and its scripts.
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local host = require "spec.support.lua_host"
local process = require "spec.support.process"

local function run(script) return host.run({}, script) end

describe("libtycho", function()
  it("links no Lua, and in a host without one says that it is missing", function()
    assert.not_matches("liblua", process.run("ldd " .. host.program "libtycho.so"))
    local output = process.run(host.program "no_lua_host")
    faults.says(output, "PreconditionNotMet: tycho_lua_open:", "no Lua 5.4", "-rdynamic")
  end)

  it("says so when it has not been opened in a state", function()
    local output = host.run({ allowed = -1 }, "print(pcall(host.through, 1))")
    faults.says(output, "tycho_lua_to_tensor: Tycho is not open", "call tycho_lua_open")
  end)

  it(
    "makes no globals, and leaves the metatable of strings alone",
    function()
      host.run(
        { allowed = -1 },
        [[
      local meta = getmetatable ""
      setmetatable(_G, { __newindex = function(_, name) error(name) end })
      local ty = host.allow(0)
      assert(ty.nn == require "tycho.nn" and getmetatable "" == meta and meta.__index == string)]]
      )
    end
  )
end)

describe("a tensor", function()
  it("goes to the host and back without a copy, and outlives the state", function()
    local output = run [[
      local x = ty.full({ 1000 }, 7.0)
      local y, first = host.through(x)
      print(y == x, first == select(2, host.through(y)))]]
    assert.equal("true\ttrue\nafterwards: 7\n", output)
  end)

  it(
    "may be a view, a small result, a variable or a value of ty.jit",
    function()
      run [[
      local x = ty.tensor { { 1.0, 2.0 }, { 3.0, 4.0 } }
      assert(host.through(x:transpose(1, 2)) == ty.tensor { { 1.0, 3.0 }, { 2.0, 4.0 } })
      assert(host.through(x[1] + 1) == ty.tensor { 2.0, 3.0 })
      assert(host.through(ty.param(x)) == x)
      ty.jit(function() assert(host.through(x:sum() * 2):item() == 20) end)()]]
    end
  )

  it(
    "of borrowed memory is copied for the script",
    function() assert.equal("6.0\n", run "print(host.borrowed():sum():item())") end
  )

  it("is refused if it is something else, has no data, or is not on the stack", function()
    local output = run [[
      print(pcall(host.through, "x"))
      print(pcall(host.through, 1, 5))
      ty.program(function() print(pcall(host.through, ty.data("x", {}))) return ty.ones {} end)]]
    faults.says(output, "must be a tensor, not the string 'x'", "none at index 5", "only while")
  end)
end)

describe("a script's program", function()
  it("runs in the host, on the script's variables, until the state closes", function()
    local output = run [[
      local total = ty.state(ty.tensor(10.0))
      host.keep(ty.program(function() total:assign(total + ty.data("x", {})) return total * 2 end))
      print(host.run(ty.tensor(1.0)):item(), total:item())]]
    assert.matches("^22%.0\t11%.0\nafterwards: .*closed with its Lua state", output)
  end)

  it("keeps its Lua kernels after the script has dropped it", function()
    local output = run [[
      do
        local twice = ty.custom_op {
          name = "twice",
          infer = function(x) return x.shape, x.dtype end,
          kernel = function(x) return x * 2 end,
        }
        host.keep(ty.program(function() return twice(ty.data("x", {})) end))
      end
      collectgarbage()
      collectgarbage()
      coroutine.wrap(function() print(host.run(ty.tensor(4.0)):item()) end)()]]
    assert.matches("^8%.0\n", output)
  end)

  it("fails at the script's line", function()
    local output = run [[local x = ty.ones { 3 }
      host.keep(ty.program(function() return x:take(1, ty.data("i", { 1 }, "i64")) end))
      local err = host.run(ty.tensor { 9 })
      print(err.kind, err.file, err.line, err.op, err.op_id > 0)]]
    assert.matches("^1\tscript.lua\t2\ttake\ttrue\n", output)
  end)

  it("is saved by the host with the names of its results", function()
    local folder <close> = files.folder()
    local output = host.run(
      { allowed = host.FILES, prefix = "cd " .. files.quote(folder.path) .. " &&" },
      [[
      host.keep(ty.program(function() return { next = ty.data("x", {}) + 1 } end))
      host.save "p.tycho"
      print(ty.load("p.tycho"):run({ x = 1 }).next:item())]]
    )
    assert.matches("^2%.0\n", output)
  end)
end)

describe("a script's error", function()
  it("has its kind, its line and its report in the host", function()
    local output = run [[local _, raised = pcall(function()
        return ty.ones { 2 } + ty.ones { 3 }
      end)
      local err = host.error(raised)
      print(err.kind, err.file, err.line, err.op, err.message == raised.message)
      print(err.report == tostring(raised))]]
    assert.equal("0\tscript.lua\t2\tadd\ttrue\ntrue\n", output)
  end)

  it("of Lua's own is External, with the place that its text has", function()
    local output = run [[local function show(e) print(e.kind, e.file, e.line, e.message) end
      show(host.error_of_coroutine(function() error "at 10:30: late" end))
      show(host.error(42))
      show(host.error(setmetatable({}, { __tostring = error })))
      show(host.load("bad.lua", "\nreturn )"))
      show(host.load("dump.lua", string.dump(show)))]]
    assert.equal(
      "10\tscript.lua\t2\tat 10:30: late\n"
        .. "10\tnil\t0\t42\n"
        .. "10\tnil\t0\tthe script raised a value that has no text\n"
        .. "10\tbad.lua\t2\tunexpected symbol near ')'\n"
        .. "10\tnil\t0\tattempt to load a binary chunk (mode is 't')\n",
      output
    )
  end)
end)

describe("tycho_interrupt #threads", function()
  it("stops a program, eager ops and calls of a model, and the state goes on", function()
    local output = run [[
      local x, net = ty.ones { 2 }, ty.nn.Linear(2, 2)
      local endless = ty.program(function()
        return ty.while_loop(function(y) return y:sum():gt(0) end, ty.abs, x)
      end)
      for _, f in ipairs {
        function() endless:run() end,
        function() while true do local _ = x + x end end,
        function() while true do net(x) end end,
        function() while true do ty.allclose(x, x) end end,
      } do
        local _, err = host.interrupted(f)
        print(err.kind, err.line, x:sum():item())
      end]]
    assert.equal(
      "Interrupted\t3\t2.0\nInterrupted\t7\t2.0\nInterrupted\t8\t2.0\nInterrupted\t9\t2.0\n",
      output
    )
  end)
end)
