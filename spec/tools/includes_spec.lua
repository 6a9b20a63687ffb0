local files = require "spec.support.files"

local SCRIPT = files.run("realpath scripts/check_includes.lua"):match "[^\n]*"

---Checks a file that has one include, in a tree of its own.
local function check(path, include)
  local folder <close> = files.folder()
  folder:run("mkdir -p spec " .. path:match ".*/")
  folder:write("spec/mock.h", "")
  folder:write(path:match ".*/" .. "beside.h", "")
  folder:write(path, ("// The first line.\n#include %s\n"):format(include))
  return folder:run(("lua5.4 %s %s"):format(files.quote(SCRIPT), path))
end

describe("the check of includes", function()
  for _, case in ipairs {
    { "src/ops/a.c", '"src/base/vec.h"' },
    { "src/base/a.c", '"include/tycho_lua.h"' },
    { "src/lua/a.c", "<lauxlib.h>" },
    { "include/a.h", '"beside.h"' },
    { "plugins/p/a.c", "<tycho_plugin.h>" },
    { "plugins/p/a.c", '"plugins/p/beside.h"' },
    { "samples/s/a.c", '"beside.h"' },
    { "samples/s/a.c", "<lua.h>" },
  } do
    it(
      ("lets %s include %s"):format(table.unpack(case)),
      function() assert.same({ "", 0 }, { check(table.unpack(case)) }) end
    )
  end

  for _, case in ipairs {
    { "kernels/cpu/a.c", '"src/ir/ir.h"', "kernels may not include from src/ir, which is below" },
    { "src/ops/a.c", '"beside.h"', "write the path from the root" },
    { "src/ops/a.c", "<lua.h>", "may include Lua's headers" },
    { "src/cli/a.c", '"plugins/p/b.h"', "src/cli may not include from plugins/p" },
    { "src/cli/a.c", '"spec/mock.h"', "src/cli may not include from spec" },
    { "include/a.h", '"src/base/vec.h"', "include may not include from src/base" },
    { "include/a.h", "<lua.h>", "may include Lua's headers" },
    { "plugins/p/a.c", "<src/runtime/kernel.h>", "plugins/p may not include from src/runtime" },
    { "plugins/p/a.c", '"plugins/q/b.h"', "plugins/p may not include from plugins/q" },
    { "samples/s/a.c", '"src/api/objects.h"', "samples/s may not include from src/api" },
    { "samples/s/a.c", '"../../src/base/vec.h"', "write the path from the root" },
  } do
    local path, include, reason = table.unpack(case)
    it(("refuses %s in %s, and names the line"):format(include, path), function()
      local output, status = check(path, include)
      assert.equal(1, status)
      assert.matches(path .. ":2: ", output, 1, true)
      assert.matches(reason, output, 1, true)
    end)
  end

  it("refuses a folder that it does not know", function()
    local output, status = check("src/new/a.c", "<stdio.h>")
    assert.equal(1, status)
    assert.matches("src/new/a.c: its folder is not listed", output, 1, true)
  end)
end)
