local ty = require "tycho"
local nn = ty.nn

local function find(rows, field, value)
  for _, row in ipairs(rows) do
    if row[field] == value then return row end
  end
  error(("no row has the %s %s"):format(field, value))
end

---The row of the line that ends with this comment.
local function line(profile, mark)
  for _, row in ipairs(profile.lines) do
    if (row.source or ""):find("%-%- " .. mark .. "$") then return row end
  end
  error("no row for the line " .. mark)
end

local function counts(cost) return { cost.calls, cost.flops, cost.bytes } end

local function sum(rows, measure)
  local total = 0
  for _, row in pairs(rows) do
    total = total + measure(row)
  end
  return total
end

local function time_of(row) return row.time end

---Profiles `f` on inputs of these shapes.
local function profile_of(f, ...)
  local shapes, feed = { ... }, {}
  for i, shape in ipairs(shapes) do
    feed["x" .. i] = ty.rand(shape)
  end
  local prog = ty.program(function()
    local inputs = {}
    for i, shape in ipairs(shapes) do
      inputs[i] = ty.data("x" .. i, shape)
    end
    return f(table.unpack(inputs))
  end)
  return prog:profile(feed)
end

describe("prog:profile", function()
  local chain = ty.program(function()
    local x, w = ty.data("x", { "n", 16 }), ty.data("w", { 16, 32 })
    local y = x:matmul(w) -- product
    y = y:tanh() -- tanh
    return y * y + y -- square
  end)
  local feed = { x = ty.ones { 8, 16 }, w = ty.ones { 16, 32 } }

  it("gives each line of a fused group its own FLOPs, and memory only for what leaves", function()
    assert.matches("fused", tostring(chain:compiled()))
    local profile = chain:profile(feed)
    assert.equal(2 * 8 * 16 * 32, line(profile, "product").forward.flops)
    assert.same({ 1, 8 * 32, 0 }, counts(line(profile, "tanh").forward))
    assert.same({ 2, 2 * 8 * 32, 4 * 8 * 32 }, counts(line(profile, "square").forward))
    assert.matches("program_spec%.lua$", profile.lines[1].file)
    assert.same({ 0, 0, 0 }, counts(profile.backward))
  end)

  it("shares the time of a fused group by FLOPs", function()
    local profile = chain:profile(feed)
    local tanh, square = line(profile, "tanh").forward, line(profile, "square").forward
    assert.near(2, square.time / tanh.time, 1e-9)
    assert.near(tanh.flops / 1e9, tanh.gflops * tanh.time, 1e-15)
  end)

  it("adds up its runs, and counts a compile only if no run came before", function()
    local profile = chain:profile(feed, { runs = 3, warmup = 0 })
    assert.same({ 3, 3 * 8 * 32, 0 }, counts(line(profile, "tanh").forward))
    local other = { x = ty.ones { 5, 16 }, w = feed.w }
    local cold = chain:profile(other, { runs = 2, warmup = 0 }) -- cold
    assert.same({ 1, 1 }, { #cold.compiles, cold.compiles[1].calls })
    assert.matches("cold$", cold.compiles[1].source)
    assert.same({}, chain:profile({ x = ty.ones { 6, 16 }, w = feed.w }).compiles)
  end)

  it("keeps forward and backward apart, by layer", function()
    local model = nn.Sequential {
      nn.Linear(6, 5, { bias = false }),
      nn.Linear(5, 4, { bias = false }),
    }
    local profile = profile_of(function(x) return ty.gradients(model(x):exp():sum(), model) end, {
      3,
      6,
    })
    local first, second = find(profile.layers, "layer", "1"), find(profile.layers, "layer", "2")
    assert.same({ 2 * 3 * 6 * 5, 2 * 3 * 6 * 5 }, { first.forward.flops, first.backward.flops })
    assert.same({ 2 * 3 * 5 * 4, 4 * 3 * 5 * 4 }, { second.forward.flops, second.backward.flops })
  end)

  it("charges loops and branches to their inner lines, and counts all time once", function()
    local profile = profile_of(function(x)
      local function turn(i, y)
        return i + 1,
          ty.cond(i:lt(2), function()
            return y:sin() -- early
          end, function()
            return y:cos() -- late
          end)
      end
      return ty.while_loop(function(i) return i:lt(7) end, turn, 0, x)
    end, { 10 })
    assert.same({ 2, 20, 80 }, counts(line(profile, "early").forward))
    assert.same({ 5, 50, 200 }, counts(line(profile, "late").forward))
    assert.same({ 1, 0, 0 }, counts(find(profile.ops, "op", "while").forward))
    assert.equal(70, profile.forward.flops)
    assert.near(profile.time, sum(profile.times, tonumber), 1e-9)
    for _, rows in ipairs { profile.lines, profile.layers, profile.ops } do
      assert.near(profile.times.compiled, sum(rows, time_of), 1e-9)
    end
  end)

  it("counts convolutions, attention and reductions as the manual says", function()
    local conv = profile_of(function(x, w)
      local y = ty.conv2d(x, w, nil, { groups = 2 })
      return ty.gradients((y * y):sum(), { x, w })
    end, { 2, 4, 7, 7 }, { 6, 2, 3, 3 })
    local flops = 2 * (2 * 6 * 5 * 5) * (2 * 3 * 3)
    assert.equal(flops, find(conv.ops, "op", "convolve").forward.flops)
    assert.equal(flops, find(conv.ops, "op", "convolve_to_image").backward.flops)
    assert.equal(flops, find(conv.ops, "op", "convolve_to_weight").backward.flops)
    local attention = profile_of(
      function(q, k, v) return ty.gradients(ty.attention(q, k, v):exp():sum(), q) end,
      { 1, 2, 3, 8 },
      { 1, 2, 5, 8 },
      { 1, 2, 5, 4 }
    ).ops
    assert.equal(2 * 30 * (8 + 4), find(attention, "op", "attention").forward.flops)
    assert.equal(2 * 30 * (24 + 8), find(attention, "op", "attention_backward").backward.flops)
    local rows = profile_of(function(x) return (x * x):sum(2) end, { 3, 7 })
    assert.same({ 1, 21, 12 }, counts(find(rows.ops, "op", "sum").forward))
    local solved = profile_of(ty.linalg.solve, { 3, 3 }, { 3, 5 })
    assert.equal(18 + 5 * 18, solved.forward.flops)
  end)

  it("counts one for each element of an op without a rule, and none for copies", function()
    assert.equal(21, profile_of(function(x) return x:argsort(2) end, { 3, 7 }).forward.flops)
    assert.equal(0, profile_of(function(x) return ty.concat { x, x } end, { 3, 7 }).forward.flops)
  end)

  it("goes into the kernel of a custom op, and counts its memory once", function()
    local double = ty.custom_op {
      name = "profiled_double",
      infer = function(x) return x.shape, x.dtype end,
      kernel = function(x)
        return x + x -- inside
      end,
    }
    local profile = profile_of(double, { 4 })
    assert.same({ 1, 4, 16 }, counts(line(profile, "inside").forward))
    assert.same({ 2, 4, 16 }, counts(profile.forward))
  end)

  it("has a row for each node of an ONNX model", function()
    local wire = require "spec.onnx.wire"
    local nodes = { wire.node "p = MatMul(x, x)", wire.node "y = Tanh(p)" }
    nodes.inputs = { wire.input("x", { 3, 3 }) }
    local profile = wire.load(nodes):profile { x = ty.eye(3) }
    local product = find(profile.lines, "line", 1)
    assert.same({ "p = MatMul(x, x)", 54 }, { product.source, product.forward.flops })
    assert.same({ 1, 9, 36 }, counts(find(profile.layers, "layer", "make_y").forward))
  end)

  it("leaves variables, scopes, random numbers and batches as they were", function()
    local w = ty.param(ty.ones { 3 }):named "w"
    local batches = ty.batches(ty.range(1, 2), { size = 1 })
    local prog = ty.program(function()
      w:assign(w + ty.rand { 3 })
      return ty.read(batches)
    end)
    local random, scope = ty.get_rng_state(), ty.scope()
    scope:set("w", ty.zeros { 3 })
    prog:profile(nil, { runs = 5 })
    prog:profile({}, { scope = scope })
    assert.same({ 1, 1, 1 }, w:totable())
    assert.same({ 0, 0, 0 }, scope:get("w"):totable())
    assert.is_true(random == ty.get_rng_state())
    assert.same({ 1 }, prog:run():totable())
  end)

  it("runs only what is fetched", function()
    local prog = ty.program(function() return ty.data("x", { 4 }):exp():named("e"):sin() end)
    assert.equal(4, prog:profile({ x = ty.ones { 4 } }, { fetch = { "e" } }).forward.flops)
  end)

  it("prints the source of each line", function()
    local text = tostring(chain:profile(feed))
    assert.matches("share +forward +GFLOP/s +memory +line\n", text)
    assert.matches("1%.00 KiB  %S*program_spec%.lua:%d+ +return y %* y %+ y %-%- square\n", text)
  end)

  it("raises what a run would, and names a bad option", function()
    local function failure(...) return select(2, pcall(chain.profile, ...)).message end
    assert.matches("the feed lacks 'x'", failure(chain, {}, { warmup = 0 }))
    assert.matches("runs must be a whole number from 1", failure(chain, feed, { runs = 0 }))
    assert.matches("unknown option 'run'", failure(chain, feed, { run = 1 }))
    assert.matches("must be a program", failure(feed))
    assert.matches(
      "cannot write the trace /dev/full",
      failure(chain, feed, { trace = "/dev/full" })
    )
  end)
end)
