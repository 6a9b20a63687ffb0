-- The wrapper that makes an optimizer data-parallel.
local buckets = require "tycho.dist.buckets"
local check = require "tycho.check"
local core = require "tycho.core"
local gradient_notes = require "tycho.gradient_notes"
local tree = require "tycho.tree"

local all_reduce, broadcast = core.dist_ops.all_reduce, core.dist_ops.broadcast

local DEFAULTS = { bucket_bytes = 4 << 20, overlap = true, transform = check.ANY }

---@class tycho.DataParallel
---@field inner table
---@field model any
---@field agreed table<tycho.Tensor, true> the parameters that are known to be equal on all ranks
---@field options { bucket_bytes: integer, overlap: boolean, transform: function? }
---@field size integer
---@field order table<string, integer>? from the first recorded step, after which ranks may branch

---@type table<table, tycho.DataParallel>
local private = setmetatable({}, { __mode = "k" })

---@param parameter tycho.Tensor
---@return boolean
local function is_equal_on_all_ranks(parameter)
  local _ <close> = core.suspend()
  local differs = broadcast(parameter):tobytes() ~= parameter:tobytes()
  return all_reduce(differs and 1 or 0):item() == 0
end

---The optimizer follows a layer that is replaced or added, which each rank has made for itself.
---It is too late to share its weights, since the gradients were taken at them.
---@param self tycho.DataParallel
local function check_new_parameters(self)
  local parameters, paths = tree.flatten("step: the model", self.model)
  for i, parameter in ipairs(parameters) do
    if not self.agreed[parameter] and not is_equal_on_all_ranks(parameter) then
      local message = ("step: the new parameter '%s' differs between the ranks"):format(paths[i])
      local hint = "after changing the model, call ty.dist.data_parallel(opt, model) again"
      core.fail("PreconditionNotMet", message, hint)
    end
    self.agreed[parameter] = true
  end
end

---@param self tycho.DataParallel
---@param grads any
---@return any
local function averaged(self, grads)
  local gradients, paths, structure = tree.flatten("step: the gradient", grads)
  for i, gradient in ipairs(gradients) do
    local fits = check.FLOATS[gradient.dtype]
      and (gradient.kind == "dense" or gradient.kind == "rows")
    if not fits or core.role(gradient) == "param" then
      local message = "step: the gradient of '%s' must be floats, dense or selected rows, not %s"
      local given = fits and "the parameter itself" or core.describe(gradient)
      core.fail("InvalidArgument", message:format(paths[i], given), "pass what ty.gradients gives")
    end
  end
  gradient_notes.check_clipping(gradients)
  if self.size == 1 then return grads end
  check_new_parameters(self)
  if self.options.overlap then self.order = self.order or buckets.order_of(gradients, paths) end
  local own, used = table.move(gradients, 1, #gradients, 1, {}), {}
  for i, gradient in ipairs(own) do
    used[i] = core.idle(gradient) and 0 or 1
  end
  if not own[1] then return grads end
  -- A parameter is left alone only if no rank has used it, so the ranks exchange that too.
  local shares =
    buckets.average(gradients, paths, self.order or {}, self.options.bucket_bytes, used)
  for i, gradient in ipairs(own) do
    local mean, note = gradients[i], gradient_notes.get(gradient) or {}
    local is_applied = used[i] == 0 and mean.kind == "dense" and shares[i]:gt(0) | mean:ne(0):any()
    gradient_notes.set(mean, {
      parameter = note.parameter,
      call = note.call,
      is_unused = false,
      is_applied = is_applied or nil,
    })
  end
  return tree.rebuild(structure, gradients)
end

local step = core.entry(function(opt, grads, ...)
  local self = private[opt]
  if not self then check.refuse_self("step", "an optimizer", opt, "opt:step(grads)") end
  grads = averaged(self, grads)
  if self.options.transform then grads = self.options.transform(grads) end
  return self.inner:step(grads, ...)
end)

local Parallel = { __name = "tycho.optimizer" }

-- A method of the inner optimizer must get that, and not the wrapper.
function Parallel:__index(key)
  if key == "step" then return step end
  local inner = private[self].inner
  local value = inner[key]
  if type(value) ~= "function" then return value end
  return core.entry(
    function(first, ...) return value(rawequal(first, self) and inner or first, ...) end
  )
end

Parallel.__newindex = core.entry(function(self, key, value)
  check.that(type(key) == "string", "the name of an optimizer's field", "a string", key)
  private[self].inner[key] = value
end)

---Gives every rank the values of the first, those that are not trained too.
---@param model any
local function share_weights(model)
  local count = 0
  tree.map("data_parallel: the model", model, function(leaf, path)
    count = count + 1
    if tree.is_module(leaf) then
      return leaf:load_state_dict(
        tree.map("data_parallel", leaf:state_dict(), function(x) return broadcast(x) end)
      )
    end
    local what = "data_parallel: the model" .. (path == "" and "" or (" at '%s'"):format(path))
    check.that((core.role(leaf) or "tensor") ~= "tensor", what, "a module or a variable", leaf)
    return leaf:assign(broadcast(leaf))
  end, true)
  if count == 0 then check.refuse "data_parallel: the model holds no variable" end
end

---@call ty.dist.data_parallel(opt, model, { bucket_bytes = 4194304, overlap = true, transform? })
---Gives all ranks the weights of the first, and an optimizer whose `step` takes the mean of their
---gradients. `transform(grads)` may change that mean before `opt` gets it.
---@example
---local model = nn.Linear(2, 1)
---local opt = ty.dist.data_parallel(ty.optim.SGD(model), model)
---opt:step(ty.grad(function(m) return m(ty.ones { 1, 2 }):sum() end)(model))
---@param inner table anything with a method `step(grads)`
---@param model tycho.Tree
---@param options? { bucket_bytes: number?, overlap: boolean?, transform: function? }
---@return tycho.Optimizer
return function(inner, model, options)
  local steps = type(inner) == "table" and check.is_callable(inner.step)
  check.that(steps, "data_parallel: the first argument", "an optimizer", inner)
  if model == nil then
    local hint = "pass what the optimizer trains: ty.dist.data_parallel(opt, model)"
    core.fail("InvalidArgument", "data_parallel: the model is missing", hint)
  end
  options = check.options("data_parallel", options, DEFAULTS)
  options.bucket_bytes = check.count("data_parallel: bucket_bytes", options.bucket_bytes, 1)
  local transforms = options.transform == nil or check.is_callable(options.transform)
  check.that(transforms, "data_parallel: transform", "a function", options.transform)
  local _ <close> = core.suspend()
  share_weights(model)
  local opt, agreed = setmetatable({}, Parallel), setmetatable({}, { __mode = "k" })
  for _, parameter in ipairs((tree.flatten("data_parallel: the model", model))) do
    agreed[parameter] = true
  end
  local size = select(2, core.join())
  private[opt] = { inner = inner, model = model, agreed = agreed, options = options, size = size }
  return opt
end
