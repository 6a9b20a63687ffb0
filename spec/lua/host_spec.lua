-- Living inside Lua: its collector, its modules, its processes and its locales.
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local process = require "spec.support.process"
local ty = require "tycho"

describe("the collector", function()
  for _, mode in ipairs { "incremental", "generational" } do
    for _, kept in ipairs { 1, 16 } do
      local name = "keeps 2,000 tensors of 1 MiB, %d alive, under 100 MiB in %s mode #rss"
      it(name:format(kept, mode), function()
        local peak = process.lua(([[
          collectgarbage %q
          local kept, alive, one = %d, {}, ty.ones { 1 << 18 }
          local prog = ty.program(function() return ty.data("x", one.shape) + 1 end)
          for i = 1, 2000 do alive[i %% kept] = one + i end
          for i = 1, 500 do alive[i %% kept] = prog:run { x = one } end
          io.write(io.open("/proc/self/status"):read("a"):match "VmHWM:%%s*(%%d+) kB")
        ]]):format(mode, kept))
        assert.is_true(tonumber(peak) < 100 * 1024, peak)
      end)
    end
  end

  it("is told of the constants and the arenas of programs #rss", function()
    local peak = process.lua [[
      collectgarbage "generational"
      for i = 1, 300 do
        local constant = ty.full({ 1 << 18 }, i + 0.5)
        ty.program(function() return (ty.data("x", {}) + constant):sum() end):run { x = 1 }
      end
      io.write(io.open("/proc/self/status"):read("a"):match "VmHWM:%s*(%d+) kB")
    ]]
    assert.is_true(tonumber(peak) < 100 * 1024, peak)
  end)

  it("leaves a program alive for its op, and a variable for its program", function()
    local op = ty.program(function() return ty.data("x", { 2 }):exp() end):op(2)
    local prog
    do
      local v = ty.state(ty.tensor(4))
      prog = ty.program(function() return v + 1 end)
    end
    collectgarbage()
    collectgarbage()
    assert.equal("%2 = exp(%x) : f32[2]", tostring(op))
    assert.equal(5, prog:run():item())
  end)
end)

describe("a finalized object", function()
  local function resurrected(make)
    local objects
    setmetatable(make(), { __gc = function(holder) objects = holder end })
    collectgarbage()
    collectgarbage()
    return table.unpack(objects)
  end

  it("that was a tensor or a variable is an error to use", function()
    local prog = ty.program(function() return ty.data("x", {}, "i64") end)
    local made = function() return { ty.tensor(1), ty.state(ty.tensor(1)), prog:op(1).results[1] } end
    for _, x in ipairs { resurrected(made) } do
      for _, use in ipairs {
        ty.exp,
        ty.item,
        ty.totable,
        ty.tobytes,
        ty.tensor,
        ty.state,
        tostring,
        function() return x.shape end,
        function() return x[1] end,
        function() return x == ty.tensor(1) end,
        function() return x < 1 end,
        function() return ty.stack({ x }, 1) end,
        function() return prog:run { x = x } end,
        function()
          return ty.program(function() return x end)
        end,
      } do
        faults.says(faults.raises("PreconditionNotMet", use, x), "finalized")
      end
    end
  end)

  it("that was a program or its op is an error to use", function()
    local prog, op = resurrected(function()
      local prog = ty.program(function() return ty.ones {} end)
      return { prog, prog:op(1) }
    end)
    for _, use in ipairs {
      prog.run,
      prog.ops,
      prog.lower,
      prog.verify,
      tostring,
      function() return op.name end,
      function() op.callstack = {} end,
    } do
      faults.says(faults.raises("PreconditionNotMet", use, prog), "finalized")
    end
  end)
end)

describe("the library", function()
  it("makes no globals", function()
    local made = process.run [[lua5.4 -e '
      setmetatable(_G, { __newindex = function(_, name) print(name) end })
      local ty = require "tycho"
      local _ = ty.nn, ty.optim, ty.batches, ty.progress']]
    assert.equal("", made)
  end)

  it("walks tables in the same order in every process", function()
    local code = [[
      local net = ty.nn.module "Net" ()
      for name in ("alpha beta gamma delta epsilon zeta eta"):gmatch "%a+" do
        net[name] = ty.param(ty.randn { 2 })
      end
      local opt = ty.optim.Adam(net)
      print(ty.program(function()
        local grads = ty.gradients((net.alpha * net.eta):sum(), net)
        opt:step(grads)
        return grads
      end))
    ]]
    local first = process.lua(code)
    for _ = 1, 4 do
      assert.equal(first, process.lua(code))
    end
  end)

  for _, interpreter in ipairs { "lua5.4", files.tycho_path } do
    it("opens twice under " .. interpreter .. ", and old objects stay valid", function()
      local code = [[
        local x, layer = ty.tensor { 1.0, 2.0 }, ty.nn.Linear(2, 1)
        local prog = ty.program(function() return ty.data("x", { 2 }):sum() end)
        for name in pairs(package.loaded) do
          if name:match "^tycho" then package.loaded[name] = nil end
        end
        ty = nil
        collectgarbage()
        ty = require "tycho"
        local g = ty.program(function() return ty.gradients(layer(x), layer) end):run()
        print(prog:run({ x = x + ty.ones { 2 } }):item(), g.weight:sum():item())
      ]]
      assert.equal("5.0\t3.0\n", process.lua(code, interpreter))
    end)
  end

  it("leaves no thread behind when its state closes #threads", function()
    local output = process.run [[lua5.4 -e '
      local function threads()
        local status <close> = io.open "/proc/self/status"
        return tonumber(status:read("a"):match "Threads:%s*(%d+)")
      end
      local ty, working
      last = setmetatable({}, { __gc = function() -- made first, so finalized after the library
        for _ = 1, 100000 do -- the system counts a thread for a moment after it was joined
          if working - threads() == 3 then break end
        end
        print(working - threads(), (pcall(ty.ones, { 1 << 20 })))
      end })
      ty = require "tycho"
      ty.config { threads = 4 }
      kept = ty.ones({ 1 << 22 }):exp()
      working = threads()']]
    assert.equal("3\tfalse\n", output)
  end)

  it(
    "is tested under Lua 5.4, whichever Lua starts busted",
    function() assert.matches("lua5%.4$", dofile(".busted")._all.lua) end
  )
end)

describe("under a locale with decimal commas and its own alphabet", function()
  it("numbers and programs print as they do under C", function()
    local folder <close> = files.folder()
    process.run("localedef -i de_DE -f ISO-8859-1 " .. files.quote(folder.path .. "/de_DE"))
    local code = [[
      assert(os.setlocale(os.getenv "WANTED"))
      local x = ty.tensor { 1.5, -2.25e-9 }
      print(x, ty.tensor(0.1, "f64"), select(2, pcall(ty.zeros, { 2.5 })).message)
      print(select(2, pcall(ty.zeros, { 1 << 50 })).message)
      local wrt = { a = ty.param(x), B = ty.param(ty.ones {}), _c = ty.param(ty.ones { 3 }) }
      print(ty.program(function() return (x * 0.5):leaky_relu { negative_slope = 0.25 }, wrt end))
    ]]
    local function under(locale)
      local interpreter = "LOCPATH=%s WANTED=%s lua5.4"
      return process.lua(code, interpreter:format(files.quote(folder.path), locale))
    end
    local output = under "de_DE"
    faults.says(output, "1.5", "0.1", "2.5", "0.25")
    assert.equal(under "C", output)
  end)
end)
