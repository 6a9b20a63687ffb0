-- When errors are raised in ty.jit, what they name, and what is left afterwards.
local assert = require "tycho.busted"
local jit = require "spec.support.jit"
local ty = require "tycho"

local nn, T = ty.nn, ty.tensor
local TABLE = T { 1.0, 2.0 }

local LOOK_UP = jit.line(1)
local function look_up(i) return TABLE:take(1, i) end

local function lines_of(err)
  local lines = {}
  for _, frame in ipairs(err.frames) do
    if frame.file:find "errors_spec" then lines[#lines + 1] = frame.line end
  end
  return lines
end

describe("an error in ty.jit", function()
  it(
    "that depends on values comes at the next read, with variables as at the one before",
    function()
      local v, reached = ty.state(T(0)), nil
      local f = ty.jit(function(i)
        v:assign(T(1))
        v:item()
        v:assign(T(2))
        local y = look_up(i)
        reached = "the op"
        y:item()
        reached = "the end"
      end)
      jit.thrice(function()
        assert.fails_with({ kind = "OutOfRange", line = LOOK_UP, op = "take" }, f, T(3))
        assert.same({ "the op", 1 }, { reached, v:item() })
        f(T(2))
        assert.same({ "the end", 2 }, { reached, v:item() })
      end)
    end
  )

  it("is not raised for what is never used, but ty.check always runs", function()
    local f = ty.jit(function(i)
      look_up(i)
      ty.check(i:lt(9), "too large")
    end)
    jit.thrice(function()
      f(T(3))
      assert.fails_with({ message = "too large" }, f, T(9))
    end)
  end)

  it("is raised at once with jit off", function()
    local _ <close> = ty.config { jit = false }
    assert.fails_with({ line = LOOK_UP }, ty.jit(function() look_up(T(3)) end))
  end)

  it("of Lua's, or of shapes, leaves the assignments before it made", function()
    local v = ty.state(T(0))
    local f = ty.jit(function(fail)
      v:assign(v + 1)
      fail()
    end)
    jit.thrice(function(i)
      local thrown = {}
      assert.equal(thrown, select(2, pcall(f, function() error(thrown) end)))
      assert.fails_with({ op = "add" }, f, function() return TABLE + ty.ones { 3 } end)
      assert.equal(2 * i, v:item())
    end)
  end)

  it("may be caught inside, and the call goes on", function()
    jit.agrees(function(wrap)
      local v = ty.state(T(0.0))
      local f = wrap(function(x, i, n)
        local y = x:exp()
        local fits = pcall(function() return y + ty.ones { n } end)
        local ended = pcall(ty.cond, i:gt(0), function() error "stop" end, error)
        local found, value = pcall(function() return y:take(1, i):item() end)
        v:assign(v + y:sum())
        return { y * (found and value or 0), T { fits, ended, found }, v:detach() }
      end)
      local all = {}
      for call = 1, 12 do
        all[call] = f(ty.randn { 2 }, T(call % 3 + 1), call % 2 + 2)
      end
      return all
    end)
  end)

  it("has the frames of this call, inside and outside the function", function()
    local line = jit.line()
    local f = ty.jit(function(i, j)
      local a = look_up(i)
      local b = look_up(j)
      return a + b
    end)
    local function first(...) return (f(...)) end
    local function second(...) return (f(...)) end
    jit.thrice(function()
      local frames = lines_of(select(2, pcall(first, T(3), T(1))))
      assert.same({ LOOK_UP, line + 2, line + 6 }, { table.unpack(frames, 1, 3) })
      frames = lines_of(select(2, pcall(second, T(1), T(3))))
      assert.same({ LOOK_UP, line + 3, line + 7 }, { table.unpack(frames, 1, 3) })
    end)
  end)

  it("has its line after a tail call, in a coroutine and in another chunk", function()
    local run = ty.jit(function(f, i) return f(i) end)
    jit.thrice(function()
      assert.fails_with({ line = LOOK_UP }, run, look_up, T(3))
      assert.fails_with({ line = LOOK_UP }, run, coroutine.wrap(look_up), T(3))
      for _, name in ipairs { "a" .. ("/folder"):rep(10), "b" .. ("/folder"):rep(10) } do
        local chunk = load("local x, i = ... return x:take(1, i)", "@" .. name)
        assert.fails_with({ file = name }, run, function(i) return chunk(TABLE, i) end, T(3))
      end
    end)
  end)

  it("names the layer that failed, among copies that share a line", function()
    local Pair = nn.module "Pair"
    function Pair:init() self.tables = { nn.Embedding(2, 1), nn.Embedding(2, 1) } end
    local function forward(self, indices)
      local total = 0
      for i, layer in ipairs(self.tables) do
        total = total + layer(indices[i])
      end
      return total
    end
    local model = nn.Sequential { Pair() }
    for _, inner in ipairs { forward, ty.jit(forward) } do
      Pair.forward = inner
      for _, f in ipairs { model, ty.jit(model) } do
        jit.thrice(function()
          assert.fails_with({ layer = "1.tables.1" }, f, T { { 3 }, { 1 } })
          assert.fails_with({ layer = "1.tables.2" }, f, T { { 1 }, { 3 } })
        end)
      end
    end
  end)

  it("in a loop names the turn", function()
    local f = ty.jit(function(indices)
      return ty.scan(function(sum, i) return sum + look_up(i) end, T(0.0), indices)
    end)
    assert.equal(2, assert.fails_with({ line = LOOK_UP }, f, T { 1, 3, 1 }).iteration)
    assert.equal(4, assert.fails_with({ line = LOOK_UP }, f, T { 1, 1, 1, 3 }).iteration)
  end)

  it("refuses a tensor that has slipped out of a branch or a loop", function()
    local inner
    local function note(x)
      inner = x
      return x:lt(0)
    end
    for _, leak in ipairs {
      function(x)
        ty.cond(x:gt(0), function() note(x + 1) end)
      end,
      function(x) ty.while_loop(note, ty.neg, x) end,
      function(x) pcall(ty.while_loop, note, error, x) end,
      function(x)
        pcall(ty.cond, x:gt(0), function() error(note(x + 1)) end)
      end,
    } do
      for _, use in ipairs { ty.exp, tostring, ty.keep } do
        local f = ty.jit(function(x)
          leak(x)
          return use(inner)
        end)
        jit.thrice(function() assert.fails_with({ message = "that has ended" }, f, T(1.0)) end)
      end
    end
  end)

  it("that was caught in one call changes nothing in the next", function()
    local counted, count = jit.counter()
    local f = ty.jit(function(i)
      local x = counted(i)
      pcall(function() return look_up(x):item() end)
      return x + 1
    end)
    f(T(1))
    f(T(3))
    count.n = 0
    assert.same({ 2, 1 }, { f(T(1)):item(), count.n })
  end)

  it("says so if a module was converted in mid-call, before a new way", function()
    local m = nn.Linear(1, 1)
    local f = ty.jit(function(x, last) return m:to "f32"(x), last(m:to("f64").bias) end)
    f(T { 1.0 }, ty.exp)
    assert.fails_with({ kind = "Unimplemented", hint = "m:to outside" }, f, T { 1.0 }, ty.sin)
  end)

  it("refuses a read inside a branch", function()
    local f = ty.jit(function(x)
      return ty.cond(x:gt(0), function() return (x + 1):item() end, function() return x end)
    end)
    local v = ty.state(T(0))
    local g = ty.jit(function(xs)
      return ty.scan(function(sum, x) return sum + v:assign(v + x):item() end, 0, xs)
    end)
    jit.thrice(function()
      assert.fails_with({ message = "cannot be read" }, f, T(1.0))
      assert.fails_with({ message = "cannot be read" }, g, T { 1, 2 })
    end)
  end)
end)

describe("check_nan in ty.jit", function()
  it("blames the op that made a NaN before a read, and not one that is masked", function()
    local line = jit.line(2)
    local f = ty.jit(function(x, is_masked)
      local root = x:sqrt()
      local masked = ty.where(x:gt(0), root, 0)
      masked:sum():item()
      return is_masked and ty.where(x:gt(1), root, 0) or root + 1
    end)
    jit.thrice(function() f(T { 4.0, -1.0 }, true) end)
    local _ <close> = ty.config { check_nan = true }
    jit.thrice(function()
      assert.all_close({ 2, 0 }, f(T { 4.0, -1.0 }, true))
      assert.fails_with({ kind = "NotANumber", line = line }, f, T { 4.0, -1.0 }, false)
    end)
  end)
end)
