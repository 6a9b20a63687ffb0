local process = require "spec.support.process"

describe(
  "ty.jit, over thousands of steps with changing shapes and rates and with errors",
  function()
    it("goes on learning, in flat memory #rss", function()
      local loss = process.lua [[
      ty.config { threads = 1, native = false }
      local soak = require "spec.support.soak"
      local report = soak.run(3000, 6)
      soak.expect_flat(report.usages)
      io.write(report.loss)
    ]]
      assert.is_true(tonumber(loss) < math.log(4) / 2, loss)
    end)
  end
)
