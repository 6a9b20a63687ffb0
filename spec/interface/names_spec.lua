-- A name that is released must stay, so each is added to spec/data/names.txt on purpose:
--   build/tycho spec/interface/surface.lua >spec/data/names.txt
local files = require "spec.support.files"
local surface = require "spec.interface.surface"
local ty = require "tycho"

describe("the public names", function()
  it("are those of the list, and no others", function()
    local missing, unlisted = {}, {}
    for line in io.lines "spec/data/names.txt" do
      missing[line] = true
    end
    for _, line in ipairs(surface()) do
      unlisted[line], missing[line] = not missing[line] or nil, nil
    end
    assert.same({ missing = {}, unlisted = {} }, { missing = missing, unlisted = unlisted })
  end)

  it("of each submodule are what `require` gives too", function()
    for name in ("nn optim linalg sparse dist batches progress plot hub tokenizer"):gmatch "%S+" do
      assert.is_true(rawequal(ty[name], require("tycho." .. name)), name)
    end
  end)

  it("include no global", function()
    local code = "setmetatable(_G, { __newindex = function(_, name) print(name) end }) "
      .. 'for m in ("sparse linalg nn optim batches progress plot hub"):gmatch "%S+" do '
      .. 'require("tycho." .. m) end'
    assert.same({ "", 0 }, { files.run(files.tycho .. " -e " .. files.quote(code)) })
  end)
end)
