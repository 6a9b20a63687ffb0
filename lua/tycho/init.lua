-- Tycho: tensors, programs and gradients. Submodules load on first use.
local core = require "tycho.core"
core.claim_sources()

local check = require "tycho.check"
local control = require "tycho.control"
local gradient_trees = require "tycho.gradient_trees"
local gradients = require "tycho.gradients"
local program = require "tycho.program"

---@class tycho
---@field [string] any the ops of docs/ops.md, and the submodules
local ty = {
  version = core.info().version,
  memory = core.memory,
  clock = core.clock,
  tensor = core.tensor,
  frombytes = core.frombytes,
  param = core.param,
  state = core.state,

  data = core.data,
  jit = core.entry(program.jit),
  keep = core.keep,
  stats = core.stats,
  load_plugin = core.load_plugin,
  program = core.entry(program.build),
  gradients = core.entry(gradients.gradients),
  grad = core.entry(gradients.grad),
  value_and_grad = core.entry(gradients.value_and_grad),
  cond = core.entry(control.cond),
  while_loop = core.entry(control.while_loop),
  scan = core.entry(control.scan),
  map = core.entry(gradient_trees.map),
  clip_grad_norm = core.entry(gradient_trees.clip_grad_norm),
}

for name, op in pairs(core.ops) do
  ty[name] = op
end
for _, name in ipairs { "size", "numel", "item", "totable", "tobytes", "to", "named" } do
  ty[name] = core.methods[name]
end
for _, name in ipairs { "indices", "offsets", "columns" } do
  local method = core.methods[name]
  core.methods[name] = core.entry(function(s, ...)
    if select("#", ...) == 0 then return method(s) end
    return ty.sparse[name](s, ...)
  end)
end

---@call ty.allclose(a, b, { rtol = 1e-5, atol = 1e-8 })
---Whether the shapes are equal and `abs(a - b) <= atol + rtol * abs(b)` everywhere.
---@example
---ty.allclose(ty.tensor(2.0):sqrt() ^ 2, ty.tensor(2.0))
---@param a tycho.Tensor
---@param b tycho.Tensor
---@param options? { rtol: number?, atol: number? }
---@return boolean
local function allclose(a, b, options)
  check.tensor("allclose: a", a)
  check.tensor("allclose: b", b)
  options = check.options("allclose", options, { rtol = 1e-5, atol = 1e-8 })
  if table.concat(a.shape, ",") ~= table.concat(b.shape, ",") then return false end
  return a:isclose(b, options):all():item()
end
ty.allclose = core.entry(allclose)
core.methods.allclose = ty.allclose

-- Finding the devices loads their drivers, so it waits until someone looks.
local Info = {
  __index = function(self, key)
    if key == "devices" then self.devices = core.devices() end
    return rawget(self, key)
  end,
  __pairs = function(self) return next, self.devices and self, nil end,
}

---@call ty.info()
---The version, the number of threads and the instruction sets.
---@example
---ty.info()
---@return table
ty.info = core.entry(function() return setmetatable(core.info(), Info) end)

local Config = { __close = function(old) core.configure(old) end }

---@call ty.config({ threads?, isa?, check_nan?, log?, jit?, native?, precision?, cache_bytes?,
---  page_out? })
---Sets options. Gives the old ones, which come back when a `<close>` variable that holds them ends.
---`check_nan` makes a NaN an error at the op that made it. `log`, from 0 to 3, shows ever more of
---compiling. `jit = false` turns `ty.jit` off. `native` is whether hot fused groups become machine
---code: true (in the background), false or "wait". `precision = "fast"` lets kernels give up
---accuracy for speed; the default is "exact". `cache_bytes` bounds the packed and dequantized
---copies of weights. With `page_out = false`, their originals do not move to a temporary file.
---@example
---do
---  local _ <close> = ty.config { threads = 1 }
---  print(ty.info().threads)
---end
---@param options? { threads: integer?, isa: string?, check_nan: boolean?, log: integer?,
---  jit: boolean?, native: boolean|"wait"?, precision: string?, cache_bytes: integer?,
---  page_out: boolean? }
---@return table
local function config(options)
  local old, defaults = core.options(), core.options()
  defaults.native = check.ANY
  local new = check.options("config", options, defaults)
  if new.native == nil then new.native = old.native end
  core.configure(new)
  return setmetatable(old, Config)
end
ty.config = core.entry(config)

local submodules = {
  nn = true,
  linalg = true,
  sparse = true,
  optim = true,
  batches = true,
  dist = true,
  progress = true,
  plot = true,
  hub = true,
  tokenizer = true,
}

-- Functions that load on first use, and the module that has each.
local deferred = {
  load = "files",
  save = "files",
  read_csv = "files",
  save_checkpoint = "checkpoint",
  load_checkpoint = "checkpoint",
  parse = "ir_text",
  rule = "rules",
  scope = "scope",
  custom_op = "hosted",
  read = "hosted",
}

-- In a spec, a false tensor must not pass for true, with or without the assertions of tycho.busted.
if package and package.loaded and package.loaded.luassert then require "tycho.busted.truth" end

return setmetatable(ty, {
  __index = function(_, name)
    if submodules[name] then ty[name] = require("tycho." .. name) end
    if deferred[name] then ty[name] = core.entry(require("tycho." .. deferred[name])[name]) end
    return rawget(ty, name) or core.refuse_habit("ty", name)
  end,
})
