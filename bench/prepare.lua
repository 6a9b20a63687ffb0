-- Makes a workload into a function of no arguments that does one call of it.
local ty = require "tycho"

---The function is cold: its first call builds and compiles.
---@param workload table as bench/workloads.lua gives it
---@param jit? boolean through `ty.jit`, not `ty.program`
---@param place? string to lower the program to; the inputs are put there once
---@return function
return function(workload, jit, place)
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
  for i, x in ipairs(inputs) do
    feed["x" .. i] = place and x:to(place) or x
  end
  local function build()
    local data = {}
    for i, x in ipairs(inputs) do
      data[i] = ty.data("x" .. i, x.shape, x.dtype)
    end
    return step(table.unpack(data))
  end
  return function()
    prog = prog or (place and ty.program(build):lower { place = place } or ty.program(build))
    return prog:run(feed)
  end
end
