-- The types that neither the op table nor a default in the help gives. What is left out is `any`.
local TENSOR, TENSORS, PROGRAM = "tycho.Tensor", "tycho.Tensors", "tycho.Program"
local MODULE, TREE, SCHEDULE = "tycho.Module", "tycho.Tree", "tycho.Schedule"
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

---The parameters and options of what is not an op, by name.
types.parameters = by_name {
  [TENSOR] = "x a b y pred",
  [TENSORS] = "tensors variables",
  [TREE] = "wrt params grads xs tree values pixels",
  [PAIR] = "size stride padding dilation output_padding",
  ["function"] = "f fn if_true if_false test body match where rewrite infer kernel grad",
  ["integer"] = "axis id inputs outputs count width height channels heads hidden period steps "
    .. "total threads log bins max_length pad_id groups num_layers cache_bytes",
  ["number"] = "max lr gamma eps",
  ["boolean"] = "trained check_nan jit header",
  ["string"] = "s name spec path text model source token dtype_or_place isa trace title xlabel "
    .. "ylabel delimiter decimal note pad truncate precision",
  ["string[]"] = "fetch without labels texts ignore",
  ["number[]"] = "betas range",
  ["table"] = "feed run layers state metadata",
  ["file*"] = "file",
  ["0|1"] = "base",
  ["integer[]"] = "shape",
  ["(string|integer)[]"] = "columns",
  ["string|string[]"] = "pair",
  ["tycho.Dtype"] = "dtype",
  ["tycho.Scope"] = "scope parent",
  ["tycho.Rule[]"] = "rules",
  ["tycho.Batches"] = "batches",
  ["integer|tycho.Tree"] = "ids",
  ['boolean|"wait"'] = "native",
  ["number|tycho.Schedule"] = "after",
}

local PLOT = { x = TREE, y = TREE }
local OPTIMIZER = { lr = "tycho.Operand" }
local NORMALISED = { shape = PAIR }

---The exceptions, for ops too.
types.parameters_of = {
  ["ty.tensor"] = { data = "number|boolean|tycho.Tree" },
  ["ty.data"] = { shape = "(integer|string)[]" },
  ["ty.full"] = { value = "tycho.Operand|boolean" },
  ["ty.detach"] = { x = "tycho.Value" },
  ["ty.gelu"] = { approximate = '"none"|"tanh"' },
  ["ty.interpolate"] = { mode = '"nearest"|"bilinear"' },
  ["ty.pad"] = { value = "tycho.Operand|boolean" },
  ["ty.put"] = { index = "integer|tycho.Tree", value = "tycho.Operand|boolean" },
  ["ty.einsum"] = { ["..."] = TENSOR },
  ["ty.batches"] = { data = TREE, size = "integer" },
  ["ty.dist.batches"] = { data = TREE, size = "integer" },
  ["ty.dist.data_parallel"] = { opt = "tycho.Optimizer", model = TREE, transform = "function" },
  ["ty.cond"] = { if_false = "function|nil" },
  ["ty.plot.line"] = PLOT,
  ["ty.plot.scatter"] = PLOT,
  ["ty.optim.SGD"] = OPTIMIZER,
  ["ty.optim.Adam"] = OPTIMIZER,
  ["ty.optim.AdamW"] = OPTIMIZER,
  ["nn.LayerNorm"] = NORMALISED,
  ["nn.RMSNorm"] = NORMALISED,
  ["x:assign"] = { value = "tycho.Operand" },
  ["scope:set"] = { x = "number|tycho.Tree|nil" },
  ["opt:load_state_dict"] = { tensors = "table" },
}

---A function whose name has a capital gives the class of its module.
types.constructors = { nn = MODULE, ["ty.optim"] = "tycho.Optimizer" }

---An op that is not here gives a tensor.
types.results = by_name {
  [""] = "ty.check ty.seed ty.set_rng_state ty.save ty.save_checkpoint opt:step m:init scope:set "
    .. "opt:load_state_dict batches:load_state_dict bar:step bar:close figure:show figure:save",
  [TENSOR] = "ty.tensor ty.frombytes ty.param ty.state ty.to ty.named "
    .. "ty.data ty.keep x:assign tokenizer:encode",
  ["tycho.Tensor, tycho.Tensor"] = "ty.sort ty.topk ty.linalg.qr ty.linalg.eigh",
  ["tycho.Tensor, tycho.Tensor, tycho.Tensor"] = "ty.linalg.svd",
  ["tycho.Tensor[]"] = "ty.split ty.chunk t:split",
  ["tycho.Tensor?"] = "scope:get",
  ["tycho.Tensor, string[]"] = "ty.read_csv",
  ["tycho.Array"] = "ty.array ty.unstack a:push a:put",
  ["tycho.Array, tycho.Tensor"] = "a:pop",
  ["tycho.Tuple"] = "ty.tuple",
  [TENSORS] = "prog:variables m:parameters m:state_dict opt:state_dict",
  [PROGRAM] = "ty.program ty.parse prog:compiled prog:lower prog:optimize",
  ["tycho.Program, table"] = "prog:clone",
  ["tycho.Port[]"] = "prog:inputs prog:outputs",
  ["tycho.Op"] = "prog:op",
  ["tycho.Op[]"] = "prog:ops",
  ["tycho.Profile"] = "prog:profile",
  ["tycho.Stats"] = "ty.stats",
  ["tycho.Rule"] = "ty.rule",
  ["tycho.Scope"] = "ty.scope",
  [MODULE] = "m:train m:eval m:to m:requires_grad",
  ["tycho.ModuleClass"] = "nn.module",
  [SCHEDULE] = "ty.optim.step_decay ty.optim.exponential_decay ty.optim.cosine_decay "
    .. "ty.optim.linear_warmup",
  ["tycho.Batches"] = "ty.batches ty.dist.batches",
  ["tycho.Optimizer"] = "ty.dist.data_parallel",
  ["tycho.Progress"] = "ty.progress",
  ["tycho.Tokenizer"] = "ty.tokenizer",
  ["tycho.TextStream"] = "tokenizer:stream",
  ["{ ids: tycho.Tensor, mask: tycho.Tensor, types: tycho.Tensor }"] = "tokenizer:encode_batch",
  ["tycho.Figure"] = "ty.plot.line ty.plot.scatter ty.plot.histogram ty.plot.image",
  ["function"] = "ty.jit ty.grad ty.value_and_grad ty.custom_op",
  ["table<string, function>"] = "ty.load_plugin",
  ["any, tycho.Tensor"] = "ty.clip_grad_norm",
  ["integer"] = "ty.size ty.numel tokenizer:size",
  ["integer?"] = "tokenizer:id",
  ["number"] = "ty.clock",
  ["boolean"] = "ty.allclose prog:verify",
  ["string"] = "ty.tobytes prog:dot ty.hub.file tokenizer:decode tokenizer:token stream:push "
    .. "stream:flush figure:svg",
  ["table"] = "ty.config ty.info ty.load_checkpoint batches:state_dict",
  ["{ live: integer, peak: integer, pooled: integer, allocated: integer }"] = "ty.memory",
}

return types
