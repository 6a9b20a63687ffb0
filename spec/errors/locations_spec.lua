local device = require "spec.support.device"
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local ty = require "tycho"
local nn = ty.nn

---@param change fun(prog: any): any
local function compiled(change)
  return function(fn)
    local built = ty.program(function() return fn(ty.data("zero", { 1 }, "i64")) end)
    local prog = change(built)
    local err = faults.raises("InvalidArgument", prog.run, prog, { zero = { 0 } })
    assert.equal("idiv", built:op(err.op_id).name)
    return err
  end
end

-- Each gives the error of `fn(zero)`, which divides by the i64 that it is given.
local ways = {
  eagerly = function(fn) return faults.raises("InvalidArgument", fn, ty.tensor { 0 }) end,
  ["in a program"] = compiled(function(prog) return prog end),
  ["without fusion"] = compiled(function(prog) return prog:optimize { without = { "fuse" } } end),
  ["in a clone, optimized and lowered"] = compiled(
    function(prog) return prog:clone():optimize():lower() end
  ),
  ["eagerly on a device #gpu"] = function(fn)
    return faults.raises("InvalidArgument", fn, device.put(ty.tensor { 0 }))
  end,
  ["lowered to a device #gpu"] = compiled(
    function(prog) return prog:lower { place = device.place } end
  ),
}

local SCRIPT = "local zero = ...\nlocal y = 1 // zero\nreturn y\n"

local function descend(depth, zero)
  if depth == 0 then return 1 // zero end
  return (descend(depth - 1, zero))
end

local Divide = nn.module "Divide"
function Divide:init(offset) self.offset = offset end
function Divide:forward(x) return x + 0 // (x + self.offset) end

