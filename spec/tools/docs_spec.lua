-- Each `lua` block of the manual runs alone, as example.lua, with `ty` and `nn` at hand. It must
-- print the `text` block that comes right after it, or if there is none, succeed. On a page that is
-- marked as one script, the blocks run together and must print all their `text` blocks.
local files = require "spec.support.files"

local PRELUDE = files.quote 'ty = require "tycho" nn = ty.nn'

local function check_example(code, expected)
  local folder <close> = files.folder()
  folder:write("example.lua", code)
  local output, status = folder:run(("%s -e %s example.lua"):format(files.tycho, PRELUDE))
  if expected then return assert.equal(expected, (output:gsub("\t", "  "))) end
  assert.equal(0, status, output)
end

local function examples_in(page)
  local examples, is_one_script = {}, page:find("<!-- one script -->", 1, true)
  for start, code, after in page:gmatch "()```lua\n(.-)```\n()" do
    local expected, first = page:match("^\n?```text\n(.-)```", after), examples[1]
    if is_one_script and first then
      first.code = first.code .. code
      first.expected = (first.expected or "") .. (expected or "")
    else
      local line = select(2, page:sub(1, start):gsub("\n", "")) + 1
      examples[#examples + 1] = { line = line, code = code, expected = expected }
    end
  end
  return examples
end

for path in files.run("ls README.md CHANGELOG.md docs/*.md"):gmatch "[^\n]+" do
  describe(path, function()
    local page = files.read(path)

    for _, example in ipairs(examples_in(page)) do
      it(
        "has a true example at line " .. example.line,
        function() check_example(example.code, example.expected) end
      )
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
