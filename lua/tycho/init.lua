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

---Whether two tensors have one shape, and differ by at most `atol + rtol * abs(b)` everywhere.
---@param a tycho.Tensor
---@param b tycho.Tensor
---@param options? { rtol: number?, atol: number? }
---@return boolean
local function allclose(a, b, options)
  check.tensor("allclose: a", a)
  check.tensor("allclose: b", b)
  options = check.options("allclose", options, { rtol = 1e-5, atol = 1e-8 })
  if table.concat(a.shape, ",") ~= table.concat(b.shape, ",") then return false end
  a, b = a:to "f64", b:to "f64"
  local near = (a - b):abs():le(options.atol + options.rtol * b:abs()) & b:isfinite()
  return (near | a:eq(b)):all():item()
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

ty.info = core.entry(function() return setmetatable(core.info(), Info) end)

local Config = { __close = function(old) core.configure(old) end }

---@class tycho.Options
---@field threads? integer
---@field isa? string
---@field check_nan? boolean
---@field log? integer
---@field jit? boolean
---@field native? boolean|"wait"
---@field precision? "exact"|"fast"
---@field cache_bytes? integer

---Sets options and returns the old ones, which come back when they are held in a `<close>`.
---@param options? tycho.Options
---@return tycho.Options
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
