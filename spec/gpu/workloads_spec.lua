-- The benchmark's twelve models on a device, at small sizes unless GPU_FULL_SIZES is set.
local device = require "spec.support.device"
local prepare = require "bench.prepare"
local tree = require "tycho.tree"
local ty = require "tycho"
local values = require "spec.support.values"
local workloads = require "bench.workloads"

local SIZES = os.getenv "GPU_FULL_SIZES" and {} or { batch = 2, width = 12, time = 5, side = 8, atoms = 4 }

local function second_result(name, place)
  ty.seed(1)
  local workload = workloads[name](SIZES)
  if name == "tiny_chain" then -- with weights of both signs, its 500 steps are chaotic
    workload.params[1]:assign(workload.params[1]:abs() / 2)
  end
  local call = prepare(workload, false, place)
  call()
  return call()
end

describe("on a device #gpu #slow, with no fallback, the CPU's result comes from", function()
  for _, name in ipairs(tree.keys(workloads)) do
    it(name, function()
      local got
      assert.equal(0, device.count(function() got = second_result(name, device.place) end).fallbacks)
      assert.equal(device.place, got.place)
      values.expect(second_result(name), got, 2e-3)
    end)
  end
end)
