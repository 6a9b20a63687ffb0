-- Optimizers and files follow the weights that a model really has.
local assert = require "tycho.busted"
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local ty = require "tycho"

local nn = ty.nn

local function scalar(value) return ty.param(ty.tensor(value)) end

local function names(tensors)
  local list = {}
  for name in pairs(tensors) do
    list[#list + 1] = name
  end
  table.sort(list)
  return table.concat(list, " ")
end

local function train(net, opt, wrt)
  ty.jit(function() opt:step(ty.gradients(net(ty.ones { 2 }):sum(), wrt or net)) end)()
end

---How far one step moves the bias of a layer.
local function movement(layer, ...)
  local before = layer.bias[1]:item()
  train(...)
  return before - layer.bias[1]:item()
end

describe("a parameter that a step does not use", function()
  local ways = {
    ["as it comes"] = function(g) return g end,
    ["after clipping"] = function(g) return (ty.clip_grad_norm(g, 100)) end,
    ["after arithmetic"] = function(g)
      return ty.map(function(x) return x / 2 + x / 2 end, g)
    end,
  }
  for how, prepare in pairs(ways) do
    it("stays as it is, with its moments and its count of steps, " .. how, function()
      local steppers = {
        function(p, opt, loss)
          return ty.jit(function() opt:step(prepare(ty.gradients(loss(), p))) end)
        end,
        function(p, opt, loss)
          return function() opt:step(prepare(ty.grad(loss)(p))) end
        end,
        function(p, opt, loss)
          return ty.program(function() opt:step(prepare(ty.gradients(loss(), p))) end)
        end,
        function(p, opt, loss)
          local prog = ty.program(function() return ty.gradients(loss(), p) end)
          return function() opt:step(prepare(prog:run())) end
        end,
      }
      for _, stepper in ipairs(steppers) do
        local p = { used = scalar(1.0), late = scalar(1.0) }
        local opt = ty.optim.AdamW(p, { lr = 0.1 })
        local both = stepper(p, opt, function() return p.used + p.late end)
        local one = stepper(p, opt, function() return p.used * 1 end)
        for _ = 1, 5 do
          one()
        end
        assert.equal(1, p.late:item())
        both()
        one()
        -- Adam's first step is the rate, after a decay of rate * 0.01.
        assert.near(0.999 - 0.1, p.late:item(), 1e-6)
        assert.near(0.1, opt:state_dict()["late.exp_avg"]:item(), 1e-7)
      end
    end)
  end

  it("stays as it is if gradients are summed in state", function()
    for _, record in ipairs { function(f) return f end, ty.jit, ty.program } do
      local p = { used = scalar(1.0), idle = scalar(1.0) }
      local opt = ty.optim.AdamW(p, { lr = 0.1, weight_decay = 0.5 })
      local sums = ty.map(function(x) return ty.state(x:zeros_like()) end, p)
      local add = record(function()
        local g = ty.grad(function() return p.used * 3 end)(p)
        ty.map(function(sum, part) sum:assign(sum + part) end, sums, g)
      end)
      local step = record(function()
        opt:step(ty.map(function(sum) return sum / 2 end, sums))
        ty.map(function(sum) sum:assign(0) end, sums)
      end)
      for _ = 1, 2 do
        add()
        add()
        step()
      end
      assert.equal(1, p.idle:item())
      assert.near((0.95 - 0.1) * 0.95 - 0.1, p.used:item(), 1e-6)
    end
  end)

  it("stays as it is while only a branch that is not taken uses it", function()
    for _, record in ipairs { ty.jit, ty.program } do
      local p, turn = { first = scalar(1.0), second = scalar(1.0) }, ty.state(ty.tensor(1))
      local opt = ty.optim.AdamW(p, { lr = 0.1, weight_decay = 0.5 })
      local step = record(function()
        local before = p.second * 3
        local y = ty.cond(
          turn:eq(1),
          function() return p.first * 3 end,
          function() return before end
        )
        opt:step(ty.gradients(y, p))
      end)
      step()
      assert.equal(1, p.second:item())
      turn:assign(2)
      step()
      assert.all_close({ 0.85, 0.85 }, ty.stack { p.first, p.second })
    end
  end)

  it("moves if something was added to its gradient", function()
    local p = { used = scalar(1.0), idle = scalar(1.0) }
    local g = ty.grad(function() return p.used * 1 end)(p)
    g.idle = g.idle + 0.5
    ty.optim.SGD(p, { lr = 1 }):step(g)
    assert.equal(0.5, p.idle:item())
  end)

  it("has its count in the optimizer's state", function()
    local p = { used = scalar(1.0), late = scalar(1.0) }
    local opt, resumed = ty.optim.Adam(p, { lr = 0.1 }), ty.optim.Adam(p)
    opt:step(ty.grad(function() return p.used * 1 end)(p))
    resumed:load_state_dict(opt:state_dict())
    resumed:step(ty.grad(function() return p.late * 1 end)(p))
    assert.near(0.9, p.late:item(), 1e-6)
  end)
end)

describe("a layer that is replaced after the optimizer was made", function()
  local net
  before_each(function() net = nn.Sequential { nn.Linear(2, 2), nn.Linear(2, 2) } end)

  it("trains from fresh moments, while the others keep theirs", function()
    local opt = ty.optim.Adam(net, { lr = 0.125 })
    train(net, opt)
    net[2] = nn.Linear(2, 3)
    assert.near(0.125, movement(net[2], net, opt), 1e-6)
    assert.equal(1, opt:state_dict()["2.bias.skips"]:item())
    assert.is_nil(opt:state_dict()["1.bias.skips"])
  end)

  it("trains in a plain table, as one parameter, and when it is added", function()
    local parts = { body = net }
    local opt = ty.optim.SGD(parts, { lr = 0.5 })
    parts.body = nn.Sequential { nn.Linear(2, 2) }
    assert.near(0.5, movement(parts.body[1], parts.body, opt, parts), 1e-6)
    parts.body[1].bias = ty.param(ty.zeros { 2 })
    assert.near(0.5, movement(parts.body[1], parts.body, opt, parts), 1e-6)
    parts.body[2] = nn.Linear(2, 2)
    assert.near(0.5, movement(parts.body[2], parts.body, opt, parts), 1e-6)
  end)

  it("trains if a function holds it", function()
    local layer = nn.Linear(2, 2)
    net[2] = function(x) return layer(x) end
    local opt = ty.optim.SGD(net, { lr = 0.5 })
    layer = nn.Linear(2, 2)
    assert.near(0.5, movement(layer, net, opt), 1e-6)
  end)

  it("may push the others along, which keep their moments", function()
    local opt = ty.optim.SGD(net, { lr = 1, momentum = 0.5 })
    train(net, opt)
    table.insert(net, 1, nn.Linear(2, 2))
    assert.near(1.5, movement(net[3], net, opt), 1e-6)
  end)

  it("has a place in the state that an optimizer loads before its first step", function()
    local opt, resumed = ty.optim.Adam(net), ty.optim.Adam(net)
    net[3] = nn.Linear(2, 2)
    train(net, opt)
    resumed:load_state_dict(opt:state_dict())
    assert.near(0.1, resumed:state_dict()["3.bias.exp_avg"][1]:item(), 1e-6)
  end)

  it("is an error if the optimizer has only the old parameters", function()
    local opt = ty.optim.SGD(net:parameters())
    net[2] = nn.Linear(2, 2)
    faults.says(faults.raises("PreconditionNotMet", train, net, opt), "'2.bias'", "replaced")
  end)
end)

describe("a layer that is frozen for a time", function()
  it("keeps its moments, also in the optimizer's state", function()
    local net, options =
      nn.Sequential { nn.Linear(2, 2), nn.Linear(2, 2) }, { lr = 1, momentum = 0.5 }
    local opt, resumed = ty.optim.SGD(net, options), ty.optim.SGD(net, options)
    train(net, opt)
    net[2]:requires_grad(false)
    assert.equal(0, movement(net[2], net, opt))
    resumed:load_state_dict(opt:state_dict())
    net[2]:requires_grad(true)
    assert.near(1.5, movement(net[2], net, opt), 1e-6)
    assert.near(1.5, movement(net[2], net, resumed), 1e-6)
  end)
end)

describe("a tensor in the place of a variable", function()
  it("is an error to save, and to train", function()
    local net = nn.Sequential { nn.Linear(2, 2), nn.BatchNorm1d(2) }
    local opt, mean = ty.optim.SGD(net), net[2].running_mean
    net[2].running_mean = ty.zeros { 2 }
    faults.says(faults.raises("InvalidArgument", net.state_dict, net), "'2.running_mean'")
    net[2].running_mean, net[1].weight = mean, net[1].weight * 0.5
    faults.says(faults.raises("InvalidArgument", train, net[1], opt, net), "'1.weight'", "assign")
  end)

  it("is an error as a number, and in a list that replaces one of parameters", function()
    local Stack = nn.module "Stack"
    function Stack:init()
      self.gain, self.groups = scalar(1.0), { { scalar(1.0) } }
    end
    local net = Stack()
    net.gain = 0.5
    faults.says(faults.raises("InvalidArgument", net.parameters, net), "'gain'")
    net.gain, net.groups = scalar(2.0), ty.map(function(w) return w * 2 end, net.groups)
    faults.says(faults.raises("InvalidArgument", net.parameters, net), "'groups.1.1'")
    net.groups = ty.map(ty.param, net.groups)
    assert.equal("gain groups.1.1", names(net:parameters()))
  end)

  it("is an error if init has computed it from a new parameter that it then drops", function()
    local Scaled, teacher = nn.module "Scaled", scalar(2.0)
    function Scaled:init(make)
      self.b = scalar(0.0)
      self.w = make(self)
    end
    local net = Scaled(function() return scalar(1.0) * 0.02 end)
    faults.says(faults.raises("InvalidArgument", net.state_dict, net), "'w'", "ty.param")
    for _, make in ipairs {
      function() return teacher * 2 end,
      function(self) return self.b * 2 end,
      function() return (scalar(1.0) * 2):detach() end,
    } do
      assert.equal("b", names(Scaled(make):state_dict()))
    end
  end)

  it("is fine in a field that init has emptied", function()
    local Scaled = nn.module "Scaled"
    function Scaled:init()
      self.fc = nn.Linear(2, 2)
      self.direction, self.fc.weight = self.fc.weight, nil
    end
    function Scaled:forward(x)
      self.fc.weight = self.direction * 2
      return self.fc(x)
    end
    local net = Scaled()
    assert.near(0.5, movement(net.fc, net, ty.optim.SGD(net, { lr = 0.5 })), 1e-6)
    assert.equal("direction fc.bias", names(net:state_dict()))
  end)
end)

describe("a layer that only a function holds", function()
  local inner, net
  local function make()
    local layer = nn.Linear(2, 2)
    return layer, nn.Sequential { function(x) return layer(x) end }
  end
  before_each(function()
    inner, net = make()
  end)

  it("is trained, saved and loaded under the name of the upvalue", function()
    assert.near(0.5, movement(inner, net, ty.optim.SGD(net, { lr = 0.5 })), 1e-6)
    assert.equal("1.layer.bias 1.layer.weight", names(net:state_dict()))
    local other, copy = make()
    copy:load_state_dict(net:state_dict())
    assert.equal(inner.weight, other.weight)
  end)

  it("is found in a list, behind ty.jit, in a class's forward, and in a program", function()
    local layers = { inner }
    local Holder = nn.module "Holder"
    Holder.forward = ty.jit(function(_, x) return layers[1](x) end)
    local prog = ty.program(function() return inner(ty.data("x", { 2 })) end)
    for _, m in ipairs { Holder(), nn.Sequential { function(x) return prog { x = x } end } } do
      assert.near(0.5, movement(inner, m, ty.optim.SGD(m, { lr = 0.5 })), 1e-6)
    end
  end)

  it("is found in a global, in a method, in a field of the class, and behind ty.grad", function()
    local global =
      load("return function(x) return layer(x) end", "=script", "t", { layer = inner })()
    local ByMethod, ByField = nn.module "ByMethod", nn.module "ByField"
    function ByMethod.encode(_, x) return inner(x) end
    function ByMethod:forward(x) return self:encode(x) end
    ByField.shared = inner
    ByField.forward = ty.jit(function(self, x) return self.shared(x) end)
    for _, m in ipairs { nn.Sequential { global }, ByMethod(), ByField() } do
      assert.near(0.5, movement(inner, m, ty.optim.SGD(m, { lr = 0.5 })), 1e-6)
    end
    local slope = nn.Sequential { ty.grad(function(x) return inner(x):sum() end) }
    assert.equal("1.1.inner.bias 1.1.inner.weight", names(slope:parameters()))
  end)

  it("is found in a global of a function that is stripped, or that has many constants", function()
    local constants = {}
    for i = 1, 300 do
      constants[i] = ("'%d'"):format(i)
    end
    local long = ("local _ = { %s } return shared_layer(...)"):format(table.concat(constants, ", "))
    local globals = package.loaded._G
    globals.shared_layer = nn.Linear(2, 2)
    finally(function() globals.shared_layer = nil end)
    for _, chunk in ipairs { long, string.dump(assert(load "return shared_layer(...)"), true) } do
      local holder = nn.Sequential { assert(load(chunk, "layer", "bt", globals)) }
      assert.matches("shared_layer.weight", names(holder:parameters()))
    end
  end)

  it("is found in a table of the script's, without the fields that are not read", function()
    local parts = { used = inner, teacher = nn.Linear(2, 2), scale = 2 }
    parts.net = nn.Sequential { function(x) return parts.used(x) * parts.scale end }
    assert.equal("1.parts.used.bias 1.parts.used.weight", names(parts.net:eval():state_dict()))
    assert.is_true(parts.teacher.training)
  end)

  it("is trained once if the script lists it too, and not at all if it is frozen", function()
    local both = { net, inner }
    assert.near(0.5, movement(inner, net, ty.optim.SGD(both, { lr = 0.5 }), both), 1e-6)
    local own = ty.optim.SGD(inner, { lr = 0.25 })
    assert.equal(0, movement(inner, net, ty.optim.SGD(net, { lr = 0.5 })))
    assert.near(0.25, movement(inner, net, own, inner), 1e-6)
    inner:requires_grad(false)
    assert.same({}, net:parameters())
  end)

  it("does not bring in the module that the function is a part of", function()
    local Outer = nn.module "Outer"
    function Outer:init()
      self.gain = scalar(1.0)
      self.body = nn.Sequential { nn.Linear(1, 1), function(x) return x * self.gain end }
    end
    assert.equal("1.bias 1.weight", names(Outer().body:parameters()))
  end)
end)

describe("ty.clip_grad_norm", function()
  local w, opt
  before_each(function()
    w = scalar(0.0)
    opt = ty.optim.SGD(w, { lr = 1 })
  end)

  it("clips the table that it is given, if it is called as a statement", function()
    local trained = { w = { w } }
    local nested = ty.optim.SGD(trained, { lr = 1 })
    local function step()
      local g = ty.grad(function() return w * 10 end)(trained)
      local kept = ty.clip_grad_norm(g, 5)
      assert.is_false(rawequal(kept.w[1], g.w[1]))
      ty.clip_grad_norm(g, 1)
      nested:step(g)
    end
    for _, f in ipairs { step, ty.jit(step), ty.program(step) } do
      f()
    end
    assert.near(-3, w:item(), 1e-5)
  end)

  it("takes gradients whose squares overflow", function()
    local clipped, norm = ty.clip_grad_norm({ ty.tensor { 3e30 }, ty.tensor { 4e30 } }, 1e10)
    assert.near(1, norm:item() / 5e30, 1e-6)
    assert.near(0.6, clipped[1]:item() / 1e10, 1e-6)
  end)

  it("makes the step an error if its result is dropped, unless the limit is infinite", function()
    local function step(max)
      local g = ty.grad(function(x) return x * 10 end)(w)
      ty.clip_grad_norm(g, max)
      opt:step(g) -- steps
    end
    for _, f in ipairs { step, ty.jit(step) } do
      faults.at(faults.raises("InvalidArgument", f, 1), "-- steps")
      f(math.huge)
    end
    assert.equal(-20, w:item())
  end)

  it("makes the step an error if its result is dropped and the gradients are scaled", function()
    local g = ty.grad(function(x) return x * 10 end)(w)
    ty.clip_grad_norm(g, 1)
    local halved = ty.map(function(x) return x / 2 end, g)
    faults.says(faults.raises("InvalidArgument", opt.step, opt, halved), "not clipped")
  end)

  it("makes the step an error if a program drops its result", function()
    local prog = ty.program(function()
      local g = ty.gradients(w * 100, w)
      return g, (ty.clip_grad_norm(g, 1))
    end)
    faults.says(faults.raises("InvalidArgument", opt.step, opt, (prog:run())), "not clipped")
    opt:step((select(2, prog:run())))
    assert.near(-1, w:item(), 1e-6)
  end)

  it("counts a tied weight once after a loop of the script's has scaled the gradients", function()
    local p = { head = w, table = w }
    local halved = {}
    for name, g in pairs(ty.grad(function() return w * 6 end)(p)) do
      halved[name] = g / 2
    end
    assert.near(3, select(2, ty.clip_grad_norm(halved, math.huge)):item(), 1e-6)
    halved.table = halved.table + 1
    assert.near(5, select(2, ty.clip_grad_norm(halved, math.huge)):item(), 1e-6)
  end)

  it("counts each of several gradients with respect to one parameter", function()
    local prog = ty.program(function() return ty.gradients(w * ty.data("k", {}), w) end)
    local function slope(k)
      return ty.grad(function(x) return x * k end)(w)
    end
    for _, g in ipairs { { slope(3), slope(4) }, { prog:run { k = 3 }, prog:run { k = 4 } } } do
      assert.equal(5, select(2, ty.clip_grad_norm(g, math.huge)):item())
    end
  end)

  it("counts a tied weight once in a sum that began with zeros", function()
    local tied = { w, w }
    local g = ty.grad(function() return w * 3 end)(tied)
    local sum = ty.map(ty.add, ty.map(ty.zeros_like, tied), g)
    assert.equal(3, select(2, ty.clip_grad_norm(sum, math.huge)):item())
  end)

  it("counts a tied weight once, however it was reached", function()
    local prog = ty.program(function() return w * 1 end)
    local tied = { w, w, (select(2, next(prog:variables()))) }
    local g = ty.map(function(x) return x * 2 end, ty.grad(function() return w * 1.5 end)(tied))
    assert.equal(3, select(2, ty.clip_grad_norm(g, math.huge)):item())
    ty.optim.SGD(tied, { lr = 1 }):step(g)
    assert.equal(-3, w:item())
  end)
end)

describe("the rate of a program", function()
  it("follows opt.lr and load_state_dict", function()
    local w = scalar(0.0)
    local opt = ty.optim.SGD(w, { lr = 1 })
    local saved = opt:state_dict()
    local step = ty.program(function() opt:step(ty.gradients(-w, w)) end)
    opt.lr = 0.25
    step:run()
    opt:load_state_dict(saved)
    step:run()
    assert.same({ 1.25, 1 }, { w:item(), opt.lr })
  end)

  it("is what the program's own function sets", function()
    local w = scalar(0.0)
    local opt = ty.optim.SGD(w)
    ty.program(function()
      for _, lr in ipairs { 1, 0.5 } do
        opt.lr = lr
        opt:step(ty.tensor(-1.0))
      end
    end):run()
    assert.equal(1.5, w:item())
  end)

  it("cannot be parted from the variable that it reads", function()
    local w = scalar(0.0)
    local opt = ty.optim.SGD(w, { lr = ty.state(ty.tensor(1.0)) })
    ty.program(function() opt:step(ty.tensor(1.0)) end)
    local err = faults.raises("PreconditionNotMet", function() opt.lr = 0.5 end)
    faults.says(err, "opt.lr:assign")
  end)
end)

describe("a module that was loaded with base = 0", function()
  local function make() return nn.Sequential { nn.Linear(1, 1), nn.Linear(1, 1) } end
  local net
  before_each(function()
    net = make()
    net:load_state_dict(make():state_dict { base = 0 }, { base = 0 })
  end)

  it("saves from 0, and any module loads that again", function()
    local folder <close> = files.folder()
    local path = folder:write("net.safetensors", "")
    ty.save(path, net)
    assert.equal("0.bias 0.weight 1.bias 1.weight", names(ty.load(path)))
    local fresh = make()
    fresh:load_state_dict(ty.load(path))
    assert.equal(net[2].weight, fresh[2].weight)
    assert.equal("0.bias 0.weight 1.bias 1.weight", names(fresh:state_dict()))
  end)

  it("gives a state that any module loads after ty.map, a copy or an .npz file", function()
    local folder <close> = files.folder()
    local path, copy = folder:write("net.npz", ""), {}
    ty.save(path, net)
    for name, tensor in pairs(net:state_dict()) do
      copy[name] = tensor
    end
    local mapped = ty.map(function(x) return x * 1 end, net:state_dict())
    for _, state in ipairs { copy, mapped, ty.load(path) } do
      local fresh = make()
      fresh:load_state_dict(state)
      assert.equal(net[2].weight, fresh[2].weight)
    end
  end)

  it("saves from 0 beside a module that counts from 1, and both load again", function()
    local folder <close> = files.folder()
    for _, file in ipairs { "both.safetensors", "both.npz" } do
      local path, other, both = folder:write(file, ""), make(), nn.module "Both"()
      ty.save(path, { enc = net, dec = other })
      assert.matches("dec.2.weight enc.0.bias", names(ty.load(path)))
      both.enc, both.dec = make(), make()
      both:load_state_dict(ty.load(path))
      assert.equal(net[1].weight, both.enc[1].weight)
      assert.equal(other[1].weight, both.dec[1].weight)
    end
  end)

  it("keeps its base through a checkpoint", function()
    local folder <close> = files.folder()
    local path, fresh = folder:write("run.safetensors", ""), make()
    ty.save_checkpoint(path, { net = net })
    ty.load_checkpoint(path, { net = fresh })
    assert.equal(net[1].weight, fresh:state_dict()["0.weight"])
  end)

  it("loads what the release saved from it, which counts from 1", function()
    net:load_state_dict(ty.load "spec/data/released/from_0.safetensors")
    assert.same({ 1, 2 }, { net[1].weight:item(), net[2].weight:item() })
  end)

  it("asks for the base of names that fit either way", function()
    local part = { ["1.bias"] = ty.ones { 1 } }
    faults.says(
      faults.raises("InvalidArgument", net.load_state_dict, net, part, { strict = false }),
      "base"
    )
  end)

  it("gives its parameters from 1, or from the base that is asked for", function()
    assert.equal("1.bias 1.weight 2.bias 2.weight", names(net:parameters()))
    assert.is_true(rawequal(net[1].bias, net:parameters({ base = 0 })["0.bias"]))
  end)
end)

describe("a checkpoint of the release", function()
  it("loads its half moments and statistics, and lacks nothing", function()
    local half = { dtype = "bf16" }
    local inner = nn.Linear(2, 2, half)
    local model = nn.Sequential {
      nn.Linear(2, 2, half),
      nn.BatchNorm1d(2, half),
      function(x) return inner(x) end,
    }
    local opt = ty.optim.Adam(model, { betas = { 0.5, 0.75 } })
    local run = { model = model, opt = opt, batches = ty.batches(ty.range(1, 6), { size = 2 }) }
    ty.load_checkpoint("spec/data/released/checkpoint.safetensors", run)
    assert.same({ 7, "a b", 0.25 }, { run.epoch, run.name, opt.lr })
    assert.same(
      { { 3, 4 }, { 3, 4 } },
      { model[2].running_mean:totable(), run.batches():totable() }
    )
    assert.same({ 0.5, 0.5 }, opt:state_dict()["1.bias.exp_avg"]:totable())
    opt:step(ty.map(ty.ones_like, model))
    assert.same({ 0.5, 0.5 }, model[1].bias:totable()) -- from 1, two steps of the rate
  end)
end)
