local faults = require "spec.support.faults"
local files = require "spec.support.files"
local ty = require "tycho"

local function rest(batches)
  local seen = {}
  for batch in batches do
    seen[#seen + 1] = batch:totable()
  end
  return seen
end

describe("a run that is killed in mid-epoch and resumed", function()
  -- It has three epochs of three batches, and is killed a step after each checkpoint in `arg`.
  local SCRIPT = [[
local ty = require "tycho"
ty.seed(1)
local model = ty.nn.Sequential { ty.nn.Linear(4, 8), ty.nn.Dropout(0.3), ty.nn.Linear(8, 1) }
local data = { x = ty.randn { 10, 4 }, y = ty.randn { 10, 1 } }
local batches = ty.batches(data, { size = 4, shuffle = true })
local run = { model = model, opt = ty.optim.Adam(model), batches = batches, epoch = 1, step = 0 }
local step = ty.program(function()
  local loss = ty.nn.mse_loss(model(ty.data("x", { "n", 4 })), ty.data("y", { "n", 1 }))
  run.opt:step(ty.gradients(loss, model))
end)
if io.open "run" then ty.load_checkpoint("run", run) end
while run.epoch <= 3 do
  for batch in batches do
    step:run(batch)
    if run.step == tonumber(arg[1] or -1) then os.execute "kill -KILL $PPID" end
    run.step = run.step + 1
    ty.save_checkpoint("run", run)
  end
  run.epoch = run.epoch + 1
end
ty.save("end.safetensors", model)
io.write(run.step)
]]

  local function train(...)
    local folder <close> = files.folder()
    folder:write("train.lua", SCRIPT)
    for _, step in ipairs { ... } do
      assert.equal(137, select(2, folder:run(("%s train.lua %d"):format(files.tycho, step))))
    end
    assert.same({ "9", 0 }, { folder:run(files.tycho .. " train.lua") })
    return files.read(folder.path .. "/end.safetensors")
  end

  it(
    "ends with the same bits as one that was not",
    function() assert.is_true(train() == train(1, 3, 5, 8)) end
  )
end)

describe("the state of ty.batches", function()
  local six = ty.range(1, 6)
  local function shuffled() return ty.batches(six, { size = 2, shuffle = true }) end
  local function state(changes)
    local given = { rows = 6, size = 2, done = 1, order = { 6, 5, 4, 3, 2, 1 } }
    for name, value in pairs(changes or {}) do
      given[name] = value or nil
    end
    for name, value in pairs(given) do
      given[name] = ty.tensor(value)
    end
    return given
  end

  it("has the batches done, and the order of the rows", function()
    local batches = shuffled()
    assert.is_nil(batches:state_dict().order)
    local first, taken = batches(), batches:state_dict()
    assert.same({ 1, first:totable() }, { taken.done:item(), taken.order[{ { 1, 2 } }]:totable() })
  end)

  it("makes the next loop go on, and the one after begin anew", function()
    local batches = shuffled()
    batches:load_state_dict(state())
    assert.same({ { 4, 3 }, { 2, 1 } }, rest(batches))
    assert.equal(3, #rest(batches))
    local ordered = ty.batches(six, { size = 2 })
    ordered:load_state_dict(state { order = false, done = 2 })
    assert.same({ { 5, 6 } }, rest(ordered))
  end)

  it("moves a program that reads them", function()
    local batches = shuffled()
    local prog = ty.program(function() return ty.read(batches) end)
    prog:run()
    batches:load_state_dict(state())
    assert.same({ 4, 3 }, prog:run():totable())
    assert.equal(3, #rest(batches))
  end)

  it("is refused if it is of other batches, and then nothing changes", function()
    local batches = shuffled()
    for text, changes in pairs {
      ["7 rows in batches of 2, not of 6 in 2"] = { rows = 7 },
      ["batches of 3"] = { size = 3 },
      ["after batch 4, of only 3"] = { done = 4 },
      ["'done' must be"] = { done = -1 },
      ["'rows' must be i64[]"] = { rows = false },
      ["shuffle = false"] = { order = false },
      ["'order' must be i64[6]"] = { order = { 1, 2 } },
      ["each of the rows 1 to 6 once"] = { order = { 1, 2, 3, 4, 5, 60 } },
      ["no place for 'epoch'"] = { epoch = 1 },
    } do
      local err = faults.raises("InvalidArgument", batches.load_state_dict, batches, state(changes))
      faults.says(err, text)
    end
    assert.equal(0, batches:state_dict().done:item())
    faults.says(faults.raises("InvalidArgument", batches.state_dict), "batches:state_dict()")
  end)
end)
