local faults = require "spec.support.faults"
local files = require "spec.support.files"
local wire = require "spec.onnx.wire"

describe("scripts/conformance.lua", function()
  it(
    "counts what passes, is refused and is wrong, and fails for the last or for too few",
    function()
      local folder <close> = files.folder()
      for name, op in pairs { good = "Neg", bad = "Abs", odd = "Unheard" } do
        folder:run(("mkdir -p %s/test_data_set_0"):format(name))
        folder:write(
          name .. "/model.onnx",
          wire.model { wire.node(("y = %s(x)"):format(op)), inputs = { wire.input("x", {}) } }
        )
        folder:write(name .. "/test_data_set_0/input_0.pb", wire.floats("x", {}, 2))
        folder:write(name .. "/test_data_set_0/output_0.pb", wire.floats("y", {}, -2))
      end
      local function run(pattern)
        return files.run(
          ("%s scripts/conformance.lua %s %s"):format(files.tycho, folder.path, pattern)
        )
      end
      local output, status = run "d"
      faults.says(output, "1 passed, 1 refused, 1 wrong", "bad: 'y' has 2.0 as element 1, not -2.0")
      assert.equal(1, status)
      assert.equal(0, select(2, run "o"))
      folder:run "rm -r bad"
      assert.equal(1, select(2, run ""))
    end
  )
end)
