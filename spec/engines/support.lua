-- What the specs of engines share.
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local ty = require "tycho"

local support = { build = files.tycho_path:match "^(.*)/" }

---An op that no engine takes.
support.cube = ty.custom_op {
  name = "cube",
  infer = function(x) return x.shape, x.dtype end,
  kernel = function(x) return x * x * x end,
}

---What each engine op holds, but for constants: the names of its ops, in one string.
---@param prog any
---@return string[]
function support.held(prog)
  local found = {}
  for i, engine in ipairs(faults.ops_named(prog, "engine")) do
    local names = {}
    for _, op in ipairs(engine.blocks[1]) do
      if op.name ~= "yield" and op.name ~= "constant" then names[#names + 1] = op.name end
    end
    found[i] = table.concat(names, " ")
  end
  return found
end

---Checks that both programs fail alike on this feed, and gives the error of the lowered one.
function support.same_fault(prog, lowered, feed)
  local assert = require "luassert"
  local ok, wanted = pcall(prog.run, prog, feed)
  assert.is_false(ok)
  local got = faults.raises(wanted.kind, lowered.run, lowered, feed)
  for _, field in ipairs { "message", "hint", "file", "line", "op", "op_id", "layer", "iteration" } do
    assert.equal(wanted[field], got[field], field)
  end
  return got
end

return support
