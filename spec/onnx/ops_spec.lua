local ty = require "tycho"
local values = require "spec.support.values"
local wire = require "spec.onnx.wire"

local function tensor(stored) return ty.tensor(stored[3], "f64"):to(stored[1]):reshape(stored[2]) end

describe("an imported model agrees with ONNX Runtime on", function()
  for _, case in ipairs(require "spec.data.onnx") do
    it(case.name, function()
      local prog, feed = wire.load(case.model), {}
      for name, stored in pairs(case.feed) do
        feed[name] = tensor(stored)
      end
      assert.is_true(prog:verify())
      local results = prog:run(feed)
      for name, stored in pairs(case.results) do
        values.expect(tensor(stored), results[name], 2e-5, name)
      end
    end)
  end
end)
