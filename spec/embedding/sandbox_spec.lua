-- What scripts can and cannot do in a host that restricts them.
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local host = require "spec.support.lua_host"
local process = require "spec.support.process"

local function inside(folder) return "cd " .. files.quote(folder.path) .. " &&" end

-- Defines `refused(permission, f, ...)`, which raises unless the call is refused for that reason.
local REFUSED = [[
local function refused(permission, f, ...)
  local done, err = pcall(f, ...)
  assert(not done, "it was allowed")
  assert(err.kind == "PreconditionNotMet" and err.line, err)
  assert(err.message:find("(TYCHO_ALLOW_" .. permission .. ")", 1, true), err)
end
]]

local FILE_CALLS = [[
  local x, figure = ty.ones { 2, 2 }, ty.plot.line { 1, 2 }
  local prog = ty.program(function() return ty.data("x", { 2, 2 }) + 1 end)
  local calls = {
    { ty.save, "a.npy", x }, { ty.save, "a.safetensors", { x = x } }, { ty.save, "a.tycho", prog },
    { ty.save, "a.npz", { x = x } }, { ty.load, "a.npy" }, { ty.load, "a.tycho" },
    { ty.read_csv, "t.csv" }, { ty.save_checkpoint, "c.safetensors", { step = 1 } },
    { ty.load_checkpoint, "c.safetensors", { step = 0 } }, { figure.save, figure, "a.svg" },
    { prog.profile, prog, { x = x }, { trace = "trace.json" } },
    { ty.hub.file, ".", "t.csv" }, { ty.hub.json, "t.json" },
  }
]]

local function folder_with_data()
  local folder = files.folder()
  folder:write("t.csv", "1,2\n")
  folder:write("t.json", "[1]")
  return folder
end

