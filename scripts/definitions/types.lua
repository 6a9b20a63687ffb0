-- The types of ops for editors, where the op table does not give them.
local PAIR = "integer|integer[]"

local types = {}

---By the types of the op table.
types.of_ops = {
  tensor = "tycho.Operand",
  tensors = "tycho.Operand[]|userdata",
  int = "integer",
  ints = "integer[]",
  per_axis = PAIR,
  axes = PAIR,
  float = "number",
  bool = "boolean",
  string = "string",
  dtype = "tycho.Dtype",
  base = "0|1",
  shape = "tycho.Shape",
  padding = "tycho.Shape|tycho.Shape[]",
}

---The classes, by what the help calls a value of each.
types.receivers = {
  x = "Tensor",
  a = "Array",
  t = "Tuple",
  m = "Module",
  prog = "Program",
  opt = "Optimizer",
  bar = "Progress",
  stream = "TextStream",
}

---Turns { type = "name name" } around.
local function by_name(groups)
  local found = {}
  for type, names in pairs(groups) do
    for name in names:gmatch "%S+" do
      assert(not found[name], name)
      found[name] = type
    end
  end
  return found
end

---The parameters that are wider or narrower than their type in the op table.
types.parameters_of = {
  ["ty.full"] = { value = "tycho.Operand|boolean" },
  ["ty.detach"] = { x = "tycho.Value" },
  ["ty.gelu"] = { approximate = '"none"|"tanh"' },
  ["ty.interpolate"] = { mode = '"nearest"|"bilinear"' },
  ["ty.pad"] = { value = "tycho.Operand|boolean" },
  ["ty.put"] = { index = "integer|tycho.Tree", value = "tycho.Operand|boolean" },
  ["ty.einsum"] = { ["..."] = "tycho.Tensor" },
}

---An op that is not here gives a tensor.
types.results = by_name {
  [""] = "ty.check ty.seed ty.set_rng_state",
  ["tycho.Array"] = "a:push a:put ty.array ty.unstack",
  ["tycho.Array, tycho.Tensor"] = "a:pop",
  ["tycho.Tensor, tycho.Tensor"] = "ty.linalg.eigh ty.linalg.qr ty.sort ty.topk",
  ["tycho.Tensor, tycho.Tensor, tycho.Tensor"] = "ty.linalg.svd",
  ["tycho.Tensor[]"] = "t:split ty.chunk ty.split",
  ["tycho.Tuple"] = "ty.tuple",
}

return types
