local faults = require "spec.support.faults"
local ty = require "tycho"

local function sample()
  return ty.program(function()
    local x = ty.data("x", { "batch", 2 }) -- declares x
    local y = ty.data("y", { "batch" }, "i64") -- declares y
    local h = (x * 2):named "h"
    return (h:sum(2) + y):named "out"
  end)
end

describe("a feed", function()
  -- Its plan has no array of steps, and Clang's sanitizer objects to any offset from NULL.
  it("may be needed only for its sizes, which leaves no step to run", function()
    local prog = ty.program(function() return ty.data("x", { "n", 2 }):size(1) end)
    assert.equal(3, prog:run({ x = ty.zeros { 3, 2 } }):item())
  end)

  it("may be tensors, plain tables, numbers and booleans", function()
    local prog = sample()
    assert.same({ 16 }, prog:run({ x = { { 1, 2 } }, y = { 10 } }):totable())
    assert.same({ 5 }, prog:run({ x = ty.ones { 1, 2 }, y = ty.tensor { 1 } }):totable())
    prog = ty.program(function() return ty.where(ty.data("c", {}, "bool"), ty.data("a", {}), 0) end)
    assert.equal(2.5, prog:run({ c = true, a = 2.5 }):item())
  end)

  it("may be strided, repeated or empty", function()
    local prog = sample()
    local x = ty.tensor({ { 1.0, 2, 3 }, { 4, 5, 6 } }):transpose()
    assert.same({ 11, 15, 19 }, prog:run({ x = x, y = ty.tensor(1):expand { 3 } }):totable())
    assert.same({}, prog:run({ x = ty.zeros { 0, 2 }, y = {} }):totable())
  end)

  it("that is missing names the input, what it wants and its line", function()
    local prog = sample()
    local err = faults.raises("NotFound", prog.run, prog, { x = { { 1, 2 } } })
    faults.says(err.message, "'y'", "i64[batch]")
    faults.at(err, "-- declares y")
  end)

  it("that is unknown names the inputs, what they want and their lines", function()
    local prog = sample()
    local err = faults.raises("NotFound", function() prog:run { xx = { { 1, 2 } } } end)
    faults.says(err, "'xx'", "did you mean 'x'", "f32[batch, 2]", "-- declares x")
    faults.at(err, "prog:run")
  end)

  it("of a wrong shape or dtype names the input, what it wants and its line", function()
    local prog = sample()
    for _, x in ipairs { ty.ones { 1, 3 }, ty.ones { 2 }, ty.ones({ 1, 2 }, "f64"), { 1, 2 } } do
      local err = faults.raises("InvalidArgument", prog.run, prog, { x = x, y = { 1 } })
      faults.says(err.message, "'x'", "f32[batch, 2]")
      faults.at(err, "-- declares x")
    end
  end)

  it("that is no tensor names the input and its line", function()
    local prog = sample()
    for _, x in ipairs { "text", print, { { 1, 2 }, { 3 } }, { { 1, "2" } } } do
      local err = faults.raises("InvalidArgument", prog.run, prog, { x = x, y = { 1 } })
      faults.says(err.message, "'x'")
      faults.at(err, "-- declares x")
    end
  end)

  it("of fractions is not cut down to fit an input of integers", function()
    local prog = sample()
    local err = faults.raises("InvalidArgument", prog.run, prog, { x = { { 1, 2 } }, y = { 1.5 } })
    faults.says(err.message, "'y'", "1.5")
    assert.same({ 8 }, prog:run({ x = { { 1, 2 } }, y = { 2.0 } }):totable())
  end)

  it("must give one size to one name, even where they would broadcast", function()
    local prog = sample()
    local err = faults.raises("InvalidArgument", prog.run, prog, { x = { { 1, 2 } }, y = { 1, 2 } })
    faults.says(err, "'x'", "'y'", "-- declares x", "-- declares y")
  end)

  it("may give each -1 its own size, and a clash names the op", function()
    local prog = ty.program(function()
      local a, b = ty.data("a", { -1 }), ty.data("b", { -1 })
      local product = a:neg() * b
      return product + 1
    end)
    assert.same({ -5, -7 }, prog:run({ a = { 2 }, b = { 3, 4 } }):totable())
    local err = faults.raises("InvalidArgument", prog.run, prog, { a = { 1, 2, 3 }, b = { 3, 4 } })
    faults.at(err, "local product")
    faults.says(err.message, "f32[3]", "f32[2]")
  end)

  it("is refused if it is no table of names", function()
    local prog = sample()
    faults.raises("InvalidArgument", prog.run, prog, ty.ones { 1, 2 })
    faults.raises("InvalidArgument", prog.run, prog, { ty.ones { 1, 2 } })
    faults.says(faults.raises("InvalidArgument", prog.run, { x = 1 }).hint, "prog:run")
  end)
end)

