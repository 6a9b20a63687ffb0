-- The ops that Tycho and ONNX have in common, for both export and import. A row is enough for an op
-- on tensors alone. One with attributes gets a function in `writers` and another in `rules`.
local core = require "tycho.core"
local ty = require "tycho"

---@type tycho.onnx.Writers
local writers = {}
---@type tycho.onnx.Rules
local rules = {}

-- stylua: ignore
local SAME = {
  add = "Add", sub = "Sub", eq = "Equal", abs = "Abs", sqrt = "Sqrt", exp = "Exp", log = "Log",
  sin = "Sin", cos = "Cos", tan = "Tan", asin = "Asin", acos = "Acos", atan = "Atan",
  sinh = "Sinh", cosh = "Cosh", tanh = "Tanh", sigmoid = "Sigmoid", softplus = "Softplus",
}

for _, op in ipairs(core.op_table()) do
  local op_type = SAME[op.name]
  if op_type then
    local _, commas = op.signature:gsub(",", "")
    local call = ty[op.name]
    writers[op.name] = function(g, _, ...) return g:add(op_type, { ... }) end
    rules[op_type] = function(n) return call(n:tensors(commas + 1)) end
  end
end

return { writers = writers, rules = rules }
