-- The help on ops, from their entries in the op table.
local core = require "tycho.core"

local topics = {}

local PREFIXES = {
  ty = "ty.",
  nn = "nn.",
  linalg = "ty.linalg.",
  sparse = "ty.sparse.",
  dist = "ty.dist.",
  array = "a:",
  tuple = "t:",
}

-- By signature, the example of an op whose entry has none.
local USUAL_EXAMPLES = {
  ["(x)"] = "ty.tensor { -0.5, 0, 1 }:%s()",
  ["(a, b)"] = "ty.%s(ty.tensor { -7.0, 1, 7 }, 2)",
}

for _, op in ipairs(core.op_table()) do
  if op.module then
    local name = PREFIXES[op.module] .. op.name:gsub("^" .. op.module .. "_", "")
    local signature = op.signature:match "%(.*"
    local usual = USUAL_EXAMPLES[signature]
    local example = op.example or usual and usual:format(op.name)
    if name:find ":" then signature = signature:gsub("^%(%w+,? ?", "(") end
    topics[name] = { signature = signature, doc = op.doc, example = example, op = op }
  end
end

return topics
