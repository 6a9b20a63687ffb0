-- A gradient whose way was cut is an error at the line that cut it, unless there is another way.
local assert = require "tycho.busted"
local faults = require "spec.support.faults"
local ty = require "tycho"

local nn = ty.nn

local function scalar(value) return ty.param(ty.tensor(value)) end

local function is_cut(name, way, marker, f, ...)
  local err = faults.raises("InvalidArgument", f, ...)
  faults.says(err.message, name, way)
  faults.at(err, marker)
end

local recorders = {
  ["under ty.jit"] = function(f) return ty.jit(f)() end,
  ["in a program"] = function(f) return ty.program(f):run() end,
}

for where, record in pairs(recorders) do
  describe("a gradient " .. where, function()
    local p
    before_each(function() p = { w = scalar(3.0), b = scalar(1.0) } end)

    local function gradients(f, options)
      return record(function() return ty.gradients(f(), p, options) end)
    end

    it("is an error if it would have to pass an assign", function()
      for _, held in ipairs { ty.state(ty.tensor(0.0)), scalar(0.0) } do
        is_cut("'w'", "an assign", "-- assigns", gradients, function()
          held:assign(p.w * 2) -- assigns
          return held + p.b
        end)
      end
    end)

    it("is an error if it would have to pass an assign in a loop", function()
      local held = ty.state(ty.tensor(0.0))
      is_cut("'w'", "an assign", "-- assigns", gradients, function()
        ty.while_loop(function(i) return i:lt(2) end, function(i)
          held:assign(held + p.w) -- assigns
          return i + 1
        end, 0)
        return held + p.b
      end)
    end)

    it("is zero if what was assigned has been overwritten", function()
      local held = ty.state(ty.tensor(0.0))
      local g = gradients(function()
        held:assign(p.w * 2):assign(5)
        return held * p.b
      end)
      assert.same({ 0, 5 }, { g.w:item(), g.b:item() })
    end)

    it("is an error if a chain of eager calls on small tensors used the parameter", function()
      local product = ty.tensor(2.0) * p.w -- begins the chain
      local total = (1 + product:tanh() * p.b):sum()
      is_cut(
        "'w'",
        "outside this recording",
        "-- begins the chain",
        gradients,
        function() return total + p.b end
      )
    end)

    it("is an error if the parameter was used only before the recording", function()
      local doubled = p.w * 2 -- computes
      local further = (doubled + 1):exp()
      assert.equal(9, (p.w * p.w):item())
      is_cut("'w'", "outside", "-- computes", gradients, function() return further * p.b end)
    end)

    it("follows such a tensor through state, batches, runs and calls of ty.jit", function()
      local row = p.w:expand { 2 } -- computes
      local twice = ty.program(function() return ty.data("x", { 2 }) * 2 end)
      local held = ty.state(ty.zeros { 2 })
      ty.jit(function() held:assign(row + 1) end)()
      local tensors =
        { ty.state(row), held, ty.batches(row)(), twice:run { x = row }, ty.jit(ty.neg)(row) }
      for _, x in ipairs(tensors) do
        is_cut("'w'", "outside", "-- computes", gradients, function() return x:sum() * p.b end)
      end
    end)

    it("is an error if an earlier call of ty.jit used the parameter", function()
      local encoded, other = ty.jit(function()
        return p.w * 2, p.b * 2 -- computes
      end)()
      is_cut("'w'", "outside", "-- computes", gradients, function() return encoded * p.b end)
      assert.equal(0, gradients(function() return other * p.b end).w:item())
    end)

    it("is an error if a called program has such a tensor", function()
      local doubled = p.w * 2 -- computes
      local prog = ty.program(function() return doubled * p.b end)
      is_cut("'w'", "outside", "-- computes", gradients, function() return prog() end)
    end)

    it("is an error if only the kernel of a custom op holds the parameter", function()
      local w = p.w
      local scaled = ty.custom_op {
        name = "scaled",
        infer = function(x) return x.shape, x.dtype end,
        kernel = function(x) return x * w:item() end,
        grad = function(dy) return dy end,
      }
      is_cut("'w'", "custom op", "-- applies", gradients, function()
        local y = scaled(p.b) -- applies
        return y
      end)
    end)

    it("is an error inside a loop if it would have to pass a carried value", function()
      local function slopes(first, advance, options)
        return record(function()
          local _, list = ty.scan(function(h)
            local g = ty.gradients(h * h * p.b, p, options)
            return advance(h), g
          end, first(), ty.ones { 2 })
          return list
        end)
      end
      local function three() return ty.tensor(3.0) end
      local function scaled(h) return (h or three()) * p.w end
      for _, case in ipairs { { scaled, ty.neg }, { three, scaled } } do
        local err = faults.raises("InvalidArgument", slopes, case[1], case[2])
        faults.says(err.message, "'w'", "the loop carries")
        assert.same({ 0, 0 }, slopes(case[1], case[2], { allow_unused = true }).w:totable())
      end
      local g = slopes(three, function(h) return scaled(h):detach() end)
      assert.same({ { 0, 0 }, { 9, 81 } }, { g.w:totable(), g.b:totable() })
    end)

    it("takes a target as a constant, if the parameter has another way", function()
      local target = p.w * 2
      assert.equal(2 * (3 - 6), gradients(function() return (p.w - target) ^ 2 + p.b end).w:item())
    end)

    it("is zero after detach, a comparison, or with allow_unused", function()
      local doubled = p.w * 2
      for _, x in ipairs { doubled:detach(), p.w:detach() * 2, doubled:gt(0):to "f32" } do
        assert.equal(0, gradients(function() return x * p.b end).w:item())
      end
      local g = gradients(function() return doubled * p.b end, { allow_unused = true })
      assert.same({ 0, 6 }, { g.w:item(), g.b:item() })
    end)

    it("is zero for a parameter that was only evaluated, or copied to another", function()
      p.b:assign(p.w * 2)
      local teacher = scalar(2.0) * 2
      assert.equal(0, gradients(function() return teacher * p.b end).w:item())
    end)
  end)
