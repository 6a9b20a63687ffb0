-- A symbol that is released must stay, so each is added to spec/data/symbols.txt on purpose.
local files = require "spec.support.files"
local process = require "spec.support.process"

local function built(name) return files.quote((files.tycho_path:gsub("tycho$", name))) end

local function sorted(text, pattern)
  local words = {}
  for word in text:gmatch(pattern) do
    words[#words + 1] = word
  end
  table.sort(words)
  return words
end

local function exports(name)
  return sorted(process.run("nm --dynamic --defined-only " .. built(name)), "(%S+)\n")
end

local function needs(name)
  return table.concat(sorted(process.run("objdump -p " .. built(name)), "NEEDED +(%S+)"), " ")
end

describe("the Lua module", function()
  it("takes Lua from the program that loads it", function()
    assert.matches("libc%.so", needs "tycho.so")
    assert.not_matches("lua", needs "tycho.so")
  end)

  it(
    "exports only the function that opens it",
    function() assert.same({ "luaopen_tycho_core" }, exports "tycho.so") end
  )
end)

describe("libtycho", function()
  local promised = sorted(files.read "spec/data/symbols.txt", "%S+")

  it("links no Lua", function()
    assert.matches("libc%.so", needs "libtycho.so")
    assert.not_matches("lua", needs "libtycho.so")
  end)

  it(
    "exports the promised symbols and no others",
    function() assert.same(promised, exports "libtycho.so") end
  )

  it("has headers that declare exactly those", function()
    local headers = process.run "cat include/*.h"
    assert.same(promised, sorted(headers, "\nTYCHO_API [^(;]-(tycho_[%w_]+)%("))
  end)
end)
