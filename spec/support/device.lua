-- The device that the specs tagged #gpu use, and the ways to run a function there.
-- TYCHO_SPEC_PLACE names another than OpenCL's.
local ty = require "tycho"
local ways = require "spec.support.ways"

local device = { place = os.getenv "TYCHO_SPEC_PLACE" or "opencl" }

---@return any ... each tensor on the device
function device.put(...)
  local list = { ... }
  for i, x in ipairs(list) do
    list[i] = x:to(device.place)
  end
  return table.unpack(list)
end

---@param way { name: string, run: function } one that takes tensors wherever they are
function device.given_tensors(way)
  local function run(fn, ...) return way.run(fn, device.put(...)) end
  return setmetatable(
    { name = way.name .. " on a device", run = run, place = device.place },
    { __index = way }
  )
end

local function lowered(name, hide_sizes)
  local function run(fn, ...)
    return ways.compile(fn, { ... }, hide_sizes, { place = device.place })(...)
  end
  return { name = name, run = run }
end

device.eager = device.given_tensors(ways.all[1])
device.jit = device.given_tensors(ways.all[2])
device.program = lowered "lowered to a device"
device.dynamic = lowered("lowered to a device with run-time sizes", true)
device.ways = { device.eager, device.jit, device.program, device.dynamic }

---What `fn` adds to each of the device's counts.
---@param fn function
---@return table<string, integer>
function device.count(fn, ...)
  local before = ty.memory(device.place)
  fn(...)
  local added = ty.memory(device.place)
  for name, count in pairs(before) do
    added[name] = added[name] - count
  end
  return added
end

return device
