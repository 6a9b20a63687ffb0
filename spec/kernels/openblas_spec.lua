local files = require "spec.support.files"

local MOCK = files.tycho:gsub("tycho'$", "mock_openblas'") -- a folder, with the library

describe("an OpenBLAS that was built without threads #slow", function()
  it("is called by one thread at a time", function()
    local folder <close> = files.folder()
    folder:write(
      "run.lua",
      [[local ty = require "tycho"
        local function upper(...) return ty.ones({ ... }, "f64"):triu() end
        print(ty.linalg.det(upper(24, 16, 16)):sum():item())
        print(ty.linalg.inv(upper(200, 200)):sum():item())]]
    )
    local command = ("LD_LIBRARY_PATH=%s TYCHO_THREADS=4 %s run.lua"):format(MOCK, files.tycho)
    assert.same({ "24.0\n1.0\n", 0 }, { folder:run(command) })
  end)
end)
