-- Trains in ty.jit with changing shapes and learning rates, and with errors mixed in.
local ty = require "tycho"

local nn = ty.nn
local soak = {}

local CLASSES, WIDTH = 4, 16
local USUAL_ROWS = { 8, 16, 32, 31 }

-- What each fault must raise. Those at run time come from the data.
local FAULTS = {
  { name = "of shapes", kind = "InvalidArgument", says = "inner sizes differ" },
  { name = "of a label", kind = "OutOfRange", says = "cross_entropy" },
  { name = "of a check", kind = "PreconditionNotMet", says = "planted" },
  { name = "of a NaN", kind = "NotANumber", says = "log" },
  { name = "of Lua", says = "planted" },
}

---@class spec.Usage
---@field step integer
---@field resident integer bytes of the process
---@field lua integer bytes of Lua's heap, after a collection
---@field live integer bytes of tensors
---@field pooled integer

---The resident size is taken before collecting, as a script would have it.
---@return spec.Usage
local function usage(step)
  local status <close> = assert(io.open "/proc/self/status")
  local resident = tonumber(status:read("a"):match "VmRSS:%s*(%d+) kB") * 1024
  collectgarbage()
  collectgarbage()
  local memory, lua = ty.memory(), math.floor(collectgarbage "count" * 1024)
  return { step = step, resident = resident, lua = lua, live = memory.live, pooled = memory.pooled }
end

local function make_step(model, opt, steps)
  return ty.jit(function(x, labels, fault, reads)
    local h = model(x)
    if reads then h:max():item() end
    if fault == "of shapes" then h:matmul(ty.ones { CLASSES + 1, 2 }) end
    if fault == "of a check" then ty.check(h:isnan(), "planted") end
    if fault == "of a NaN" then h = (-1 - h:abs()):log() end
    local loss = nn.cross_entropy(h, labels)
    if fault == "of Lua" then error "planted" end
    opt:step(ty.gradients(loss, model))
    steps:assign(steps + 1)
    return loss
  end)
end

---One step in 16 has a batch of any size up to 500, one in 8 a read, and one in 20 an error.
---@param count integer
---@param samples integer how many times to measure, at even distances
---@return { usages: spec.Usage[], errors: table<string, integer>, loss: number, compiles: integer }
function soak.run(count, samples)
  math.randomseed(1)
  ty.seed(1)
  local model =
    nn.Sequential { nn.Linear(WIDTH, 16), ty.relu, nn.Dropout(0.1), nn.Linear(16, CLASSES) }
  local opt, steps = ty.optim.Adam(model), ty.state(ty.tensor(0))
  local step = make_step(model, opt, steps)
  local report, good = { usages = {}, errors = {}, loss = 0 }, 0
  for i = 1, count do
    local rows = math.random(16) == 1 and math.random(500) or USUAL_ROWS[math.random(#USUAL_ROWS)]
    local fault = math.random(20) == 1 and FAULTS[math.random(#FAULTS)] or {}
    local x = ty.randn { rows, WIDTH }
    local labels = x[{ {}, { 1, CLASSES } }]:argmax(2)
    if fault.name == "of a label" then labels = labels + CLASSES end
    opt.lr = 0.01 * math.random()
    local _ <close> = fault.name == "of a NaN" and ty.config { check_nan = true } or nil
    local ok, result = pcall(step, x, labels, fault.name, math.random(8) == 1)
    if fault.name then
      local is_right = not ok and result.kind == fault.kind and result:match(fault.says)
      assert(is_right and result:match "soak.lua:%d+:", ("step %d: %s"):format(i, result))
      report.errors[fault.name] = (report.errors[fault.name] or 0) + 1
    else
      assert(ok, result)
      good, report.loss = good + 1, 0.99 * report.loss + 0.01 * result:item()
    end
    if i % (count // samples) == 0 then table.insert(report.usages, usage(i)) end
  end
  assert(steps:item() == good, "a step that failed has changed a variable")
  report.compiles = ty.stats(step).compiles
  return report
end

-- Which sizes the caches hold at a moment is by chance.
local SLACK = { resident = 4 << 20, lua = 16 << 10, live = 1 << 20 }

---Raises an error if the second half of the measurements has more than the first.
---@param usages spec.Usage[]
function soak.expect_flat(usages)
  for field, slack in pairs(SLACK) do
    local most = { 0, 0 }
    for i, at in ipairs(usages) do
      local half = i <= #usages // 2 and 1 or 2
      most[half] = math.max(most[half], at[field])
    end
    assert(
      most[2] <= most[1] + slack,
      ("%s grew from %d to %d bytes"):format(field, most[1], most[2])
    )
  end
end

return soak
