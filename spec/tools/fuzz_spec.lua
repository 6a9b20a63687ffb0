-- The Lua side of `make fuzz`, with a stand-in for libFuzzer.
local files = require "spec.support.files"
local ty = require "tycho"

local CHANGES = 3 -- of each seed that is tried
local MOST_SEEDS = 40

local runs
package.loaded["fuzz.driver"] = {
  traced = pcall,
  -- Here nothing caps a run's time or memory, so programs are only compiled.
  briefly = function(_, program)
    runs = runs + 1
    return pcall(function() program:compiled() end)
  end,
  mutate = function(bytes)
    local at = math.random(#bytes + 1)
    return bytes:sub(1, at - 1) .. string.char(math.random(0, 255)) .. bytes:sub(at + 1)
  end,
}
local changes, seeds = require "fuzz.changes", require "fuzz.seeds"
local targets = require "fuzz.targets"

describe("the fuzzer's target", function()
  for _, name in ipairs { "ir", "tycho", "safetensors", "numpy", "idx", "csv", "tokenizer", "onnx" } do
    it(name .. " takes its seeds, and changed ones, without a finding", function()
      local folder <close> = files.folder()
      local all, tried = seeds[name](folder.path .. "/seed"), 0
      local function try(bytes) targets[name](folder:write("input", bytes), bytes) end
      math.randomseed(1)
      runs = 0
      for i = 1, #all, #all // MOST_SEEDS + 1 do
        try(all[i])
        tried = tried + 1
        for _ = 1, CHANGES do
          try(changes[name](all[i], 1 << 14))
        end
      end
      assert.is_true(tried >= 2)
      assert.equal(name == "ir" or name == "tycho" or name == "onnx", runs >= tried)
    end)
  end

  it("passes over a refusal, but not an internal error or one of Lua's own", function()
    local read_csv = ty.read_csv
    finally(function() ty.read_csv = read_csv end)
    local function survives(err)
      ty.read_csv = function() error(err, 0) end
      return (pcall(targets.csv, "", ""))
    end
    assert.is_true(survives { kind = "InvalidArgument" })
    assert.is_false(survives { kind = "Internal" })
    assert.is_false(survives "attempt to index a nil value")
  end)
end)
