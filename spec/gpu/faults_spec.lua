-- Errors on a device. Their lines are checked with the CPU's, in spec/errors.
local device = require "spec.support.device"
local faults = require "spec.support.faults"
local ty = require "tycho"
local ways = require "spec.support.ways"
local PLACE = device.place

local function lower(fn) return ty.program(fn):lower { place = PLACE } end

describe("a fault on a device #gpu", function()
  it("has the CPU's message, with the first bad index and its position", function()
    local function pick(x, indices) return x:take(1, indices) end
    local indices = ty.ones({ 30, 20 }, "i64"):put({ 17, 3 }, 50258):put({ 29, 1 }, -4)
    local wanted = faults.raises("OutOfRange", pick, ty.ones { 9 }, indices)
    faults.says(wanted, "index 50258 at [17, 3] is outside 1..9")
    local op_id = faults.raises("OutOfRange", ways.program, pick, ty.ones { 9 }, indices).op_id
    for _, way in ipairs(device.ways) do
      local err = faults.raises("OutOfRange", way.run, pick, ty.ones { 9 }, indices)
      assert.same({ wanted.message, wanted.line }, { err.message, err.line })
    end
    local err = faults.raises("OutOfRange", device.program.run, pick, ty.ones { 9 }, indices)
    assert.equal(op_id, err.op_id)
    faults.says(err, ("take <%s, f32>"):format(PLACE))
  end)

  it("is the first bad index of very many, and leaves no trace for the next run", function()
    local x, good = device.put(ty.ones { 9 }, ty.ones({ 50001 }, "i64"))
    local function twice(first, second) return x:take(1, first), x:take(1, second) end
    for _, at in ipairs { 129, 50001, 1 } do
      local bad, worse = good:put({ 50001 }, 11):put({ at }, 10), good:put({ 2 }, 12)
      local err = faults.raises("OutOfRange", ty.jit(twice), bad, worse)
      faults.says(err, ("index 10 at [%d] is outside 1..9"):format(at))
      assert.equal(50001, twice(good, good):sum():item())
    end
  end)

  it("is the first in the program, and is found with one wait for many ops", function()
    local prog = lower(function()
      local x, at = ty.data("x", { 4 }, "i64"), ty.data("at", { 4 }, "i64")
      for _ = 1, 20 do
        x = x:take(1, at)
      end
      local quotient = 12 // x
      local last = x:take(1, quotient)
      return last
    end)
    local good = { x = ty.tensor { 3, 4, 6, 12 }, at = ty.tensor { 1, 2, 3, 4 } }
    assert.equal(1, device.count(prog.run, prog, good).waits)
    faults.at(
      faults.raises("InvalidArgument", prog.run, prog, { x = { 0, 1, 1, 1 }, at = good.at }),
      "local quotient"
    )
    faults.at(
      faults.raises("OutOfRange", prog.run, prog, { x = { 1, 1, 1, 1 }, at = good.at }),
      "local last"
    )
    faults.at(
      faults.raises("OutOfRange", prog.run, prog, { x = good.x, at = { 0, 1, 1, 1 } }),
      "x = x:take"
    )
    assert.same({ 12, 6, 4, 3 }, prog:run(good):totable())
  end)

  it("comes before a later one on the CPU, and before any custom op is called", function()
    local calls = 0
    local note = ty.custom_op {
      name = "note",
      infer = function(x) return x.shape, x.dtype end,
      kernel = function(x)
        calls = calls + 1
        return x
      end,
    }
    for _, later in ipairs { note, function(n) return 1 // n end } do
      local prog = lower(function()
        local n = ty.data("n", {}, "i64")
        local picked = ty.data("x", { 2 }):take(1, ty.data("at", { 1 }, "i64"))
        return picked, later(n)
      end)
      faults.at(
        faults.raises("OutOfRange", prog.run, prog, { x = { 1, 2 }, at = { 3 }, n = 0 }),
        "local picked"
      )
    end
    assert.equal(0, calls)
  end)

  it("leaves every variable as it was", function()
    local total, steps = ty.state(ty.zeros { 2 }), ty.state(ty.tensor(0))
    local prog = lower(function()
      total:assign(total + ty.data("x", { 2 }):take(1, ty.data("at", { 2 }, "i64")))
      steps:assign(steps + 1)
    end)
    for round = 1, 2 do
      faults.raises("OutOfRange", prog.run, prog, { x = { 1, 2 }, at = { 1, 3 } })
      prog:run { x = { 1, 2 }, at = { 2, 1 } }
      assert.same({ { 2 * round, round }, round }, { total:totable(), steps:item() })
    end
  end)

  it("is found in a loop of more launches than are remembered", function()
    local function divide(x)
      local function turn(i, h) return i + 1, h + 1 // (x - i) end
      return (select(2, ty.while_loop(function(i) return i:lt(6000) end, turn, 1, x)))
    end
    for _, turn in ipairs { 4000, 5000 } do
      assert.equal(
        turn,
        faults.raises("InvalidArgument", device.program.run, divide, ty.tensor { turn, 9000 }).iteration
      )
    end
  end)

  it("is a NaN under check_nan, at the op that made it", function()
    local function spoil(x)
      local root = x:sqrt()
      return (root + 1):sum()
    end
    local _ <close> = ty.config { check_nan = true }
    for _, way in ipairs(device.ways) do
      faults.at(faults.raises("NotANumber", way.run, spoil, ty.tensor { 4.0, -1 }), "local root")
      assert.equal(5, way.run(spoil, ty.tensor { 4.0, 1 }):item())
    end
  end)

  it("is a ResourceExhausted when memory runs out, and the program runs again", function()
    local prog = lower(function()
      local x = ty.data("x", { "n" })
      local outer = x:unsqueeze(2):matmul(x:unsqueeze(1))
      return outer:sum()
    end)
    local long = ty.ones { 1 << 20 }
    for _ = 1, 2 do
      local err = faults.raises("ResourceExhausted", prog.run, prog, { x = long })
      faults.at(err, "local outer")
      faults.says(err, "f32[1048576, 1048576]", "on the device")
      assert.equal(9, prog:run({ x = { 1, 2 } }):item())
    end
    faults.raises("ResourceExhausted", ty.add, long:to(PLACE), long:unsqueeze(2):to(PLACE))
  end)

  it("does not pile up in memory that Lua's collector cannot see", function()
    local x = ty.ones({ 1 << 18 }):to(PLACE)
    for _ = 1, 1000 do
      local _ = x + 1
      assert.is_true(ty.memory(PLACE).live < 100 << 20)
    end
  end)
end)