end

describe("a gradient across a break", function()
  it("is an error if it would have to pass a read", function()
    local readers = {
      function(x) return ty.tensor(x:item() ^ 2) end, -- reads
      function(x) return ty.tensor((x * 2):reshape({ 1 }):totable()):sum() end, -- reads
      function(x) return ty.frombytes(x:tobytes(), {}) end, -- reads
      function(x) return ty.ones {} * x:item() end, -- reads
      function(x) return ty.state(x * 2) + 1 end, -- reads
    }
    for _, f in ipairs(readers) do
      for _, x in ipairs { ty.tensor(3.0), scalar(3.0) } do
        is_cut("the tensor in wrt", "read", "-- reads", ty.grad(f), x)
        assert.equal(0, ty.grad(f, { allow_unused = true })(x):item())
      end
    end
  end)

  it("is an error if it would have to pass prog:run", function()
    local layer = nn.Linear(1, 1, { bias = false })
    local prog = ty.program(function() return layer(ty.data("x", { 1 })):sum() end)
    local function through(x)
      local y = prog:run { x = x } -- runs
      return y * 2
    end
    is_cut("the tensor in wrt", "prog:run", "-- runs", ty.grad(through), ty.ones { 1 })
    is_cut("'weight'", "prog:run", "-- runs", ty.grad(function() return through { 1 } end), layer)
  end)

  it("lets a script log values, those of unused parameters too", function()
    local p = { used = scalar(3.0), idle = scalar(2.0) }
    local g = ty.jit(function()
      local loss = p.used * p.used * 0.5
      assert.same({ 4.5, 2 }, { loss:item(), p.idle:abs():item() })
      return ty.gradients(loss, p)
    end)()
    assert.same({ 3, 0 }, { g.used:item(), g.idle:item() })
  end)

  it("lets a script print values and go on with any numbers", function()
    local p, settings = { used = scalar(3.0), idle = scalar(2.0) }, { scale = 0.5 }
    local g = ty.jit(function()
      assert.equal("2.0", ("%.1f"):format(p.idle:abs():item()))
      return ty.gradients(p.used * settings.scale / math.sqrt(4), p)
    end)()
    assert.same({ 0.25, 0 }, { g.used:item(), g.idle:item() })
  end)

  it("lets a script keep values and go on with literals and layers", function()
    local p, log = { used = scalar(3.0), idle = scalar(2.0) }, {}
    local layers = nn.Sequential { nn.LayerNorm(2, { eps = 1e-3 }), nn.Dropout(0.25) }
    local g = ty.jit(function()
      log[1] = p.idle:item()
      local y = (1.5 - p.used * 0.5 + 1.0):maximum(0.25) + (ty.tensor { 0.5, 2.5 }):sum()
      local z = layers(p.used:expand { 2 }):layer_norm { eps = 0.125 }
      return ty.gradients(y + z:sum() * 0, p)
    end)()
    assert.same({ -0.5, 0, 2 }, { g.used:item(), g.idle:item(), log[1] })
  end)

  it("is an error for a read however its number comes back", function()
    local kept = {}
    local users = {
      function(b, number) return number / b end,
      function(b, number) return b:maximum(number > 0 and number or 0.5) end,
      function(b, number) return b * ty.tensor({ 0.5, number }):sum() end,
      function(b, number) return b:expand({ 2 }):layer_norm({ eps = number }):sum() end,
      function(b, number) return select(2, pcall(ty.mul, b, number)) end,
      function(b, number) return b * (1.5 * number) end,
      function(b) return b * kept.number end,
    }
    for _, use in ipairs(users) do
      local f = ty.grad(function(p)
        kept.number = p.w:item() -- reads
        return use(p.b, kept.number)
      end)
      is_cut("'w'", "read", "-- reads", f, { w = scalar(3.0), b = scalar(1.0) })
    end
  end)

  it("lets state be carried from call to call, while heads take turns", function()
    local net = { cell = scalar(0.5), heads = { scalar(1.0), scalar(2.0) } }
    local opt = ty.optim.Adam(net)
    local step = ty.jit(function(h, head)
      h = (h * net.cell):tanh()
      opt:step((ty.clip_grad_norm(ty.gradients(h * net.heads[head], net), 1)))
      return h
    end)
    local h = ty.tensor(1.0)
    for i = 1, 4 do
      h = step(h, i % 2 + 1)
    end
    ty.jit(function() return step(step(h, 1), 2) end)()
    assert.equal(3, opt:state_dict()["heads.1.skips"]:item())
  end)
end)

