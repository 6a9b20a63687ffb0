-- All that `?name` knows. An op has its signature, text and example in the op table; any other
-- public name has all three in one of the other files here. An example is a script that needs only
-- `ty` and `nn`, and spec/repl/help_spec.lua runs each.
local core = require "tycho.core"

---@type table<string, { signature: string, doc: string, example: string? }>
local all = {}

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
    all[name] = { signature = signature, doc = op.doc, example = example }
  end
end

for _, part in ipairs { "functions", "programs", "training", "dist", "files" } do
  for _, row in ipairs(require("tycho.repl.topics." .. part)) do
    local name, signature = row[1]:match "^([%w_.:]+)(.*)"
    all[name] = { signature = signature, doc = row[2], example = row[3] }
  end
end

for _, topic in pairs(all) do
  topic.example = topic.example and topic.example:gsub("\n$", "")
end

return {
  all = all,
  -- By the __name of its metatable, what a value is called in the names of its methods.
  RECEIVERS = {
    ["tycho.program"] = "prog",
    ["tycho.optimizer"] = "opt",
    ["tycho.batches"] = "batches",
    ["tycho.progress"] = "bar",
    ["tycho.scope"] = "scope",
    ["tycho.figure"] = "figure",
    ["tycho.tokenizer"] = "tokenizer",
    ["tycho.text_stream"] = "stream",
  },
}
