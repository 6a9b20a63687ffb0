-- The cases that PyTorch computed, on a device in f32, by the ways that oracle_f64_spec.lua leaves.
local device = require "spec.support.device"
local oracle = require "spec.support.oracle"

local WAYS = os.getenv "GPU_ALL_WAYS" and device.ways or { device.eager, device.jit }

describe("a device agrees with PyTorch in f32 #gpu #slow:", function()
  for _, case in ipairs(oracle.cases) do
    it(case.name, function()
      for _, way in ipairs(WAYS) do
        oracle.check(case, "f32", way)
      end
    end)
  end
end)
