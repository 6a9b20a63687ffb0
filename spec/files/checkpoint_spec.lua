local core = require "tycho.core"
local expect = require "spec.training.expect"
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local ty = require "tycho"
local values = require "spec.support.values"

local nn = ty.nn

local TRAINING = [[
local ty = require "tycho"
local nn = ty.nn
local data = { x = ty.randn { 24, 64 }, y = ty.randint(1, 3, { 24 }) }
local model =
  nn.Sequential { nn.Linear(64, 128), nn.BatchNorm1d(128), nn.Dropout(0.3), nn.Linear(128, 3) }
local opt = ty.optim.AdamW(model, { lr = 0.01 })
local run = { model = model, optimizer = opt, epoch = 0, losses = {} }
if io.open "run.safetensors" then ty.load_checkpoint("run.safetensors", run) end
print("from", run.epoch)
io.stdout:flush()
local step = ty.program(function()
  local loss = nn.cross_entropy(model(ty.data("x", { 8, 64 })), ty.data("y", { 8 }, "i64"))
  opt:step(ty.gradients(loss, model))
  return loss
end)
while run.epoch < 4 do
  for batch in ty.batches(data, { size = 8, shuffle = true }) do
    table.insert(run.losses, step:run(batch):item())
    if #run.losses == tonumber(arg[1]) then os.execute "kill -9 $PPID" end
  end
  run.epoch = run.epoch + 1
  ty.save_checkpoint("run.safetensors", run)
end
]]

describe("a checkpoint", function()
  local folder, path
  before_each(function()
    folder = files.folder()
    path = folder.path .. "/run.safetensors"
  end)
  after_each(function() folder:__close() end)

  it("makes a run that is killed and resumed end with the same bits", function()
    folder:write("train.lua", TRAINING)
    local function train(last_step) return folder:run(files.tycho .. " train.lua " .. last_step) end
    assert.same({ "from\t0\n", 0 }, { train(0) })
    local unbroken = files.read(path)
    os.remove(path)
    assert.equal(128 + 9, select(2, train(8)))
    assert.is_false(unbroken == files.read(path))
    assert.same({ "from\t2\n", 0 }, { train(0) })
    assert.is_true(unbroken == files.read(path))
  end)

  it("keeps plain values exactly, with the types of their keys", function()
    local plain = {
      step = math.mininteger,
      rate = 0.1,
      whole = 3.0,
      best = -math.huge,
      done = false,
      ["a b%"] = "x %20\0\255\n}",
      [""] = "",
      nested = { 1, { {} }, ["1"] = "one", [0.5] = true },
    }
    ty.save_checkpoint(path, { plain = plain, nan = 0 / 0, x = ty.tensor { 1, 2 } })
    local run = { plain = { stale = 1 }, other = 7 }
    assert.equal(run, ty.load_checkpoint(path, run))
    assert.same(plain, run.plain)
    assert.same({ "float", "integer" }, { math.type(run.plain.whole), math.type(run.plain.step) })
    assert.is_true(run.nan ~= run.nan)
    assert.same({ { 1, 2 }, 7 }, { run.x:totable(), run.other })
  end)

  it("loads variables, nested modules and objects of the user's in place", function()
    local Counter = {}
    Counter.__index = Counter
    function Counter:state_dict() return { n = self.n } end
    function Counter:load_state_dict(state) self.n = state.n end
    local function make(n)
      local nets = { nn.Linear(2, 2), label = n }
      return { nets = nets, v = ty.state(ty.tensor(n)), counter = setmetatable({ n = n }, Counter) }
    end
    local saved, run = make(1), make(2)
    local net, v, counter = run.nets[1], run.v, run.counter
    ty.save_checkpoint(path, saved)
    ty.load_checkpoint(path, run)
    values.expect(saved.nets[1].weight, net.weight)
    assert.same({ 1, 1, 1 }, { v:item(), counter.n, run.nets.label })
    expect.keys("__random__ nets.1.bias nets.1.weight v", ty.load(path))
  end)

  it("changes nothing if a part does not fit", function()
    ty.save_checkpoint(path, { a = nn.Linear(2, 2), b = 5, c = nn.Linear(2, 3) })
    local run = { a = nn.Linear(2, 2), b = 1, c = nn.Linear(2, 4) }
    local weight, random = run.a.weight:detach(), ty.get_rng_state()
    local text = path .. ": 'c' does not fit: 'bias' must be"
    expect.refusal("InvalidArgument", text, function() ty.load_checkpoint(path, run) end)
    values.expect(weight, run.a.weight)
    values.expect(random, ty.get_rng_state())
    assert.equal(1, run.b)
  end)

  it("wants each object that was saved, and no other, unless told", function()
    local saved, model = nn.Linear(2, 2), nn.Linear(2, 2)
    local opt = ty.optim.Adam(saved)
    ty.save_checkpoint(path, { model = saved, optimizer = opt, step = 3 })
    for text, run in pairs {
      ["it holds 'optimizer', and nothing was given"] = { model = model },
      ["did you mean 'model'"] = { modle = model, optimizer = opt },
      ["'step' is not the same kind"] = { model = model, optimizer = opt, step = model },
      ["the run must be a table such as"] = model,
    } do
      expect.refusal("InvalidArgument", text, function() ty.load_checkpoint(path, run) end)
    end
    local run = ty.load_checkpoint(path, { model = model }, { strict = false })
    expect.keys("model step", run)
    values.expect(saved.weight, model.weight)
  end)

  it("names what cannot be saved", function()
    local cycle, x = {}, ty.zeros { 2 }
    cycle.self = cycle
    for text, run in pairs {
      ["'a.f' is a function"] = { a = { f = print } },
      ["cyclic at 'self'"] = cycle,
      ["two tensors have the name 'a.b'"] = { a = { b = x }, ["a.b"] = x },
      ["each key must be"] = { [true] = 1 },
    } do
      expect.refusal("InvalidArgument", text, function() ty.save_checkpoint(path, run) end)
    end
    faults.raises("PreconditionNotMet", ty.program, function() ty.save_checkpoint(path, {}) end)
  end)

  it("is read in version 1 of its format, and refused in another or when damaged", function()
    local function load(version, outline)
      local metadata = { format = "tycho-checkpoint", version = version, outline = outline }
      core.write_file(path, "safetensors", { __random__ = ty.tensor { 5, 0 } }, metadata)
      return ty.load_checkpoint(path, {})
    end
    assert.same({ 1.5, ["a b"] = { true } }, load("1", "{ i1 f3ff8000000000000 sa%20b { i1 b1 } }"))
    assert.same({ 5, 0 }, ty.get_rng_state():totable())
    faults.says(faults.raises("Unimplemented", load, "2", "{ }"), "version 2")
    faults.says(
      faults.raises("InvalidArgument", load, "1", "{ sx tensor }"),
      "lacks the tensor 'x'"
    )
    faults.says(faults.raises("InvalidArgument", load, "1", ("{ i1 "):rep(9999)), "nested over 64")
    for _, outline in ipairs { "", "{", "{ sx", "{ ix i1 }", "i1", "{ } }" } do
      faults.says(faults.raises("InvalidArgument", load, "1", outline), "outline is damaged")
    end
    ty.save(path, nn.Linear(2, 2))
    faults.says(faults.raises("InvalidArgument", ty.load_checkpoint, path, {}), "not a checkpoint")
  end)
end)