describe("a run", function()
  it("fetches by name, and needs only the inputs of what it fetches", function()
    local out = sample():run({ x = { { 1, 2 } } }, { fetch = { "h", "x" } })
    assert.same({ { { 2, 4 } }, { { 1, 2 } } }, { out.h:totable(), out.x:totable() })
    assert.is_nil(out.out)
  end)

  it("refuses an unknown fetch or option", function()
    local prog = sample()
    faults.says(faults.raises("NotFound", prog.run, prog, {}, { fetch = { "outt" } }).hint, "'out'")
    faults.says(faults.raises("InvalidArgument", prog.run, prog, {}, { fetc = {} }).hint, "fetch")
    for _, fetch in ipairs { "h", false, { h = true }, { 1 } } do
      faults.raises("InvalidArgument", prog.run, prog, {}, { fetch = fetch })
    end
  end)

  it("is cut at a named value that is fed", function()
    local prog = sample()
    assert.same({ 13 }, prog:run({ h = { { 1, 2 } }, y = { 10 } }):totable())
    assert.same({ 16 }, prog:run({ x = { { 1, 2 } }, y = { 10 } }):totable())
    assert.same({ 4 }, prog:run({ out = { 4 } }, { fetch = { "out" } }).out:totable())
    faults.raises("InvalidArgument", prog.run, prog, { h = { 1, 2 }, y = { 10 } })
  end)

  it("is cut at only one of two equal values", function()
    local prog = ty.program(function()
      local x = ty.data("x", {})
      return (x + 1):named "a" * (x + 1):named "b"
    end)
    assert.equal(30, prog:run({ x = 2, a = 10 }):item())
  end)

  it("refuses a cut that would change sizes which the program took to be equal", function()
    local prog = ty.program(function()
      local a = ty.data("x", { -1 }) + ty.data("y", { -1 })
      local n = a:size(1):named "n"
      return (a * 2):named("b"):mean() + a:mean(), ty.ones({ n }):mean()
    end)
    assert.equal(8, prog:run({ x = { 1, 1 }, y = { 2, 2 }, b = { 4, 6 } }):item())
    faults.raises("InvalidArgument", prog.run, prog, { x = { 1, 1 }, y = { 2, 2 }, b = { 4 } })
    faults.raises("InvalidArgument", prog.run, prog, { x = { 1, 1 }, y = { 2, 2 }, n = 3 })
    prog = ty.program(function()
      local range = ty.range(1, ty.data("n", {}, "i64"))
      return (range * 2):named("b"):mean() + range:mean()
    end)
    assert.equal(6.5, prog:run({ n = 2, b = { 4, 6 } }):item())
    faults.raises("InvalidArgument", prog.run, prog, { n = 2, b = { 4 } })
  end)

  it("gives what the function returned, in the same structure", function()
    local prog = ty.program(function()
      local x = ty.data("x", {})
      return x, nil, { a = x + 1, list = { x + 2, x, {} }, label = "fixed", 7, false }, nil
    end)
    local results = table.pack(prog:run { x = 1 })
    local tree = results[3]
    assert.same({ 4, 1 }, { results.n, results[1]:item(), results[2] })
    assert.same({ 2, 3, 1 }, { tree.a:item(), tree.list[1]:item(), tree.list[2]:item() })
    assert.same({ {}, "fixed", 7, false }, { tree.list[3], tree.label, tree[1], tree[2] })
    assert.equal(0, select("#", ty.program(function() end):run()))
  end)

  it("never overwrites the results of an earlier one", function()
    local prog = ty.program(function()
      local y = ty.data("x", { 1, 2 }) + 1
      return y, y:transpose()
    end)
    local y, view = prog:run { x = { { 1, 2 } } }
    prog:run { x = { { 5, 6 } } }
    assert.same({ { { 2, 3 } }, { { 2 }, { 3 } } }, { y:totable(), view:totable() })
  end)

  it("takes sizes from fed values", function()
    local prog = ty.program(function()
      local n = ty.data("n", {}, "i64")
      local range = ty.range(1, n)
      return (range * 2 + 1):sum(), ty.ones { n, 2 }, range:reshape { -1, 1 } -- sized by n
    end)
    for _, n in ipairs { 3, 0, 100, 3 } do
      local sum, ones, column = prog:run { n = n }
      assert.same({ n * (n + 2), { n, 2 }, { n, 1 } }, { sum:item(), ones.shape, column.shape })
      faults.at(faults.raises("InvalidArgument", prog.run, prog, { n = -2 }), "-- sized by n")
    end
  end)

  it("that needs more memory than there is raises ResourceExhausted, and runs again", function()
    local by_value = ty.program(function()
      local n = ty.data("x", { -1 }):sum():to "i64"
      return ty.ones({ n, n, n }):softmax(1):sum() -- too large
    end)
    local by_shape = ty.program(function()
      local n = ty.data("x", { -1 }):size(1)
      return ty.ones({ n, n, n }):softmax(1):sum() -- too large
    end)
    for _, prog in ipairs { by_value, by_shape } do
      for _, n in ipairs { 100000, 3000000 } do
        local err = faults.raises("ResourceExhausted", prog.run, prog, { x = ty.ones { n } })
        faults.at(err, "-- too large")
        assert.equal(4, prog:run({ x = { 1, 1 } }):item())
      end
    end
  end)

  it("stays right and bounded over more shapes and demands than it remembers", function()
    local prog = ty.program(function()
      local y = ty.data("x", { "n" })
      for i = 1, 40 do
        y = (y + y:size(1)):named("y" .. i)
      end
    end)
    local live = {}
    for round = 1, 3 do
      for n = 1, 40 do
        local feed, name = { x = ty.zeros { n } }, "y" .. n
        assert.equal(40 * n * n, prog:run(feed, { fetch = { "y40" } }).y40:sum():item())
        assert.equal(n * n * n, prog:run(feed, { fetch = { name } })[name]:sum():item())
      end
      collectgarbage()
      collectgarbage()
      live[round] = ty.memory().live
    end
    assert.is_true(live[3] <= live[2])
  end)
end)

