-- What runs side by side, and which of several failures a run reports.
local faults = require "spec.support.faults"
local process = require "spec.support.process"
local ty = require "tycho"

---How many instructions the last binding of this script runs side by side.
local function side_by_side(threads, body)
  local code = ([[
    ty.config { threads = %d, log = 1 }
    local function spin(h)
      local function turn(i, v) return i + 1, v:sin() end
      return (select(2, ty.while_loop(function(i) return i:lt(20) end, turn, 0, h)))
    end
    local function chain(h)
      for _ = 1, 4 do h = h:cumsum(1) end
      return h
    end
    local prog = ty.program(function() local x = ty.data("x", { -1 }) %s end)
    prog:run { x = ty.ones { 8000 } }]]):format(threads, body)
  return tonumber(process.lua(code):match "(%d+) side by side")
end

local function count_to(limit, h)
  local function turn(i, v) return i + 1, v:sin() end
  return (select(2, ty.while_loop(function(i) return i:lt(limit) end, turn, 0, h)))
end

local function on_each_count_of_threads(fn)
  for _, threads in ipairs { 1, 2, 5 } do
    local _ <close> = ty.config { threads = threads }
    for _ = 1, 10 do
      fn()
    end
  end
end

local function scalar(name) return ty.data(name, {}, "i64") end

