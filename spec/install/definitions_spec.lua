-- That an editor understands them is checked by `make install-check`.
local files = require "spec.support.files"
local process = require "spec.support.process"
local ty = require "tycho"

describe("the definitions for editors", function()
  it("are what `make generated` writes, and so is the help", function()
    local folder <close> = files.folder()
    local copy = files.quote(folder.path)
    process.run(("mkdir %s/tycho && cp types/tycho/values.lua %s/tycho"):format(copy, copy))
    process.run(("%s scripts/definitions.lua %s %s/help"):format(files.tycho, copy, copy))
    assert.equal("", (files.run("diff -r --exclude=help types " .. copy)))
    assert.equal("", (files.run(("diff lua/tycho/repl/topics/functions.lua %s/help"):format(copy))))
  end)

  it("have each function of the library and each method of a tensor, and no others", function()
    local text = files.read "types/tycho.lua"
    local defined = assert(load(text, "=definitions", "t", {}))()
    local function compare(prefix, real, described)
      for name, value in pairs(described) do
        assert.truthy(real[name], prefix .. name)
        if type(value) == "table" then compare(prefix .. name .. ".", real[name], value) end
      end
      for name, value in pairs(real) do
        assert.truthy(described[name] or type(value) ~= "function", prefix .. name)
      end
    end
    compare("ty.", ty, defined)

    local methods = {}
    for name in text:gmatch "\nfunction Tensor:([%w_]+)" do
      methods[name] = true
    end
    compare("x:", require("tycho.core").methods, methods)
  end)
end)
