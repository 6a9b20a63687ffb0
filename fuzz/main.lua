-- What the driver runs first. It gives the chosen target, or only writes that target's seeds.
package.loaded["fuzz.driver"] = ...
local ty = require "tycho"

local name = os.getenv "TYCHO_FUZZ_TARGET"
local folder = assert(os.getenv "TYCHO_FUZZ_FOLDER", "run the fuzzer with scripts/fuzz")
ty.config { threads = 1, isa = "plain", native = false }

local function write(path, bytes)
  os.remove(path) -- a file that is cut short and written again goes to the disk
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(bytes))
end

local path = folder .. "/input"
if os.getenv "TYCHO_FUZZ_SEEDS" then
  for i, bytes in ipairs(require("fuzz.seeds")[name](path)) do
    write(("%s/corpus/seed-%d"):format(folder, i), bytes)
  end
  os.exit(true, true)
end

local use, change = require("fuzz.targets")[name], require("fuzz.changes")[name]
return {
  try = function(bytes)
    write(path, bytes)
    use(path, bytes)
  end,
  change = function(bytes, room, seed)
    math.randomseed(seed)
    return change(bytes, room)
  end,
}