describe("instructions #threads", function()
  it(
    "run side by side if they are small and independent",
    function() assert.is_true(side_by_side(2, "return chain(x), chain(x:flip(1))") >= 8) end
  )

  it(
    "run side by side if they are independent loops",
    function() assert.is_true(side_by_side(2, "return spin(x), spin(x:flip(1))") >= 2) end
  )

  it("run the two directions of a recurrent layer side by side", function()
    local body = "return (ty.nn.LSTM(80, 256, { bidirectional = %s })(x:reshape { 1, -1, 80 }))"
    assert.is_true(side_by_side(2, body:format "true") >= 2)
    assert.equal(0, side_by_side(2, body:format "false"))
  end)

  it("run in turn where nothing would be gained", function()
    assert.equal(0, side_by_side(1, "return chain(x), chain(x:flip(1))"))
    assert.equal(0, side_by_side(2, "return chain(chain(x))"))
    assert.equal(0, side_by_side(2, "return chain(x[{ { 1, 4 } }]), chain(x[{ { 5, 8 } }])"))
    assert.equal(0, side_by_side(2, "return chain(x:tile { 50 }), chain(x:flip(1):tile { 50 })"))
  end)

  it("wait for all that they need, in a program longer than a region", function()
    local function weave(x)
      local strands = { x, x:flip(1), -x, x * 2 }
      for step = 1, 300 do
        local i = step % 4 + 1
        local other = step % 7 == 0 and strands[i % 4 + 1] or 1
        strands[i] = (strands[i]:cumsum(1) + other) % 1009
      end
      return ty.stack(strands)
    end
    local x = ty.range(1, 6000)
    local prog, wanted =
      ty.program(function() return weave(ty.data("x", { 6000 }, "i64")) end), weave(x)
    on_each_count_of_threads(function() assert.is_true(wanted == prog:run { x = x }) end)
  end)

  it("all read a variable before one writes over it", function()
    local variables, plain = {}, {}
    for i = 1, 24 do
      variables[i], plain[i] = ty.state(ty.range(1, 30000 + i)), ty.range(1, 30000 + i)
    end
    local pace = ty.state(ty.tensor(1))
    local prog = ty.program(function()
      for _, v in ipairs(variables) do
        v:assign(v + pace)
      end
      pace:assign(pace + 1)
    end)
    on_each_count_of_threads(function() prog:run() end)
    for i, v in ipairs(variables) do
      assert.is_true(plain[i] + 30 * 31 // 2 == v:detach())
    end
  end)

  it("may push on one array from two loops", function()
    local prog = ty.program(function()
      local x = ty.data("x", { 4000 })
      local shared = ty.array({ 4000 }):push(x)
      local function fill(value)
        local function turn(i, list) return i + 1, list:push(x * value) end
        local _, list = ty.while_loop(function(i) return i:lt(3) end, turn, 0, shared)
        return list
      end
      local twos, threes = fill(2), fill(3)
      return ty.concat({ twos:stack(), threes:stack() }, 1):mean(2)
    end)
    on_each_count_of_threads(
      function()
        assert.same({ 1, 2, 2, 2, 1, 3, 3, 3 }, prog:run({ x = ty.ones { 4000 } }):totable())
      end
    )
  end)
end)

describe("of several failures #threads", function()
  it("the first in the program is reported, though a later one is met sooner", function()
    local prog = ty.program(function()
      local x, i, j = ty.data("x", { 4000 }), scalar "i", scalar "j"
      local slow = count_to(200, x):take(1, i)
      local quick = x:take(1, j)
      return slow, quick, count_to(20, -x)
    end)
    local x = ty.ones { 4000 }
    on_each_count_of_threads(function()
      faults.at(faults.raises("OutOfRange", prog.run, prog, { x = x, i = 0, j = 0 }), "local slow")
      faults.at(faults.raises("OutOfRange", prog.run, prog, { x = x, i = 1, j = 0 }), "local quick")
      assert.equal(1, select(2, prog:run { x = x, i = 1, j = 1 }):item())
    end)
  end)

  it("the first is reported within a fused group, whichever element has it", function()
    local prog = ty.program(function()
      local x = ty.data("x", { -1 }, "i64")
      local first = 100 // (x - 1)
      local second = 100 % (x - 2)
      return first + second
    end)
    local x = ty.concat({ ty.tensor { 2 }, ty.full({ 100000 }, 9), ty.tensor { 1 } }, 1)
    on_each_count_of_threads(
      function()
        faults.at(faults.raises("InvalidArgument", prog.run, prog, { x = x }), "local first")
      end
    )
  end)

  it("the first is reported though fusion would move it behind another", function()
    local prog = ty.program(function()
      local x = ty.data("x", { 2 }, "i64")
      local early = 100 // x
      local late = x:take(1, x)
      return early + late
    end)
    faults.at(faults.raises("InvalidArgument", prog.run, prog, { x = { 0, 0 } }), "local early")
  end)

  it("a real one wins over EOF, before it or after it", function()
    for _, reads_first in ipairs { true, false } do
      local empty = ty.batches(ty.zeros { 0, 2 })
      local prog = ty.program(function()
        local batch = reads_first and ty.read(empty)
        local quotient = 1 // scalar "n"
        return quotient, (batch or ty.read(empty)):sum()
      end)
      faults.at(faults.raises("InvalidArgument", prog.run, prog, { n = 0 }), "local quotient")
      faults.raises("EOF", prog.run, prog, { n = 1 })
    end
  end)

  it("a real one wins over an EOF in a loop, but what needs the batch does not run", function()
    local batches = ty.batches(ty.ones({ 2 }, "i64"), { size = 1 })
    local prog = ty.program(function()
      local function turn(i, total) return i + 1, total + ty.read(batches):sum() end
      local _, total = ty.while_loop(function(i) return i:lt(3) end, turn, 0, 0)
      return 1 // (total * 0), 1 % scalar "n"
    end)
    assert.equal("mod", faults.raises("InvalidArgument", prog.run, prog, { n = 0 }).op)
    faults.raises("EOF", prog.run, prog, { n = 1 })
  end)

  -- Each loop follows an instruction that comes before the failing one, and there are more loops
  -- than threads.
  it("one stops the endless loops that come after it", function()
    local code = [[
      local prog = ty.program(function()
        local x, starts, results = ty.data("x", { 4000 }), {}, {}
        for k = 1, 6 do starts[k] = x[{ { k + 1, 4000 } }]:cumsum(1) end
        results[7] = x:cumsum(1):cumsum(1):cumsum(1):take(1, ty.data("i", {}, "i64"))
        for k = 1, 6 do
          local function test(h) return h:isfinite():any() end
          results[k] = ty.while_loop(test, function(h) return h:sin() end, starts[k])
        end
        return results
      end)
      for _, threads in ipairs { 1, 2, 3, 5 } do
        ty.config { threads = threads }
        for _ = 1, 5 do
          assert(select(2, pcall(prog.run, prog, { x = ty.ones { 4000 }, i = 0 })).op == "take")
        end
      end]]
    process.lua(code, "timeout 60 lua5.4")
  end)
end)

describe("a reader that gathers ahead #threads", function()
  it("gives every row once a pass, beside instructions on other threads", function()
    local _ <close> = ty.config { threads = 3 }
    local rows = ty.range(1, 64):to("f32"):unsqueeze(2):expand { 64, 20000 } + 0
    local batches = ty.batches(rows, { size = 8, shuffle = true })
    local total = ty.state(ty.tensor(0.0))
    local prog = ty.program(function() total:assign(total + ty.read(batches):max(2):sum()) end)
    for pass = 1, 3 do
      for _ = 1, 8 do
        prog:run()
      end
      faults.raises("EOF", prog.run, prog)
      assert.equal(pass * 64 * 65 / 2, total:item())
    end
  end)
end)