describe("a gradient in a program that is fed", function()
  local p, held, prog
  before_each(function()
    p, held = { w = scalar(3.0), b = scalar(1.0) }, ty.state(ty.tensor(1.0))
    prog = ty.program(function()
      local x, logged = ty.data("x", {}), ty.data("logged", {})
      return ty.gradients(x * held * p.b, p), logged
    end)
  end)

  it("is an error if the feed or the state was computed from a parameter that it lacks", function()
    local doubled = p.w * 2 -- computes
    local feed = { x = doubled, logged = 0 }
    for _, form in ipairs { prog, prog:optimize() } do
      is_cut("'w'", "outside", "-- computes", form.run, form, feed)
      is_cut("'w'", "outside", "-- computes", ty.jit(function() return form(feed) end))
    end
    local inside = ty.jit(function() return prog { x = p.w * 2, logged = 0 } end)
    faults.says(faults.raises("InvalidArgument", inside).message, "'w'", "outside")
    local outer = ty.program(function() return prog { x = ty.data("y", {}) + 1, logged = 0 } end)
    is_cut("'w'", "outside", "-- computes", outer.run, outer, { y = doubled })
    held:assign(doubled)
    is_cut("'w'", "outside", "-- computes", prog.run, prog, { x = 1, logged = 0 })
  end)

  it("takes a feed that is detached, has another way, or does not reach y", function()
    for _, x in ipairs { (p.w * 2):detach(), p.b * 6 } do
      local g = prog:run { x = x, logged = p.w * 2 }
      assert.same({ 0, 6 }, { g.w:item(), g.b:item() })
    end
  end)
end)

describe("ty.value_and_grad", function()
  it("gives the further results of its function after the gradient", function()
    local f = ty.value_and_grad(function(x) return x * x, { next = x + 1 }, nil, "text" end)
    local results = table.pack(f(ty.tensor(3.0)))
    assert.same({ 5, 9, 6 }, { results.n, results[1]:item(), results[2]:item() })
    assert.same({ 4, "text" }, { results[3].next:item(), results[5] })
  end)
end)

describe("a custom op whose upvalue changes", function()
  local factor
  local scale = ty.custom_op {
    name = "scale",
    infer = function(x) return x.shape, x.dtype end,
    kernel = function(x) return x * factor end,
    grad = function(dy) return dy * factor end,
  }
  local function twice(x)
    factor = 2
    local first = scale(x)
    factor = 10
    return first + scale(x) -- again
  end
  local one = ty.tensor(1.0)

  it("sees each value under ty.jit, also in branches", function()
    assert.equal(12, ty.jit(twice)(one):item())
    local y = ty.jit(function(x)
      factor = 2
      local first = ty.cond(x:gt(0), function() return scale(x) end, function() return x end)
      factor = 10
      return first + scale(x)
    end)(one)
    assert.equal(12, y:item())
  end)

  it("is an error where the kernel or grad would see only the last", function()
    local err = faults.raises("PreconditionNotMet", ty.program, function() return twice(one) end)
    faults.says(err, "'factor'")
    faults.at(err, "-- again")
    faults.says(faults.raises("InvalidArgument", ty.grad(twice), one), "'factor'")
  end)

  it("may change from one gradient to the next", function()
    for value = 1, 3 do
      factor = value
      assert.equal(value, ty.grad(scale)(one):item())
    end
  end)
end)
