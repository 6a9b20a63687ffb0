-- Conventions that hold across the whole interface, in the corners where they are easily missed.
local expect = require "spec.training.expect"
local files = require "spec.support.files"
local ty = require "tycho"
local ways = require "spec.support.ways"

local T = ty.tensor

describe("base = 0", function()
  local dense, two = T { { 0.0, 5 }, { 7, 0 } }, T { 5.0, 7 }

  for _, way in ipairs(ways.all) do
    it("is taken by the makers of sparse values " .. way.name, function()
      local function make(at, offsets, columns)
        local from_0 = { base = 0 }
        return ty.sparse.coo(at, two, { 2, 2 }, from_0):to_dense(),
          ty.sparse.csr(offsets, columns, two, { 2, 2 }, from_0):to_dense(),
          ty.sparse.rows(columns, dense:flip(1), 2, from_0):to_dense()
      end
      local made = { way.run(make, T { { 0, 1 }, { 1, 0 } }, T({ 0, 1, 2 }, "u8"), T { 1, 0 }) }
      assert.same({ true, true, true }, ty.map(function(x) return x == dense end, made))
    end)
  end

  it("is taken by the methods that give their indices", function()
    assert.same({ { 0, 1 }, { 1, 0 } }, dense:to_coo():indices({ base = 0 }):totable())
    assert.same({ 0, 1, 2 }, dense:to_csr():offsets({ base = 0 }):totable())
    assert.same({ 1, 0 }, dense:to_csr():columns({ base = 0 }):totable())
    expect.refusal("InvalidArgument", "0 or 1", function() dense:to_coo():indices { base = 2 } end)
  end)
end)

describe("the inputs and outputs of a program", function()
  it("have the names of their sizes on request", function()
    local prog = ty.program(function() return ty.data("x", { "batch", -1, 2 }):transpose(1, 3) end)
    assert.same({ "batch", -1, 2 }, prog:inputs({ size_names = true })[1].shape)
    assert.same({ 2, -1, "batch" }, prog:outputs({ size_names = true })[1].shape)
    assert.same({ 2, -1, -1 }, prog:outputs()[1].shape)
  end)
end)

describe("a function of ty.jit with rules", function()
  local halve = ty.rule {
    name = "halve",
    match = function(x) return x:exp() end,
    rewrite = function(x) return x / 2 end,
  }

  it("is refused where they could not apply", function()
    local f = ty.jit(ty.exp, { rules = { halve } })
    for _, around in ipairs { ty.jit, ty.grad, ty.program } do
      expect.refusal("PreconditionNotMet", "outermost ty.jit", function()
        around(function() return (f(T(4.0))) end)(T(1.0))
      end)
    end
  end)

  it("may call itself", function()
    local f
    f = ty.jit(function(x, n) return n == 0 and x or f(x:exp(), n - 1) end, { rules = { halve } })
    assert.equal(2, f(T(8.0), 2):item())
  end)
end)

describe("check_nan", function()
  it("refuses a NaN in an eager assignment", function()
    local v, bad = ty.state(T { 1.0 }), T { 0 / 0 }
    local _ <close> = ty.config { check_nan = true }
    expect.refusal("NotANumber", "assign: the new value has a NaN", function() v:assign(bad) end)
    assert.equal(1, v:item())
  end)

  it("finds one that only the last addition of an update of rows makes", function()
    local v = ty.state(T { 1.0, math.huge })
    local prog = ty.program(function() v:assign(v:index_add(1, T { 2 }, ty.data("x", { 1 }))) end)
    local _ <close> = ty.config { check_nan = true }
    prog:run { x = { math.huge } }
    expect.refusal("NotANumber", "index_add", function() prog:run { x = { -math.huge } } end)
    assert.same({ 1, math.huge }, v:totable())
  end)
end)

describe("a bad value in the environment", function()
  it("is an error like any other, at the line of the require", function()
    local code = '\nlocal _, err = pcall(require, "tycho") io.write(err.kind, " ", err.line)'
    local command = "TYCHO_THREADS=two lua5.4 -e %s"
    assert.equal("InvalidArgument 2", (files.run(command:format(files.quote(code)))))
  end)
end)
