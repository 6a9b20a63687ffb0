local faults = require "spec.support.faults"
local process = require "spec.support.process"
local ty = require "tycho"

local five = ty.range(1, 5)

local function reading(batches)
  local prog = ty.program(function() return ty.read(batches) end)
  return function() return prog:run() end
end

local function pass(step)
  local seen = {}
  while true do
    local ok, batch = pcall(step)
    if not ok then
      assert.equal("EOF", batch.kind, tostring(batch))
      return seen
    end
    seen[#seen + 1] = batch:totable()
  end
end

describe("ty.read", function()
  it("gives each batch, then EOF, and begins again", function()
    local batches = ty.batches(five, { size = 2 })
    for _, step in ipairs { reading(batches), function() return ty.read(batches) end } do
      assert.same({ { 1, 2 }, { 3, 4 }, { 5 } }, pass(step))
      assert.same({ { 1, 2 }, { 3, 4 }, { 5 } }, pass(step))
    end
    assert.same({}, pass(reading(ty.batches(ty.zeros { 0, 2 }, { shuffle = true }))))
  end)

  it("keeps the structure, and leaves the batch axis open only if it varies", function()
    local data = { x = ty.ones { 5, 3 }, more = { five, five, five, five:gt(1) } }
    local function shape(options)
      return ty.program(function() return ty.read(ty.batches(data, options)).x.shape end):run()
    end
    assert.same({ -1, 3 }, shape { size = 2 })
    assert.same({ 2, 3 }, shape { size = 2, drop_last = true })
    assert.same({ 1, 3 }, shape { size = 1 })
    assert.same({ 5, 3 }, shape { size = 9 })
    assert.same({ false, true }, reading(ty.batches(data, { size = 2 }))().more[4]:totable())
  end)

  it("raises EOF at its line, and changes no variable then", function()
    local batches, runs = ty.batches(five, { size = 5 }), ty.state(ty.tensor(0))
    local prog = ty.program(function()
      runs:assign(runs + 1)
      return ty.read(batches):sum() -- reads
    end)
    assert.equal(15, prog:run():item())
    faults.at(faults.raises("EOF", prog.run, prog), "-- reads")
    assert.equal(1, runs:item())
  end)

  it("reads on each turn of a loop, under gradients too", function()
    local batches, w = ty.batches(five:to "f32", { size = 2 }), ty.param(ty.tensor(2.0))
    local prog = ty.program(function()
      local _, y = ty.while_loop(
        function(i) return i:lt(3) end,
        function(i, total) return i + 1, total + (ty.read(batches) * w):sum() end,
        0,
        0.0
      )
      return ty.stack({ y, ty.gradients(y, w) }, 1)
    end)
    assert.same({ { 30, 15 } }, pass(function() return prog:run() end))
  end)

  it("keeps the batch of a run that fails", function()
    local batches = ty.batches(five, { size = 2 })
    local prog = ty.program(function() return ty.read(batches) // ty.data("d", {}, "i64") end)
    prog:run { d = 1 }
    faults.raises("InvalidArgument", prog.run, prog, { d = 0 })
    assert.same({ 3, 4 }, prog:run({ d = 1 }):totable())
  end)

  it("keeps two data sets of one length in step", function()
    local a, b = ty.batches(five, { size = 3 }), ty.batches(five * 10, { size = 3 })
    local prog = ty.program(function() return ty.read(a) + ty.read(b) end)
    for _ = 1, 2 do
      assert.same({ { 11, 22, 33 }, { 44, 55 } }, pass(function() return prog:run() end))
    end
  end)

  it("shuffles and draws as an eager loop does after the same seed", function()
    local x = ty.range(1, 20):to "f64"
    local batches, wanted = ty.batches(x, { size = 8, shuffle = true }), { {}, {} }
    ty.seed(3)
    for epoch = 1, 2 do
      local order = ty.randperm(20)
      for i, rows in ipairs(order:split({ 8, 8, 4 }, 1)) do
        wanted[epoch][i] = (x[rows] + ty.rand({}, "f64")):totable()
      end
    end
    local prog = ty.program(function() return ty.read(batches) + ty.rand({}, "f64") end)
    local function step() return prog:run() end
    ty.seed(3)
    assert.same(wanted, { pass(step), pass(step) })
  end)

  it("gathers all but the first batch of a pass ahead, from data in any layout", function()
    local x = ty.range(1, 10):unsqueeze(2):expand { 10, 4096 }
    local batches = ty.batches({ x, x + 0, ty.range(1, 10) }, { size = 3, shuffle = true })
    local step, rows = reading(batches), {}
    for _ = 1, 4 do
      local batch = step()
      assert.equal(batch[3] * 4096, batch[1]:sum(2))
      assert.equal(batch[1], batch[2])
      rows[#rows + 1] = batch[3]
    end
    assert.equal(ty.range(1, 10), (ty.concat(rows, 1):sort(1)))
    assert.equal(3, batches.prefetched)
  end)

  it("does not give what it gathered from a variable that has changed since", function()
    local v = ty.state(ty.zeros { 4, 20000 })
    local step = reading(ty.batches(v, { shuffle = true }))
    step()
    v:assign(ty.ones { 4, 20000 })
    assert.equal(1, step():min():item())
  end)

  it("lets a kernel close the Lua state while a batch is being gathered", function()
    local output = process.lua [[
      local batches = ty.batches(ty.zeros { 4, 1000000 }, { size = 2, shuffle = true })
      local quit = ty.custom_op { name = "quit", infer = function(x) return x.shape, x.dtype end,
        kernel = function() print "closing" os.exit(0, true) end }
      ty.program(function() return quit(ty.read(batches)) end):run()]]
    assert.equal("closing\n", output)
  end)

  it(
    "refuses what ty.batches did not give",
    function() faults.says(faults.raises("InvalidArgument", ty.read, five), "what ty.batches gives") end
  )
end)