describe("a recording", function()
  it("runs its function once, and fixes Lua values", function()
    local calls, scale = 0, 2
    local prog = ty.program(function()
      calls = calls + 1
      return ty.data("x", {}) * scale
    end)
    scale = 3
    assert.same({ 2, 4, 1 }, { prog:run({ x = 1 }):item(), prog:run({ x = 2 }):item(), calls })
  end)

  it("refuses to read a value, with a hint", function()
    local variable = ty.state(ty.ones {})
    for _, read in ipairs { ty.item, ty.totable, ty.tobytes, function(x) return x < 1 end } do
      local err = faults.raises("PreconditionNotMet", ty.program, function() read(ty.ones {}) end)
      faults.says(err.hint, "prog:run")
      faults.raises("PreconditionNotMet", ty.program, function() read(variable) end)
    end
  end)

  it("keeps its values from eager code and other programs, and names their line", function()
    local leaked
    local prog = ty.program(function()
      leaked = ty.data("x", {}):exp() -- leaks
    end)
    faults.says(faults.raises("PreconditionNotMet", ty.exp, leaked), "-- leaks")
    faults.raises("PreconditionNotMet", ty.program, function() return leaked + 1 end)
    faults.raises("PreconditionNotMet", prog.run, prog, { x = leaked })
  end)

  it("ends when its function raises, and goes on when an error is caught", function()
    assert.same({ false, "mine" }, { pcall(ty.program, function() error("mine", 0) end) })
    assert.equal(1, ty.ones({}):item())
    local prog = ty.program(function()
      local x = ty.data("x", { 2 })
      faults.raises("InvalidArgument", ty.add, x, ty.ones { 3 })
      faults.raises("AlreadyExists", ty.data, "x", {})
      return x + 1
    end)
    assert.is_true(prog:verify())
    assert.same({ 2, 3 }, prog:run({ x = { 1, 2 } }):totable())
  end)

  it("may build another program inside", function()
    local inner
    local outer = ty.program(function()
      local x = ty.data("x", {})
      inner = ty.program(function() return ty.data("x", {}) * 10 end)
      return x + 1
    end)
    assert.same({ 3, 20 }, { outer:run({ x = 2 }):item(), inner:run({ x = 2 }):item() })
  end)

  it("takes in the ops of a coroutine that it resumes", function()
    local prog = ty.program(function()
      local x = ty.data("x", {})
      local square = coroutine.wrap(function() coroutine.yield(x * x) end)()
      return ty.gradients(square, x)
    end)
    assert.equal(6, prog:run({ x = 3 }):item())
  end)

  it("takes in no other ops while its coroutine has yielded", function()
    local function builder(scale)
      return coroutine.wrap(function()
        return ty.program(function()
          local x = ty.data("x", {})
          coroutine.yield()
          return x * scale
        end)
      end)
    end
    local first, second = builder(2), builder(3)
    first()
    second()
    assert.equal(2, (ty.ones {} + 1):item())
    assert.equal(10, first():run({ x = 5 }):item())
    assert.equal(15, second():run({ x = 5 }):item())
  end)

  it("is over once its coroutine has died or been abandoned", function()
    local dead = coroutine.create(function() ty.program(error) end)
    assert.is_false((coroutine.resume(dead)))
    coroutine.wrap(function() ty.program(coroutine.yield) end)()
    assert.equal(1, ty.ones({}):item())
    collectgarbage()
    assert.equal(1, ty.ones({}):item())
  end)
end)
