-- The cases that PyTorch computed, on a device in f64. Compiling is most of the time, so each dtype
-- takes its share of the ways to run, unless GPU_ALL_WAYS is set.
local device = require "spec.support.device"
local oracle = require "spec.support.oracle"

describe("a device agrees with PyTorch in f64 #gpu #slow:", function()
  for _, case in ipairs(oracle.cases) do
    it(case.name, function()
      for _, way in ipairs(os.getenv "GPU_ALL_WAYS" and device.ways or { device.dynamic }) do
        oracle.check(case, "f64", way)
      end
    end)
  end
end)
