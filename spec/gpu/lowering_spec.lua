-- What a program moves between places, what it keeps on the device, and what falls back.
local device = require "spec.support.device"
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local ty = require "tycho"
local values = require "spec.support.values"
local nn, PLACE = ty.nn, device.place

local function lower(fn) return ty.program(fn):lower { place = PLACE } end

local function trainer()
  ty.seed(3)
  local model = nn.Sequential { nn.Linear(6, 8), ty.relu, nn.Dropout(0.25), nn.Linear(8, 3) }
  local opt = ty.optim.Adam(model, { lr = 0.01 })
  local function step(x, y)
    local loss = nn.cross_entropy(model(x), y)
    opt:step(ty.gradients(loss, model))
    return loss
  end
  return model, step
end

local function as_program(step)
  return ty.program(function()
    return step(ty.data("x", { "batch", 6 }), ty.data("y", { "batch" }, "i64"))
  end)
end

local function by_feed(prog) return function(x, y) return prog:run { x = x, y = y } end end

local X, Y = values.noise({ 5, 6 }, "f32"), ty.tensor { 1, 2, 3, 1, 2 }

describe("training on a device #gpu", function()
  for name, prepare in pairs {
    ["by prog:lower"] = function(_, step) return by_feed(as_program(step):lower { place = PLACE }) end,
    ["by m:to before the program is built"] = function(model, step)
      model:to(PLACE)
      return by_feed(as_program(step))
    end,
    ["by m:to after the program is built"] = function(model, step)
      local prog = as_program(step)
      model:to(PLACE)
      return by_feed(prog)
    end,
    ["under ty.jit"] = function(model, step)
      model:to(PLACE)
      local compiled = ty.jit(step)
      return function(x, y) return compiled(device.put(x, y)) end
    end,
  } do
    it(name .. " gives the CPU's weights, and a warm step moves only its batch and its loss", function()
      local wanted, reference = trainer()
      reference = ty.jit(reference)
      for _ = 1, 5 do
        reference(X, Y)
      end
      local model, step = trainer()
      step = prepare(model, step)
      for _ = 1, 4 do
        assert.equal(PLACE, step(X, Y).place)
      end
      local moved = device.count(function() step(X, Y):item() end)
      assert.same({ 5 * 6 * 4 + 5 * 8, 4 }, { moved.uploaded, moved.downloaded })
      assert.same({ 0, 0, 2 }, { moved.built, moved.fallbacks, moved.waits })
      for path, weight in pairs(model:parameters()) do
        assert.equal(PLACE, weight.place)
        values.expect(wanted:parameters()[path], weight, 1e-4, path)
      end
    end)
  end

  it("goes on where m:to moves the model, and the optimizer follows", function()
    local wanted, reference = trainer()
    reference = ty.jit(reference)
    for _ = 1, 3 do
      reference(X, Y)
    end
    local model, step = trainer()
    step = ty.jit(step)
    for _, place in ipairs { "cpu", PLACE, "cpu" } do
      model:to(place)
      assert.equal(place, step(X:to(place), Y:to(place)).place)
    end
    values.expect(wanted[1].weight, model[1].weight, 1e-4)
  end)

  it("has sparse gradients of an embedding", function()
    local function train(place)
      ty.seed(1)
      local embedding = nn.Embedding(5, 2, { sparse = true }):to(place)
      local opt = ty.optim.SGD(embedding, { lr = 0.5 })
      ty.jit(function(ids) opt:step(ty.gradients(embedding(ids):sum(), embedding)) end)(ty.tensor({ 2, 2, 4 }):to(place))
      return embedding.weight
    end
    values.expect(train "cpu", train(PLACE), 1e-6)
  end)
end)

