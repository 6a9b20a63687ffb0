-- Engine ops, the pass that makes them and the plug-in interface, on spec/c/mock_engine.c. That
-- takes add, sub, mul, neg, relu and take in f32.
require "tycho.busted"
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local process = require "spec.support.process"
local support = require "spec.engines.support"
local ty = require "tycho"

local cube, held = support.cube, support.held
local X = { x = { 1, -2, 3 } }

ty.load_plugin(support.build .. "/mock_engine.so")

local function lower(prog, options) return prog:lower { backend = "mock", options = options } end

local function of_x(fn)
  return ty.program(function() return fn(ty.data("x", { "n" })) end)
end

---Gives the lowered program, and a function that gives the lines logged since it was last called.
local function watched(prog, folder)
  local path = folder.path .. "/log"
  local lowered = lower(prog, { log = path })
  folder:write("log", "")
  return lowered,
    function()
      local text = files.read(path):gsub(" threads=%d+", "")
      folder:write("log", "")
      return text
    end
end

describe("the pass for engines", function()
  it("makes two engine ops round a custom op", function()
    local lowered = lower(of_x(function(x) return -cube((x + 1):relu()) * x end))
    assert.same({ "add relu", "neg mul" }, held(lowered))
    assert.same(held(lowered), held(lowered:compiled()))
    assert.is_true(lowered:verify())
    assert.same({ -8, 0, -192 }, lowered:run(X):totable())
  end)

  it("joins ops across one that they do not wait for", function()
    local lowered = lower(of_x(function(x)
      local a = x + 1
      local b = cube(x)
      return a * b - x
    end))
    assert.same({ "add mul sub" }, held(lowered))
    assert.same({ 1, 10, 105 }, lowered:run(X):totable())
  end)

  it("keeps apart ops between which a path runs through Tycho", function()
    local lowered = lower(of_x(function(x)
      local a = x * x
      return a:sqrt() + a
    end))
    assert.same({ "mul", "add" }, held(lowered))
    assert.same({ 2, 6, 12 }, lowered:run(X):totable())
  end)

  it("asks the engine by dtype", function()
    local prog = ty.program(function() return ty.data("x", { 3 }, "f64") + 1 end)
    assert.same({}, held(lower(prog)))
  end)

  it("goes inside branches and loops", function()
    local lowered = lower(of_x(function(x)
      local _, y = ty.while_loop(function(i) return i:lt(3) end, function(i, h)
        return i + 1, ty.cond(i:eq(1), function() return h * x end, function() return h - x end)
      end, 0, x + x)
      return y
    end))
    assert.same({ "add", "mul", "sub" }, held(lowered))
    assert.same({ 0, 6, 6 }, lowered:run(X):totable())
  end)

  it("leaves draws and stores to Tycho, and is not split by a draw", function()
    local total = ty.state(ty.zeros { 3 })
    local prog = of_x(function(x)
      total:assign(total + (x + 1) * ty.rand { 3 })
      return total:detach()
    end)
    local lowered = lower(prog)
    assert.same({ "add mul add" }, held(lowered))
    local function twice(p)
      ty.seed(3)
      total:assign(ty.zeros { 3 })
      return { p:run(X), p:run(X), total:detach() }
    end
    assert.all_close(twice(prog), twice(lowered))
  end)

  it("keeps the origins of all that an op holds, and prints that", function()
    local prog = of_x(function(x)
      local a = x * x
      return -a -- the negation
    end)
    local lowered = lower(prog)
    local engine = faults.ops_named(lowered, "engine")[1]
    assert.same(
      { "mul", "neg" },
      { prog:op(engine.origins[1]).name, prog:op(engine.origins[2]).name }
    )
    faults.at(engine.blocks[1][2], "the negation")
    assert.matches(
      "= engine%(%%x%) : f32%[n%] <mock, f32> .-{\n +%%2 = mul.-\n +%%3 = neg",
      tostring(lowered)
    )
    faults.says(lowered:dot(), "engine", "neg")
  end)

  it("takes 30,000 ops, and 3,000 engine ops", function()
    local function chain(between)
      return of_x(function(x)
        local y = x
        for i = 1, 15000 do
          y = y * x - y
          if between and i % 5 == 0 then y = y:sin() end
        end
        return y
      end)
    end
    assert.equal(1, #faults.ops_named(lower(chain(false)), "engine"))
    assert.equal(3000, #faults.ops_named(lower(chain(true)), "engine"))
  end)
end)

describe("a program that is lowered to an engine", function()
  it("builds once for all sizes, on the threads that are set, and frees what it built", function()
    local folder <close> = files.folder()
    local _ <close> = ty.config { threads = 3 }
    local lowered = watched(of_x(function(x) return x * x end), folder)
    assert.same({ 1, 4, 9 }, lowered:run(X):totable())
    assert.same({ 25 }, lowered:run({ x = { 5 } }):totable())
    ty.config { threads = 2 }
    lowered:run(X)
    lowered = nil -- luacheck: ignore
    collectgarbage()
    collectgarbage()
    local run = "run inputs=1 outputs=1\n"
    local wanted = "build inputs=1 threads=3\n%s%sfree\nbuild inputs=1 threads=2\n%sfree\n"
    assert.equal(wanted:format(run, run, run), files.read(folder.path .. "/log"))
  end)

  it("hands weights over once, and sees each change to one", function()
    local folder <close> = files.folder()
    local scale, shift = ty.param(ty.tensor { 2.0 }:reshape {}), ty.param(ty.ones { 3 })
    local lowered, log = watched(of_x(function(x) return x * scale + shift end), folder)
    for _ = 1, 2 do
      assert.same({ 3, -3, 7 }, lowered:run(X):totable())
    end
    assert.equal("build inputs=1\n" .. ("run inputs=1 outputs=1\n"):rep(2), log())
    local grow = ty.program(function() scale:assign(scale + 1) end) -- in place, if it can be
    for factor = 3, 5 do
      grow:run()
      assert.same({ factor + 1, 1 - 2 * factor, 3 * factor + 1 }, lowered:run(X):totable())
    end
    assert.equal("free\nbuild inputs=2\n" .. ("run inputs=2 outputs=1\n"):rep(3), log())
  end)

  it("never builds in a variable that it assigns", function()
    local folder <close> = files.folder()
    local count = ty.state(ty.zeros { 3 })
    local lowered, log = watched(of_x(function(x) count:assign(count + x) end), folder)
    lowered:run(X)
    lowered:run(X)
    assert.same({ 2, -4, 6 }, count:totable())
    assert.equal("build inputs=2\n" .. ("run inputs=2 outputs=1\n"):rep(2), log())
  end)

  it("finds variables in a scope", function()
    local w = ty.param(ty.ones { 3 }):named "w"
    local lowered, scope = lower(of_x(function(x) return x + w end)), ty.scope()
    scope:set("w", ty.full({ 3 }, 10.0))
    assert.same({ 2, -1, 4 }, lowered:run(X):totable())
    assert.same({ 11, 8, 13 }, lowered:run(X, { scope = scope }):totable())
    assert.same({ 2, -1, 4 }, lowered:run(X):totable())
  end)

  it("fetches and cuts at a name inside an engine op", function()
    local lowered = lower(of_x(function(x)
      local a = x + 1
      local h = (a * 2):named "h" -- the name
      return h * h
    end))
    assert.equal(1, #held(lowered))
    assert.same({ 4, -2, 8 }, lowered:run(X, { fetch = { "h" } }).h:totable())
    assert.same({ 9, 16 }, lowered:run({ h = { 3, 4 } }):totable())
    faults.at(faults.raises("InvalidArgument", lowered.run, lowered, { h = { { 1 } } }), "the name")
  end)

  it("does not show an engine empty tensors", function()
    local folder <close> = files.folder()
    local lowered, log = watched(of_x(function(x) return x + 1 end), folder)
    assert.has_shape({ 0 }, lowered:run { x = ty.zeros { 0 } })
    assert.equal("", log())
  end)

  it("hands its engine on to what is derived from it, until it is lowered to another", function()
    local lowered = lower(of_x(function(x) return x + 1 end))
    for _, derived in ipairs { (lowered:clone()), lowered:optimize(), lowered:compiled() } do
      assert.same({ "add" }, held(derived:compiled()))
      assert.same({ 2, -1, 4 }, derived:run(X):totable())
    end
    assert.same({}, held(lowered:lower():compiled()))
  end)

  it("runs inside ty.jit and in a coroutine", function()
    local first, second = lower(of_x(ty.neg)), lower(of_x(ty.relu))
    assert.same({ -2, 4, -6 }, ty.jit(function() return first:run(X) * 2 end)():totable())
    assert.same({ 1, 0, 3 }, coroutine.wrap(second.run)(second, X):totable())
  end)

  it("is profiled", function()
    faults.says(lower(of_x(function(x) return x * x end)):profile(X), "engine", "pass_spec.lua")
  end)

  it("is saved as ONNX, and says why it is not saved or parsed as it is", function()
    local folder <close> = files.folder()
    local lowered = lower(of_x(function(x) return x * x end))
    ty.save(folder.path .. "/a.onnx", lowered)
    assert.same({ 1, 4, 9 }, ty.load(folder.path .. "/a.onnx"):run(X).output:totable())
    local refusal = { kind = "Unimplemented", message = "lowered to an engine", hint = "came from" }
    assert.fails_with(refusal, ty.save, folder.path .. "/a.tycho", lowered)
    assert.fails_with(refusal, ty.parse, tostring(lowered))
  end)
end)

describe("a fault inside an engine op", function()
  local function lookup(before)
    return ty.program(function()
      local x, at = ty.data("x", { "n" }), ty.data("at", { "m" }, "i64")
      if before then before(x * 2) end
      local rows = (x + 1):take(1, at) -- the lookup
      return rows * x
    end)
  end

  it("is Tycho's own, also for an index that the engine would accept", function()
    local prog = lookup()
    local lowered = lower(prog)
    assert.same({ "add take mul" }, held(lowered))
    for _, index in ipairs { 4, 0, -1, math.mininteger } do
      local err = support.same_fault(prog, lowered, { x = X.x, at = { 1, index, 1 } })
      faults.at(err, "the lookup")
      assert.equal("take", prog:op(err.op_id).name)
      faults.says(err, "engine <mock, f32>")
    end
    assert.same({ 4, 2, 6 }, lowered:run({ x = X.x, at = { 3, 2, 1 } }):totable())
  end)

  it("is Tycho's own for shapes, and the first of two", function()
    local prog = lookup()
    assert.equal("mul", support.same_fault(prog, lower(prog), { x = X.x, at = { 1, 1 } }).op)
    assert.equal("take", support.same_fault(prog, lower(prog), { x = X.x, at = { 1, 9 } }).op)
  end)

  it("does not come before a check that was built first", function()
    local prog = lookup(function(y) ty.check(y:sum():lt(0), "too large") end)
    faults.says(support.same_fault(prog, lower(prog), { x = X.x, at = { 9, 9, 9 } }), "too large")
  end)

  it("names the turn of a loop, and changes no variable", function()
    local total = ty.state(ty.zeros {})
    local prog = of_x(function(x)
      ty.while_loop(function(i) return i:lt(9) end, function(i)
        total:assign(total + x:take(1, i))
        return i + 1
      end, 1)
    end)
    assert.same({ "take add" }, held(lower(prog)))
    assert.equal(4, support.same_fault(prog, lower(prog), X).iteration)
    assert.equal(0, total:item())
  end)

  it("is an External at the op that the engine names, if Tycho's kernels have none", function()
    local prog = of_x(function(x)
      local a = x + 1 -- the first
      return a * x -- the product
    end)
    local lowered = lower(prog, { fail = "Mul" })
    local err = faults.raises("External", lowered.run, lowered, X)
    faults.at(err, "the product")
    assert.equal("mul", prog:op(err.op_id).name)
    faults.says(err, "mock failed: the node", "lower without this backend")
    lowered = lower(prog, { fail = "build" })
    err = faults.raises("External", lowered.run, lowered, X)
    faults.at(err, "the first")
    faults.says(err, "mock could not build it: told not to")
  end)

  it("is found by check_nan at the op that made the NaN", function()
    local lowered = lower(of_x(function(x)
      local a = x + 1
      local b = a - x -- the NaN
      return b * 2
    end))
    local _ <close> = ty.config { check_nan = true }
    faults.at(faults.raises("NotANumber", lowered.run, lowered, { x = { math.huge } }), "the NaN")
    assert.same({ 2 }, lowered:run({ x = { 1 } }):totable())
  end)
end)

describe("choosing an engine", function()
  local prog = of_x(ty.neg)

  it("refuses bad options as the program is lowered", function()
    local function refused(kind, message, options)
      assert.fails_with({ kind = kind, message = message }, prog.lower, prog, options)
    end
    refused("External", "no option 'speed'", { backend = "mock", options = { speed = 9 } })
    refused("InvalidArgument", "options.log must", { backend = "mock", options = { log = {} } })
    refused("InvalidArgument", "each key of options", { backend = "mock", options = { "a" } })
    refused("InvalidArgument", "provider must be a string", { backend = "mock", provider = 1 })
    refused("InvalidArgument", "are for an engine", { provider = "cuda" })
    refused("Unimplemented", "no backend '../mock'", { backend = "../mock" })
  end)

  it("finds a plug-in beside the command, or says what to install", function()
    local folder <close> = files.folder()
    local function copy(from, to)
      process.run(("cp %s %s"):format(files.quote(from), files.quote(folder.path .. "/" .. to)))
    end
    copy(files.tycho_path, "tycho")
    copy(support.build .. "/mock_engine.so", "tycho-mock.so")
    local output = process.lua(
      [[local prog = ty.program(function() return -ty.data("x", { 2 }) end)
        print(prog:lower { backend = "mock" }:run { x = { 1, 2 } })
        print(pcall(prog.lower, prog, { backend = "onnxruntime" }))]],
      files.quote(folder.path .. "/tycho")
    )
    faults.says(output, "{-1, -2}")
    if output:find "\ntrue" then return end -- this machine has Tycho installed
    faults.says(output, "Unimplemented", "tycho-onnxruntime.so", "onnxruntime-cpp")
  end)

  it("refuses a plug-in whose engine is incomplete, or has a name that is taken", function()
    local folder <close> = files.folder()
    local source = folder:write(
      "bad.c",
      [[#include <tycho_plugin.h>
        const tycho_plugin tycho_plugin_entry = {TYCHO_PLUGIN_INTERFACE, "bad", 0,
                                                 (const tycho_engine[]){{NAME}, {0}}};]]
    )
    for name, message in pairs { mock = "already", cpu = "already", half = "needs all of" } do
      local path = ("%s/%s.so"):format(folder.path, name)
      local command = [[cc -shared -fPIC -Iinclude -DNAME='"%s"' %s -o %s]]
      process.run(command:format(name, files.quote(source), files.quote(path)))
      assert.fails_with({ message = message }, ty.load_plugin, path)
    end
  end)
end)
