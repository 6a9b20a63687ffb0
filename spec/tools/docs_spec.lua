-- Each `lua` block of the manual runs alone, as example.lua, with `ty` and `nn` at hand. It must
-- print the `text` block that comes right after it, or if there is none, succeed.
local files = require "spec.support.files"

local PRELUDE = files.quote 'ty = require "tycho" nn = ty.nn'

local function check_example(code, expected)
  local folder <close> = files.folder()
  folder:write("example.lua", code)
  local output, status = folder:run(("%s -e %s example.lua"):format(files.tycho, PRELUDE))
  if expected then return assert.equal(expected, (output:gsub("\t", "  "))) end
  assert.equal(0, status, output)
end

for path in files.run("ls README.md docs/*.md"):gmatch "[^\n]+" do
  describe(path, function()
    local page = files.read(path)

    for start, code, after in page:gmatch "()```lua\n(.-)```\n()" do
      local line = select(2, page:sub(1, start):gsub("\n", "")) + 1
      local expected = page:match("^\n```text\n(.-)```", after)
      it("has a true example at line " .. line, function() check_example(code, expected) end)
    end

    for target in page:gmatch "%]%(([%w_./]+)[)#]" do
      it(
        "links to a file that exists: " .. target,
        function() assert(io.open((path:match ".*/" or "") .. target)):close() end
      )
    end
  end)
end

describe("the reference page", function()
  it(
    "is what scripts/reference.lua prints",
    function()
      assert.equal(files.run(files.tycho .. " scripts/reference.lua"), files.read "docs/ops.md")
    end
  )
end)