describe("a program on a device #gpu", function()
  it("copies a variable that it only reads once, and again when that changes", function()
    local w = ty.param(ty.ones { 100 })
    local prog = lower(function() return w * ty.data("k", {}) end)
    local function run() return prog:run { k = 2 } end
    assert.equal(400, device.count(run).uploaded)
    assert.equal(0, device.count(run).uploaded)
    w:assign(w * 3)
    assert.same({ "cpu", 6 }, { w.place, run()[1]:item() })
  end)

  it("copies a constant once for all shapes, and takes one that is on the device", function()
    local here = values.counting({ 100 }, "f32")
    for _, prog in ipairs {
      lower(function() return ty.data("x", { "n", 100 }) * here end),
      (function(there) return ty.program(function() return ty.data("x", { "n", 100 }) * there end) end)(here:to(PLACE)),
    } do
      assert.equal(PLACE, prog:run({ x = ty.ones { 2, 100 } }).place)
      local x = ty.ones({ 3, 100 }):to(PLACE)
      assert.equal(0, device.count(function() values.expect(here, prog:run({ x = x })[3]) end).uploaded)
    end
  end)

  it("moves a feed from another place on entry, in either direction", function()
    local prog = ty.program(function() return ty.data("x", { 2 }) * 2 end)
    local there = prog:lower { place = PLACE }
    for _, x in ipairs { ty.ones { 2 }, ty.ones({ 2 }):to(PLACE) } do
      for place, each in pairs { cpu = prog, [PLACE] = there } do
        local y = each:run { x = x }
        assert.same({ place, { 2, 2 } }, { y.place, y:totable() })
      end
    end
    assert.equal("cpu", there:lower({ place = "cpu" }):run({ x = { 1, 1 } }).place)
  end)

  it("has transfers as ops with the line of the op that they serve, and prints and parses", function()
    local prog = lower(function()
      local y = ty.data("x", { 3 }) * 2
      local z = y:cumsum(1) -- no kernel
      return z * 2
    end)
    local transfers = faults.ops_named(prog, "transfer_to")
    assert.same({ "cpu", PLACE }, { transfers[1].attrs.place, transfers[2].attrs.place })
    faults.at(transfers[1], "-- no kernel")
    faults.at(transfers[2], "-- no kernel")
    local text = tostring(prog)
    faults.says(text, ("f32[3]{%s} <%s, f32>"):format(PLACE, PLACE), "f32[3] <cpu, f32>")
    local parsed = ty.parse(text)
    assert.equal(text, tostring(parsed))
    local y = parsed:run { x = { 1, 2, 3 } }
    assert.same({ PLACE, { 4, 12, 24 } }, { y.place, y:totable() })
  end)

  it("transfers in the order layout, place, dtype", function()
    local w = ty.param(ty.randn { 16, 16, 3, 3 })
    local image = ty.program(function()
      return ty.data("x", { 1, 16, 8, 8 }):conv2d(w):to(PLACE):to "f64"
    end):lower { backend = "onednn" }
    assert.matches("convolve%(.*transfer%(.*move%(.*cast%(", tostring(image))
    local x = ty.randn { 1, 16, 8, 8 }
    values.expect(x:conv2d(w):to "f64", image:run { x = x }, 1e-4)
    local half = lower(function() return ty.data("x", { 3 }, "i64"):cumsum(1):to "f64" end)
    assert.matches("cumsum%(.*transfer_to%(.*cast%(", tostring(half))
  end)

  it("leaves neighbouring ops that fall back on the CPU, with no transfer between", function()
    local prog = lower(function() return ty.data("x", { 3 }):cumsum(1):cumsum(1) end)
    assert.equal(2, #faults.ops_named(prog, "transfer_to"))
    assert.same({ 1, 3, 6 }, prog:run({ x = { 1, 1, 1 } }):totable())
  end)

  it("says in the log and in the profile which line fell back", function()
    local folder <close> = files.folder()
    folder:write(
      "run.lua",
      ([[local ty = require "tycho"
         local x = ty.ones({ 3 }):to %q
         local y = x:cumsum(1)
         ty.jit(function() return y:argsort() end)()]]):format(PLACE)
    )
    local log = folder:run("TYCHO_LOG=1 " .. files.tycho .. " run.lua 2>&1")
    faults.says(log, "run.lua:3: cumsum falls back to the CPU", "run.lua:4: ranking falls back")
    local profile = folder:run(files.tycho .. " profile run.lua 2>&1")
    assert.matches("\nfallbacks .* cumsum +run.lua:3", profile)
    assert.matches("\nfallbacks .* ranking +run.lua:4", profile)
  end)

  it("gives custom ops its tensors, and differentiates through them and through `to`", function()
    local seen
    local double = ty.custom_op {
      name = "double",
      infer = function(x) return x.shape, x.dtype end,
      kernel = function(x)
        seen = x.place
        return x:to "cpu" * 2
      end,
      grad = function(dy) return dy * 2 end,
    }
    local y, slope = ty.value_and_grad(function(x) return double(x:to(PLACE)):sum() end)(ty.ones { 2 })
    assert.same({ PLACE, PLACE, "cpu" }, { seen, y.place, slope.place })
    assert.same({ 4, { 2, 2 } }, { y:item(), slope:totable() })
  end)

  it("is saved with its weights, and loads and exports for the CPU", function()
    local folder <close> = files.folder()
    local model = nn.Linear(6, 2)
    local wanted = model(X)
    model:to(PLACE)
    local prog = ty.program(function() return model(ty.data("x", X.shape)):named "y" end)
    for _, saved in ipairs { prog, prog:lower { place = PLACE } } do
      ty.save(folder.path .. "/m.tycho", saved)
      local y = ty.load(folder.path .. "/m.tycho"):run { x = X }
      assert.equal("cpu", y.place)
      values.expect(wanted, y, 1e-6)
      ty.save(folder.path .. "/m.onnx", saved)
      values.expect(wanted, ty.load(folder.path .. "/m.onnx"):run({ x = X }).y, 1e-6)
    end
  end)

  it("runs layers that make tensors of their own", function()
    ty.seed(2)
    local x = ty.randn { 2, 3, 4 }
    for _, layer in ipairs { nn.GRU(4, 2), nn.LayerNorm({ 3, 4 }, { elementwise_affine = false }), nn.BatchNorm1d(3) } do
      local wanted = layer(x)
      values.expect(wanted, (layer:to(PLACE)(x:to(PLACE))), 1e-5)
    end
    local there = x:to(PLACE)
    assert.same({ PLACE, PLACE }, { there:zeros_like().place, ty.jit(ty.ones_like)(there).place })
  end)
end)
