local files = require "spec.support.files"

local MOCK = files.tycho:gsub("tycho'$", "mock_openblas'") -- a folder, with the library

describe("an OpenBLAS that was built without threads #slow", function()
  it("is called by one thread at a time", function()
    local folder <close> = files.folder()
    folder:write(
      "run.lua",
      [[local ty = require "tycho"
        local function ones(...) return ty.ones({ ... }, "f64") end
        print(ones(8, 100, 100):matmul(ones(100, 100)):mean():item())
        print(ones(4096, 500):matmul(ones(500, 1)):mean():item())
        print(ones(8, 16, 20, 20):conv2d(ones(32, 16, 2, 2)):mean():item())]]
    )
    local command = ("LD_LIBRARY_PATH=%s TYCHO_THREADS=4 %s run.lua"):format(MOCK, files.tycho)
    assert.same({ "100.0\n500.0\n64.0\n", 0 }, { folder:run(command) })
  end)
end)