for way, fail in pairs(ways) do
  describe("the line of an error " .. way, function()
    it("survives a tail call", function()
      faults.at(fail(function(zero) return ty.idiv(1, zero) end), "return ty.idiv(1, zero)")
      faults.at(fail(function(zero) return zero:idiv(zero) end), "return zero:idiv(zero)")
    end)

    it("survives a metamethod", function()
      faults.at(fail(function(zero) return 7 // zero end), "7 // zero")
    end)

    it("survives a coroutine", function()
      local err = fail(coroutine.wrap(function(zero)
        coroutine.yield(1 // zero) -- in a coroutine
      end))
      faults.at(err, "-- in a coroutine")
    end)

    it("is that of the link in a chain of methods, also among equal ones", function()
      local chain =
        "local zero = ...\nreturn (zero + 1)\n:idiv(1)\n:idiv(\nzero\n)\n:idiv(1)\n:abs()"
      assert.equal(4, fail(load(chain)).line)
      assert.equal(3, fail(load "local zero = ...\nreturn zero:abs()\n:idiv(zero)").line)
      assert.equal(4, fail(load "local zero = ...\nreturn require 'tycho'\n\n.idiv(1,\nzero)").line)
      assert.equal(3, fail(load "local zero = ...\nreturn zero + 1\n// zero\n+ 2").line)
    end)

    it("is that of the resume if the body of a coroutine is Tycho's", function()
      faults.at(fail(function(zero) return (coroutine.wrap(ty.idiv)(1, zero)) end), "wrap(ty.idiv)")
      local err = fail(function(zero)
        local inner = coroutine.create(ty.idiv)
        local _, ok, result = coroutine.resume(coroutine.create(coroutine.resume), inner, 1, zero)
        return ok and result or error(result)
      end)
      faults.at(err, "coroutine.create(coroutine.resume)")
    end)

    it("survives pcall", function()
      local err = fail(function(zero)
        local ok, result = pcall(ty.idiv, 1, zero)
        return ok and result or error(result)
      end)
      faults.at(err, "pcall(ty.idiv")
    end)

    it("survives a chunk from load", function()
      local err = fail(load(SCRIPT))
      assert.same({ 2, "local y = 1 // zero" }, { err.line, err.frames[1].source })
      assert.matches("^generated:2: ", tostring(fail(load(SCRIPT, "=generated"))))
    end)

    it("survives a long path with spaces", function()
      local folder <close> = files.folder()
      local path = folder:write(("a long name "):rep(12) .. ".lua", SCRIPT)
      local err = fail(loadfile(path))
      assert.same({ path, 2, "local y = 1 // zero" }, { err.file, err.line, err.frames[1].source })
      assert.equal(path .. ":2: ", err:sub(1, #path + 4))
    end)

    it("has its text after a shebang, and with any line ending", function()
      local folder <close> = files.folder()
      for i, ending in ipairs { "\n", "\r\n" } do
        local text = ("#!/usr/bin/env tycho\n" .. SCRIPT):gsub("\n", ending)
        local err = fail(loadfile(folder:write(i .. ".lua", text)))
        assert.same({ 3, "local y = 1 // zero" }, { err.line, err.frames[1].source })
      end
    end)

    it("has no text once the file has been edited or removed", function()
      local folder <close> = files.folder()
      local path = folder:write("script.lua", SCRIPT)
      local edited, removed = loadfile(path), loadfile(path)
      folder:write("script.lua", (SCRIPT:gsub("1 //", "2 //")))
      local err = fail(edited)
      assert.same({ path, 2 }, { err.file, err.line, err.frames[1].source })
      assert.equal("local y = 2 // zero", fail(loadfile(path)).frames[1].source)
      os.remove(path)
      assert.is_nil(fail(removed).frames[1].source)
    end)

    for _, depth in ipairs { 200, 20000 } do
      it(("survives %d frames, of which the middle is left out"):format(depth), function()
        local err = fail(function(zero) return (descend(depth, zero)) end)
        faults.at(err, "if depth == 0")
        assert.is_true(select(2, err:gsub("\n", "")) < 40)
        local hidden = tonumber(err:match "%.%.%. (%d+) more frames")
        assert.is_true(hidden > depth - 20 and hidden < depth + 50)
      end)
    end

    it("is said to be unknown in stripped bytecode", function()
      local err = fail(load(string.dump(load(SCRIPT) --[[@as function]], true)))
      assert.is_nil(err.line)
      faults.says(err, "stripped")
    end)

    it("comes with the path of the one copy of a block that failed", function()
      local Stack = nn.module "Stack"
      function Stack:init()
        self.blocks = {}
        for i = 1, 12 do
          self.blocks[i] = nn.Sequential { Divide(i - 7) }
        end
      end
      function Stack:forward(x)
        for _, block in ipairs(self.blocks) do
          x = block(x)
        end
        return x
      end
      local err = fail(Stack())
      assert.equal("blocks.7.1", err.layer)
      faults.at(err, "function Divide:forward")
    end)

    it("has no layer left over from an earlier error", function()
      fail(nn.Sequential { Divide(0) })
      assert.is_nil(fail(function(zero) return 1 // zero end).layer)
    end)
  end)
end

describe("the line of an error", function()
  it("survives a tail call into the parts that are written in Lua", function()
    local x, model = ty.ones { 2, 3 }, nn.Sequential { nn.Linear(4, 1) }
    for code, call in pairs {
      ["model(x)"] = function() return model(x) end,
      ["model:forward(x)"] = function() return model:forward(x) end,
      ["nn.Linear(-1"] = function() return nn.Linear(-1, 1) end,
      ["nn.cross_entropy"] = function() return nn.cross_entropy(x, x) end,
      ["ty.program"] = function() return ty.program(3) end,
      ["ty.gradients"] = function() return ty.gradients(3, x) end,
      ["ty.optim.SGD"] = function() return ty.optim.SGD(model, { rate = 1 }) end,
      ["ty.batches"] = function() return ty.batches(3) end,
    } do
      faults.at(faults.raises("InvalidArgument", call), code)
    end
  end)

  it("keeps the text that ran when the file is edited before the run", function()
    local folder <close> = files.folder()
    local script = loadfile(folder:write("script.lua", SCRIPT)) --[[@as function]]
    local prog = ty.program(function() return script(ty.data("zero", {}, "i64")) end)
    folder:write("script.lua", "\nprint 'other'\n")
    local err = faults.raises("InvalidArgument", prog.run, prog, { zero = 0 })
    assert.equal("local y = 1 // zero", err.frames[1].source)
  end)

  it("is stamped on every op that one call makes", function()
    local prog = ty.program(function()
      local x = ty.data("x", { -1, 3 })
      return ty.dropout(x, 0.5)
    end)
    local ops = prog:ops()
    assert.is_true(#ops > 6)
    for i = 2, #ops - 1 do
      faults.at(ops[i], "ty.dropout")
    end
  end)

  it("is listed for both of two equal ops that were merged", function()
    local prog = ty.program(function()
      local x, i = ty.data("x", { 2 }), ty.data("i", {}, "i64")
      local a = x:take(1, i)
      local b = x:take(1, i)
      return a + b
    end)
    local built, merged = faults.ops_named(prog, "take"), faults.ops_named(prog:compiled(), "take")
    assert.same({ 1, { built[1].id, built[2].id } }, { #merged, merged[1].origins })
    local err = faults.raises("OutOfRange", prog.run, prog, { x = { 1, 2 }, i = 3 })
    faults.says(err, "local a =", "local b =")
  end)

  it("is that of the one op at fault in a fused group", function()
    local prog = ty.program(function()
      local x = ty.data("x", { -1 }, "i64")
      local quotient = 100 // (x - 1)
      local remainder = quotient % (x - 2)
      return remainder + 1
    end)
    assert.equal(1, #faults.ops_named(prog:compiled(), "fused"))
    for _, size in ipairs { 1, 200000 } do
      for last, case in ipairs { { "idiv", "local quotient" }, { "mod", "local remainder" } } do
        local x = ty.concat({ ty.full({ size }, 9), ty.tensor { last } }, 1)
        local err = faults.raises("InvalidArgument", prog.run, prog, { x = x })
        faults.at(err, case[2])
        assert.same({ case[1], case[1] }, { err.op, prog:op(err.op_id).name })
        assert.equal("fused", prog:compiled():ops()[err.instruction].name)
      end
    end
    assert.same({ 6 }, prog:run({ x = { 9 } }):totable())
  end)

  it("in a gradient is the forward line, even one that was rewritten", function()
    local prog = ty.program(function()
      local x = ty.data("x", { 2 })
      local picked = x:take(1, ty.data("i", {}, "i64"))
      return ty.gradients(picked, x)
    end)
    local feed = { x = { 1, 2 }, i = 3 }
    local err = faults.raises("OutOfRange", prog.run, prog, feed)
    faults.at(err, "local picked")
    assert.same({ "backward", "take" }, { err.phase, prog:op(err.op_id).name })
    faults.says(err, "backward")
    prog:op(err.op_id).callstack = { "other.lua:5" }
    assert.equal("other.lua", faults.raises("OutOfRange", prog.run, prog, feed).file)
  end)
end)

describe("the line of an error", function()
  it("is that of a subscript's bracket, wherever the expression goes on", function()
    for code, line in pairs {
      ["local x = ...\nreturn x[9] -- first\n\n:exp()"] = 2,
      ["local x = ...\nreturn x[1]\n+ x[9]"] = 3,
      ["local x = ...\nreturn x[9]\n+ x[1]"] = 2,
      ["local x = ...\nreturn x:exp()\n:abs()[9]\n:exp()"] = 3,
    } do
      assert.equal(line, faults.raises("OutOfRange", load(code), ty.ones { 3 }).line, code)
    end
  end)

  it("is that of the call that resumes a jitted module or a function written in Lua", function()
    local wrong = ty.ones { 2, 5 }
    for _, body in ipairs { ty.jit(nn.Linear(3, 2)), ty.grad(ty.exp), ty.program, ty.load } do
      local _, err = coroutine.resume(coroutine.create(body), wrong)
      faults.at(err, "coroutine.create(body)")
    end
    local lookup = ty.jit(nn.Embedding(3, 2))
    local _, err = coroutine.resume(coroutine.create(lookup), ty.tensor { 9 })
    faults.at(err, "coroutine.create(lookup)")
  end)
end)
