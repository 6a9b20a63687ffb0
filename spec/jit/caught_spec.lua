-- What becomes of a call's assignments when a read fails.
local assert = require "tycho.busted"
local faults = require "spec.support.faults"
local ty = require "tycho"

local function bad() return ty.ones({ 2 }):take(1, ty.tensor { 9 }):sum() end

describe("a fault at a read under ty.jit", function()
  local w, opt
  before_each(function()
    w = ty.param(ty.tensor(0.0))
    opt = ty.optim.SGD(w, { lr = 1 })
  end)

  local function step(gradient) opt:step(gradient or ty.tensor(-1.0)) end
  local function state() return { w:item(), opt:state_dict().steps:item() } end

  it("keeps the steps before it, if pcall catches it", function()
    local f = ty.jit(function()
      local logged = bad()
      step()
      assert.is_false(pcall(logged.item, logged))
      step()
      assert.is_false(pcall(function() return bad():item() end))
    end)
    for _ = 1, 3 do
      f()
    end
    assert.same({ 6, 6 }, state())
  end)

  it("drops only the step that it is a part of", function()
    ty.jit(function()
      for i = 1, 3 do
        step()
        local ok = pcall(function()
          local gradient = i == 2 and bad() or ty.tensor(-1.0)
          step(gradient)
          return gradient:item()
        end)
        assert.equal(i ~= 2, ok)
      end
    end)()
    assert.same({ 5, 5 }, state())
  end)

  it("drops what follows a check that fails", function()
    ty.jit(function()
      step()
      assert.is_false(pcall(function()
        ty.check(ty.tensor(false))
        step()
        return w:item()
      end))
    end)()
    assert.same({ 1, 1 }, state())
  end)

  it("changes no variable if it leaves the call, even by way of pcall", function()
    local function read() return bad():item() end
    for _, f in ipairs { read, function() error(select(2, pcall(read))) end } do
      faults.raises(
        "OutOfRange",
        ty.jit(function()
          step()
          f()
        end)
      )
    end
    assert.same({ 0, 0 }, state())
  end)

  it("keeps the step if the script then raises an error of its own", function()
    local f = ty.jit(function()
      step()
      pcall(function() return bad():item() end)
      error "its own"
    end)
    assert.has_error(f)
    assert.same({ 1, 1 }, state())
  end)

  it("does not hide another fault in the step", function()
    local f = ty.jit(function()
      local logged = bad()
      step(1 // ty.tensor(0) * 1.0)
      pcall(logged.item, logged)
    end)
    faults.says(faults.raises("InvalidArgument", f), "division by zero")
    assert.same({ 0, 0 }, state())
  end)
end)