describe("a state with no libraries and no permissions", function()
  it("trains a model, eagerly, under ty.jit and in a program", function()
    local output = host.run(
      { libraries = "few" },
      [[
      assert(not (io or os or debug or package or require or load or string or math or next))
      local x = ty.tensor { { 0.0 }, { 1.0 }, { 2.0 } }
      local y = 2 * x + 1
      for way = 1, 3 do
        local net = ty.nn.Sequential { ty.nn.Linear(1, 1) }
        local opt = ty.optim.SGD(net, { lr = 0.2 })
        local function step() return ty.nn.mse_loss(net(x), y) end
        local function train() opt:step(ty.gradients(step(), net)) end
        local prog = ty.program(function() train() return step() end)
        local ways = {
          function() opt:step(ty.grad(step)(net)) end, ty.jit(train), function() prog:run() end,
        }
        for _ = 1, 150 do ways[way]() end
        print(ty.allclose(net(ty.tensor { { 10.0 } }), ty.tensor { { 21.0 } }, { atol = 1e-3 }))
      end]]
    )
    assert.equal("true\ntrue\ntrue\n", output)
  end)

  it("has text, rules, custom ops, batches, plots and profiles that need no file", function()
    local output = host.run(
      { libraries = "few" },
      [[
      local twice = ty.custom_op {
        name = "twice",
        infer = function(x) return x.shape, x.dtype end,
        kernel = function(x) return x * 2 end,
      }
      local prog = ty.program(function() return ty.data("x", {}) + 1 end)
      print(ty.parse(tostring(prog)):run({ x = 2 }):item(), twice(ty.tensor(2.0)):item())
      print(#tostring(prog:profile { x = 1 }) > 0, ty.plot.line({ 1, 2 }):svg():find "<svg" ~= nil)
      for rows in ty.batches(ty.range(1, 4), { size = 4 }) do print(rows:sum():item()) end]]
    )
    assert.equal("3.0\t4.0\ntrue\ttrue\n10\n", output)
  end)

  it("gives errors with their layer, their line and its text", function()
    local output = host.run(
      { libraries = "few" },
      [[local net = ty.nn.Sequential { ty.nn.Embedding(3, 2) }
      local prog = ty.program(function()
        return (net(ty.data("ids", { 1 }, "i64")))
      end)
      print(select(2, pcall(prog.run, prog, { ids = { 7 } })))]]
    )
    faults.says(output, "script.lua:3: OutOfRange", "3 | ", 'net(ty.data("ids"', "layer     1")
  end)
end)

describe("a script that reaches tycho.core", function()
  it("gets errors for arguments that Tycho's own modules never pass", function()
    local script = [[
      local core, x = require "tycho.core", ty.ones { 2 }
      assert(not pcall(core.optimize, ty.program(function() return x end), 1, 1))
      assert(not pcall(ty.program, function() core.begin_if {} end))
      assert(not pcall(core.jit(function() return x + 1 end, type)))]]
    host.run({}, script)
  end)
end)

describe("without the permission for", function()
  it("files, no call reads or writes one, though the state has io", function()
    local folder <close> = folder_with_data()
    host.run(
      { allowed = host.ALL & ~host.FILES, prefix = inside(folder) },
      REFUSED
        .. FILE_CALLS
        .. [[
      for _, call in ipairs(calls) do refused("FILES", table.unpack(call)) end
      refused("FILES", ty.tokenizer, "t.json")
      refused("FILES", ty.save, "a.png", ty.zeros({ 2, 2, 3 }, "u8"))]]
    )
    assert.equal("t.csv\nt.json\n", (folder:run "ls"))
  end)

  it("files, the internal functions refuse too", function()
    local folder <close> = folder_with_data()
    host.run({ allowed = host.ALL & ~host.FILES, prefix = inside(folder) }, REFUSED .. [[
      local core = require "tycho.core"
      for name in ("read_file read_csv write_file write_program write_atomically"
        .. " read_json read_tokenizer path_kind download digest read_text onnx_locations"
        .. " link_blob make_folders_of make_private_folder"):gmatch "%S+" do
        refused("FILES", core[name], "made")
      end
      refused("FILES", core.open_writer, "made", "call")
      refused("FILES", core.hub_setting, "HOME")
      local _, err = pcall(core.onnx_read, "ModelProto", "t.csv")
      assert(err.kind == "Unimplemented" or err:find "TYCHO_ALLOW_FILES", err)]])
    assert.equal("t.csv\nt.json\n", (folder:run "ls"))
  end)

  it("files, an error does not read the file that a chunk is named after", function()
    local folder <close> = files.folder()
    folder:write("other.lua", "ty.ones(true) -- only in the file")
    local script = [[print(select(2, pcall(load("ty.ones(true)", "@other.lua"))))]]
    local function shows_file(allowed)
      local output = host.run({ allowed = allowed, prefix = inside(folder) }, script)
      faults.says(output, "other.lua:1: InvalidArgument")
      return output:find "only in the file" ~= nil
    end
    assert.is_false(shows_file(0))
    assert.is_true(shows_file(host.FILES))
  end)

  it("the network, the hub has only its cache, and keeps its token", function()
    local folder <close> = files.folder()
    local snapshot = "models--a--b/snapshots/" .. ("0"):rep(40)
    folder:run("mkdir -p models--a--b/refs " .. snapshot .. " && touch " .. snapshot .. "/kept")
    folder:write("models--a--b/refs/main", ("0"):rep(40))
    local prefix = "HF_HUB_OFFLINE= HF_ENDPOINT=none HF_HUB_CACHE=" .. files.quote(folder.path)
    local output = host.run(
      { allowed = host.ALL & ~host.NETWORK, prefix = inside(folder) .. prefix },
      REFUSED
        .. [[
      local core = require "tycho.core"
      refused("NETWORK", ty.hub.file, "a/b", "missing")
      refused("NETWORK", core.download, "partial")
      refused("NETWORK", core.hub_setting, "HF_TOKEN")
      assert(not pcall(core.hub_setting, "PATH"))
      print(ty.hub.file("a/b", "kept"))]]
    )
    assert.equal(("%s/%s/kept\n"):format(folder.path, snapshot), output)
  end)

  it("plug-ins, none is opened", function()
    local script = 'refused("PLUGINS", ty.load_plugin, "missing.so")'
    host.run({ allowed = host.ALL & ~host.PLUGINS }, REFUSED .. script)
    host.run(
      { allowed = host.PLUGINS },
      "assert(not pcall(function() " .. REFUSED .. script .. " end))"
    )
  end)

  it(
    "plug-ins, no program is lowered to an engine",
    function()
      host.run({ allowed = host.ALL & ~host.PLUGINS }, REFUSED .. [[
      local prog = ty.program(function() return ty.data("x", { 2 }) + 1 end)
      refused("PLUGINS", prog.lower, prog, { backend = "onnxruntime" })
      prog:lower { backend = "cpu" }]])
    end
  )

  it("the compiler, none is started and its cache is not made", function()
    local script = REFUSED
      .. [[
      if not ty.config().native then refused("COMPILER", ty.config, { native = true }) end
      local prog = ty.program(function() return (ty.data("x", { 4096 }) * 2 + 1):relu() * 3 end)
      print(prog:run({ x = ty.ones { 4096 } }):sum():item())]]
    local function leaves(allowed)
      local folder <close> = files.folder()
      folder:write("cc", ("#!/bin/sh\ntouch %s/started\n"):format(files.quote(folder.path)))
      local prefix = "chmod +x cc && TYCHO_NATIVE=wait TYCHO_CC=./cc XDG_CACHE_HOME=$PWD"
      local output = host.run({ allowed = allowed, prefix = inside(folder) .. prefix }, script)
      assert.equal("36864.0\n", output)
      return (folder:run "ls")
    end
    assert.equal("cc\n", leaves(host.ALL & ~host.COMPILER))
    assert.equal("cc\nstarted\ntycho\n", leaves(host.COMPILER))
  end)

  it(
    "the terminal, nothing is drawn or logged, and Ctrl-C and the REPL are out of reach",
    function()
      local output = host.run({ allowed = host.ALL & ~host.TERMINAL }, REFUSED .. [[
      local figure, core = ty.plot.line { 1, 2 }, require "tycho.core"
      refused("TERMINAL", ty.progress, 3)
      refused("TERMINAL", figure.show, figure)
      refused("TERMINAL", ty.config, { log = 1 })
      refused("TERMINAL", core.watch_interrupts, true)
      local opened, editor = pcall(core.editor, 1) -- a build without libedit gives nil
      assert(not (opened and editor))
      for name in pairs(package.preload) do
        if name:find "^tycho%.repl" or name:find "^tycho%.command" then
          refused("TERMINAL", require, name)
        end
      end
      ty.progress(1, { file = io.stdout }):step()]])
      assert.equal("100%  1/1  0s\n", output)
    end
  )
end)

describe("with the permission for", function()
  it("files, every call works, though the state has no io", function()
    local folder <close> = folder_with_data()
    host.run(
      { allowed = host.FILES, libraries = "few", prefix = inside(folder) },
      FILE_CALLS .. "for _, call in pairs(calls) do call[1](call[2], call[3], call[4]) end"
    )
    local listing =
      "a.npy a.npz a.safetensors a.svg a.tycho c.safetensors t.csv t.json trace.json\n"
    assert.equal(listing, (folder:run "echo *"))
  end)

  it(
    "the terminal, a bar is drawn",
    function()
      assert.equal(
        "100%  1/1  0s\n",
        host.run({ allowed = host.TERMINAL }, "ty.progress(1):step()")
      )
    end
  )

  it(
    "files taken away again, the same table refuses",
    function()
      host.run({ allowed = host.ALL }, REFUSED .. [[
      assert(select(2, pcall(ty.load, "missing.npy")).kind == "NotFound")
      assert(host.allow(0) == ty and require "tycho" == ty)
      refused("FILES", ty.load, "missing.npy")]])
    end
  )
end)

describe("a plain require", function()
  local REMOVE = "io, os, debug = nil; for _, name in ipairs { 'io', 'os', 'debug' } do "
    .. "package.loaded[name] = nil end\n"
  local OPEN = "local ty = require 'tycho'\n"
  local CHECKS = REFUSED
    .. [[
    refused("FILES", ty.load, "missing.npy")
    refused("COMPILER", ty.config, { native = true })
    refused("TERMINAL", require, "tycho.repl")
    local net = ty.nn.Linear(1, 1)
    local opt = ty.optim.SGD(net, { lr = 1 })
    ty.jit(function() opt:step(ty.gradients(net(ty.ones { 1 }):sum(), net)) end)()
    print(select(2, pcall(ty.save, "a.npy", ty.ones {})).hint)]]
  local function run(code) return process.run("lua5.4 -e " .. files.quote(code)) end

  it("without io and os allows nothing, whether they went before or after", function()
    faults.says(run(REMOVE .. OPEN .. CHECKS), "io.open", "tycho_lua_open")
    faults.says(run(OPEN .. REMOVE .. CHECKS), "io.open")
  end)

  it(
    "goes by Lua's own functions, not by their names",
    function() run(REMOVE .. "io, os = { open = print }, { execute = print }\n" .. OPEN .. CHECKS) end
  )

  it(
    "with io but without os allows files and no compiler",
    function()
      run("os = nil\n" .. OPEN .. REFUSED .. [[
      assert(select(2, pcall(ty.load, "missing.npy")).kind == "NotFound")
      refused("PLUGINS", ty.load_plugin, "missing.so")
      refused("COMPILER", ty.config, { native = true })]])
    end
  )
end)

describe("the host's caps", function()
  it("cannot be raised by a script", function()
    local output = host.run(
      {},
      [[
      host.limit(1, 1 << 20)
      print(select(2, pcall(ty.config, { threads = 2 })).message, ty.info().threads)
      print(select(2, pcall(ty.zeros, { 1 << 19 })).kind)]]
    )
    faults.says(output, "the host's cap", "\t1\n", "ResourceExhausted")
  end)

  it("are not used up by what kernels keep in order to be faster", function()
    local script = [[
      local function leaves_room(operand, f, x)
        local prog = ty.program(function() return f(ty.data("x", x.shape), operand):sum() end)
        collectgarbage()
        host.limit(1, ty.memory().live + (2 << 20))
        for _ = 1, 3 do prog:run { x = x } end
        prog = nil
        collectgarbage()
        ty.zeros({ 3 << 19 }, "u8")
        host.limit(1, 0)
      end
      local held = ty.zeros({ 2 << 20 }, "u8")
      leaves_room(ty.param(ty.ones { 512, 512 }), ty.matmul, ty.ones { 16, 512 })
      leaves_room(ty.param(ty.ones { 128, 64, 3, 3 }), ty.conv2d, ty.ones { 1, 64, 18, 18 })
      local entries = ty.sparse.coo(ty.ones({ 2, 1 }, "i64"), ty.ones { 1 }, { 100000, 1 })
      leaves_room(entries, function(x, s) return s:matmul(x) end, ty.ones { 1, 1 })]]
    host.run({}, script)
  end)

  it(
    "are not used up by garbage",
    function()
      host.run(
        {},
        [[
      local heavy = {} -- so that steps of the collector do not get far
      for i = 1, 100000 do heavy[i] = {} end
      host.limit(1, 1 << 20)
      local x = ty.zeros { 1 << 14 }
      for _ = 1, 100 do x = x + 1 end
      assert(x[1]:item() == 100)]]
      )
    end
  )
end)
