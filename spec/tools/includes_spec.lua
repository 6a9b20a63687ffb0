local files = require "spec.support.files"

local SCRIPT = files.run("realpath scripts/check_includes.lua"):match "[^\n]*"

---Checks a file that has one include, in a tree of its own.
local function check(path, include, code)
  local folder <close> = files.folder()
  folder:run("mkdir -p spec " .. path:match ".*/")
  folder:write("spec/mock.h", "")
  folder:write(path:match ".*/" .. "beside.h", "")
  folder:write(path, ("// The first line.\n#include %s\n%s\n"):format(include, code or ""))
  return folder:run(("lua5.4 %s %s"):format(files.quote(SCRIPT), path))
end

describe("the check of includes", function()
  for _, case in ipairs {
    { "src/ops/a.c", '"src/base/vec.h"' },
    { "src/base/a.c", '"include/tycho_lua.h"' },
    { "kernels/cpu/a.c", '"src/runtime/backend.h"' },
    { "kernels/gpu/cuda/a.c", '"kernels/gpu/launch.h"' },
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
    { "kernels/cpu/a.c", '"src/ir/ir.h"', "kernels/cpu may not include from src/ir" },
    { "kernels/cpu/a.c", '"kernels/gpu/launch.h"', "kernels/cpu may not include from kernels/gpu" },
    { "kernels/registry.c", '"kernels/cpu/rows.h"', "registry.c may not include from kernels/cpu" },
    { "src/runtime/a.c", '"kernels/cpu/rows.h"', "src/runtime may not include from kernels/cpu" },
    { "src/lua/io/a.c", "<kernels/dist/world.h>", "src/lua may not include from kernels/dist" },
    { "src/ir/a.c", '"src/ops/table.h"', "src/ir may not include from src/ops, which is below" },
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

  it("lets a backend define itself, and only the registry name it", function()
    local declaration = "extern const ty_backend ty_cpu_backend;"
    assert.same({ "", 0 }, { check("kernels/registry.c", "<stdio.h>", declaration) })
    local definition = "const ty_backend ty_cpu_backend = {0};"
    assert.same({ "", 0 }, { check("kernels/cpu/a.c", "<stdio.h>", definition) })
    local output, status = check("src/lower/a.c", "<stdio.h>", declaration)
    assert.equal(1, status)
    assert.matches("a.c:3: only kernels/registry.c may name a backend", output, 1, true)
  end)

  it("refuses a folder that it does not know", function()
    local output, status = check("src/new/a.c", "<stdio.h>")
    assert.equal(1, status)
    assert.matches("src/new/a.c: its folder is not listed", output, 1, true)
  end)
end)
