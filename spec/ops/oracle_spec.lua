-- Values, gradients and second gradients against those that PyTorch computed.
local oracle = require "spec.support.oracle"
local ways = require "spec.support.ways"

local WAYS = { oracle.warm, table.unpack(ways.all) }

describe("Tycho agrees with PyTorch:", function()
  for _, case in ipairs(oracle.cases) do
    it(case.name, function()
      ways.on_each_isa(function(isa)
        for _, way in ipairs(WAYS) do
          oracle.check(case, "f64", way, isa)
          oracle.check(case, "f32", way, isa)
        end
      end)
    end)
  end
end)
