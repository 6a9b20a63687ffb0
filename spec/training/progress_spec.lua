local expect = require "spec.training.expect"
local files = require "spec.support.files"
local ty = require "tycho"

-- The seconds are the one part that depends on the machine.
local function timeless(text) return (text:gsub("  %d+s", "  Ts")) end

local function written(use)
  local file <close> = io.tmpfile()
  use(file)
  file:seek "set"
  return timeless(file:read "a")
end

local function on_terminal(columns, code)
  local folder <close> = files.folder()
  folder:write("bar.lua", 'local ty = require "tycho"\n' .. code)
  local command = ("stty cols %d; %s bar.lua"):format(columns, files.tycho)
  return timeless(
    folder:run(("SHELL=/bin/sh script -qec %s /dev/null"):format(files.quote(command)))
  )
end

describe("ty.progress", function()
  it("writes a plain line to a file, once, with the label and the last note", function()
    local text = written(function(file)
      local bar <close> = ty.progress(3, { label = "epoch 1", file = file })
      bar:step "first"
      bar:step "second"
      bar:step()
      bar:step "too late"
    end)
    assert.equal("epoch 1  100%  3/3  Ts  second\n", text)
  end)

  it("shows how far it came when it is closed early", function()
    local text = written(function(file)
      local bar <close> = ty.progress(4, { file = file })
      bar:step()
    end)
    assert.equal(" 25%  1/4  Ts\n", text)
  end)

  it("is complete when there is nothing to do", function()
    local text = written(function(file) ty.progress(0, { file = file }):close() end)
    assert.equal("100%  0/0  Ts\n", text)
  end)

  it("redraws one line on a terminal", function()
    local code = 'local bar = ty.progress(2) os.execute "sleep 0.15" bar:step "a" bar:step "b"'
    local half = "\r[############------------]   50%  1/2  Ts  a\27[K"
    local whole = "\r[########################]  100%  2/2  Ts  b\27[K"
    assert.equal(half .. whole .. "\r\n", on_terminal(80, code))
  end)

  it("cuts the line short of the terminal's edge, by characters", function()
    local code = 'ty.progress(1, { label = ("é"):rep(30) }):step()'
    assert.equal("\r" .. ("é"):rep(9) .. "\27[K\r\n", on_terminal(10, code))
    assert.matches("100%  1/1  Ts\27[K", on_terminal(80, code), 1, true)
  end)

  it("refuses a bad total, a bad file, and a method called with a dot", function()
    local kind = "InvalidArgument"
    expect.refusal(kind, "the total", function() ty.progress(-1) end)
    expect.refusal(kind, "an open file", function() ty.progress(1, { file = "log" }) end)
    expect.refusal(kind, "bar:step(note)", function() ty.progress(1).step() end)
  end)
end)
