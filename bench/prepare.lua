-- Makes a workload into a function of no arguments that does one call of it.
local ty = require "tycho"

---The function is cold: its first call builds and compiles.
---@param workload table as bench/workloads.lua gives it
---@param jit? boolean through `ty.jit`, not `ty.program`
---@return function
return function(workload, jit)
  local params, inputs = workload.params, workload.inputs
  local opt = workload.train and ty.optim.Adam(params, { lr = 1e-3 })
  local function step(...)
    local result = workload.model(params, ...)
    if opt then opt:step(ty.gradients(result, params)) end
    return result
  end
  if jit then
    local compiled = ty.jit(step)
    return function() return compiled(table.unpack(inputs)) end
  end

  local feed, prog = {}, nil
  local function build()
    local data = {}
    for i, x in ipairs(inputs) do
      data[i], feed["x" .. i] = ty.data("x" .. i, x.shape, x.dtype), x
    end
    return step(table.unpack(data))
  end
  return function()
    prog = prog or ty.program(build)
    return prog:run(feed)
  end
end
