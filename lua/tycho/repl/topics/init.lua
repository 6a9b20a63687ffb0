-- All that `?name` knows. An op has its signature, text and example in the op table. Any other
-- public name has them in its annotations, from which `make generated` writes functions.lua.

---@type table<string, { signature: string, doc: string, example: string? }>
local all = {}

for _, part in ipairs { "ops", "functions" } do
  for name, topic in pairs(require("tycho.repl.topics." .. part)) do
    all[name] = topic
  end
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
