-- What all optimizers share. Their state is in variables, so a step can be recorded.
local check = require "tycho.check"
local core = require "tycho.core"
local gradient_notes = require "tycho.gradient_notes"
local rate = require "tycho.optim.rate"
local slots = require "tycho.optim.slots"
local state_dict = require "tycho.state_dict"
local tree = require "tycho.tree"
local ty = require "tycho"

---What an optimizer keeps to itself.
---@class tycho.Optimizer
---@field name string
---@field options table
---@field rule tycho.UpdateRule
---@field rate tycho.Rate
---@field wrt any what it was given to train
---@field parameters tycho.Tensor[] the leaves of that, among which one may be twice
---@field paths string[]
---@field links tycho.Link[]
---@field moment_names string[]
---@field slots tycho.Slot[] one for each parameter
---@field steps tycho.Tensor
---@field skips tycho.Tensor for each slot, the number of those steps that left it alone

---Whether these gradients are for the parameters that the optimizer knows, as far as they tell.
---@param self tycho.Optimizer
---@param gradients tycho.Tensor[]
---@param paths string[]
---@return boolean
local function are_expected(self, gradients, paths)
  for i = 1, #paths do
    local path, note = paths[i], gradient_notes.get(gradients[i])
    local is_others = note and note.parameter and not rawequal(note.parameter, self.parameters[i])
    if self.paths[i] ~= path or is_others then return false end
  end
  return #paths == #self.paths
end

---@param path string
---@param gradient tycho.Tensor
---@param param tycho.Tensor
local function check_gradient(path, gradient, param)
  if rawequal(gradient, param) then
    local message = ("step: the gradient of '%s' is the parameter itself"):format(path)
    core.fail("InvalidArgument", message, "pass what ty.gradients gives")
  end
  if core.are_alike(gradient, param) then return end
  local fits = (gradient.dtype == param.dtype or gradient.dtype == slots.dtype_of(param))
    and gradient.ndim == param.ndim
  for axis, size in ipairs(gradient.shape) do
    fits = fits and (size == -1 or size == param:size(axis))
  end
  if fits then return end
  check.that(false, ("step: the gradient of '%s'"):format(path), core.describe(param), gradient)
end

---The gradients in the order of the parameters, with false for one that is missing.
---@param self tycho.Optimizer
---@param leaves tycho.Tensor[]
---@param paths string[]
---@return (tycho.Tensor|false)[]
local function reorder(self, leaves, paths)
  local given, wanted, ordered = {}, {}, {}
  for i, path in ipairs(self.paths) do
    wanted[path] = self.parameters[i]
  end
  for i, path in ipairs(paths) do
    given[path] = leaves[i]
    if not wanted[path] then
      local message = ("step: there is no parameter '%s'"):format(path)
      core.fail("InvalidArgument", message, check.nearest(path, wanted))
    end
  end
  for i, path in ipairs(self.paths) do
    ordered[i] = given[path] or false
  end
  return ordered
end

---Gives the gradients in the order of the parameters. It changes no variable if one is wrong.
---@param self tycho.Optimizer
---@param grads any
---@return tycho.Tensor[]
local function match_gradients(self, grads)
  local leaves, paths = tree.flatten("step: the gradient", grads)
  gradient_notes.check_clipping(leaves)
  if not are_expected(self, leaves, paths) then
    slots.refresh(self)
    leaves = reorder(self, leaves, paths) --[[@as tycho.Tensor[] ]]
  end
  for i, path in ipairs(self.paths) do
    if not leaves[i] then check.refuse("step: the gradient of '%s' is missing", path) end
    check_gradient(path, leaves[i], self.parameters[i])
  end
  return leaves
end

local assign = core.methods.assign

---@param variable tycho.Tensor
---@param rows tycho.Tensor?
---@return tycho.Tensor
local function read(variable, rows) return rows and variable:take(1, rows) or variable end

---@param rows tycho.Tensor?
---@param applies true|tycho.Tensor
---@return fun(variable: tycho.Tensor, new: tycho.Tensor)
local function writer(rows, applies)
  return function(variable, new)
    if applies ~= true then new = ty.where(applies, new, read(variable, rows)) end
    assign(variable, rows and variable:index_copy(1, rows, new) or new)
  end
end

---A gradient of selected rows reads and writes only those rows, of the parameter and its state.
---@param self tycho.Optimizer
---@param update tycho.Update
---@param i integer the number of the slot
---@param gradient tycho.Tensor
---@param applies true|tycho.Tensor
---@param values table room for the new moments
local function apply(self, update, i, gradient, applies, values)
  local slot, names = self.slots[i], self.moment_names
  local param, master, moments, rows = slot.parameter, slot.master, slot.moments, nil
  if master then gradient = gradient:to "f32" end
  local weights, old = param, moments
  if gradient.kind == "rows" then
    gradient = gradient:coalesce()
    rows, gradient = gradient:indices(), gradient:values()
    weights, old = read(param, rows), {}
    for _, name in ipairs(names) do
      old[name] = read(moments[name], rows)
    end
  end
  if master then -- It holds unless something else has changed the parameter.
    local precise = read(master, rows)
    weights = ty.where(precise:to(param.dtype):eq(weights), precise, weights:to "f32")
  end
  weights = update(i, weights, gradient, old, values)
  local store = (rows or applies ~= true) and writer(rows, applies) or assign
  if master then store(master, weights) end
  store(param, master and weights:to(param.dtype) or weights)
  for k = 1, #names do
    store(moments[names[k]], values[names[k]])
  end
end

-- The user's object has `lr` and the methods, and nothing else to come to depend on.
---@type table<table, tycho.Optimizer>
local private = setmetatable({}, { __mode = "k" })
local methods = {}
local Fields = { __index = function(_, name) core.refuse_habit("optimizer", name) end }

-- `opt.weight_decay = 0` would otherwise pass, and change nothing.
local set_field = core.entry(function(opt, name, value)
  if name ~= "lr" then
    local message = ("of an optimizer's fields, only lr can be set, not '%s'"):format(name)
    core.fail("InvalidArgument", message, "its other options are fixed when it is made")
  end
  rate.set(private[opt].rate, private[opt].name, value)
  getmetatable(opt).__index.lr = value
end)

---@param opt any
---@param method string
---@param arguments string for the hint
---@return tycho.Optimizer
local function open(opt, method, arguments)
  local self = private[opt]
  if not self then
    check.refuse_self(method, "an optimizer", opt, ("opt:%s(%s)"):format(method, arguments))
  end
  rate.check(self.rate, self.name)
  slots.update(self)
  return self
end

---@param self tycho.Optimizer
---@param applies (boolean|tycho.Tensor)[] for each slot
local function count_step(self, applies)
  self.steps:assign(self.steps + 1)
  local skipped, has_any = {}, false
  for i, is_applied in ipairs(applies) do
    skipped[i], has_any = is_applied == false and 1 or 0, has_any or is_applied ~= true
  end
  if not has_any then return end
  local counts = self.skips + ty.tensor(skipped)
  for i, is_applied in ipairs(applies) do
    if type(is_applied) ~= "boolean" then
      counts = counts:put(i, counts[i] + ty.bnot(is_applied):to "cpu")
    end
  end
  self.skips:assign(counts)
end

---@setup optimizer
---local w = ty.param(ty.ones { 2 })
---local opt = ty.optim.Adam(w, { lr = 0.1 })

---@call opt:step(grads)
---Updates the parameters. The gradients must have exactly their keys, shapes and dtypes.
---@example optimizer
---opt:step(ty.tensor { 1.0, -1 })
---@param opt table
---@param grads tycho.Tree
local function step(opt, grads)
  local self = open(opt, "step", "grads")
  local gradients, applies = match_gradients(self, grads), {}
  for i, slot in ipairs(self.slots) do
    applies[i] = slot.position ~= nil
      and not slots.is_anothers(self, slot)
      and gradient_notes.applies(gradients[slot.position])
  end
  local lr = rate.for_step(self.rate)
  count_step(self, applies)
  local update = self.rule.prepare(self.options, lr, function() return self.steps - self.skips end)
  local values = {}
  for i, slot in ipairs(self.slots) do
    if applies[i] then apply(self, update, i, gradients[slot.position], applies[i], values) end
  end
end
methods.step = core.entry(step)

---@param slot tycho.Slot
---@return boolean
local function may_be_absent(slot) return slot.is_captured or not slot.position end

---The variables that a step depends on, by name, and the set of names that a state may lack.
---@param self tycho.Optimizer
---@return table<string, tycho.Tensor> named, table<string, boolean> is_optional
local function state_of(self)
  local lr = self.rate.value
  local named = { steps = self.steps, lr = core.role(lr) and lr or ty.tensor(lr, "f64") }
  local is_optional = {}
  for _, slot in ipairs(self.slots) do
    for name, moment in pairs(slot.moments) do
      local path = tree.join(slot.path, name)
      named[path], is_optional[path] = moment, may_be_absent(slot)
    end
    local path = tree.join(slot.path, "master")
    named[path], is_optional[path] = slot.master, true
  end
  return named, is_optional
end

---@param slot tycho.Slot
---@return string
local function skips_name(slot) return tree.join(slot.path, "skips") end

---@call opt:state_dict()
---`lr`, `steps` and the moments of each parameter, by name.
---@example optimizer
---opt:state_dict()
---@param opt table
---@return tycho.Tensors
local function save_state(opt)
  local self = open(opt, "state_dict", "")
  local tensors = state_dict.snapshot((state_of(self)))
  local counts = not core.is_building() and self.skips:totable()
  for i, slot in ipairs(self.slots) do
    if not counts or counts[i] > 0 then tensors[skips_name(slot)] = self.skips[i] end
  end
  return tensors
end
methods.state_dict = core.entry(save_state)

---The counts of skipped steps in a state. A parameter that it lacks has skipped them all.
---@param self tycho.Optimizer
---@param tensors table<string, tycho.Tensor>
---@param steps integer
---@return tycho.Tensor
local function take_skips(self, tensors, steps)
  local counts = {}
  for i, slot in ipairs(self.slots) do
    local name = skips_name(slot)
    local is_new = may_be_absent(slot)
      and not tensors[tree.join(slot.path, self.moment_names[1] or "")]
    local count = tensors[name] and state_dict.fit(name, tensors[name], self.steps):item()
      or is_new and steps
      or 0
    local what = ("load_state_dict: '%s'"):format(name)
    check.that(count >= 0 and count <= steps, what, ("from 0 to %d"):format(steps), count)
    counts[i] = count
  end
  return ty.tensor(counts, "i64")
end

---@call opt:load_state_dict(tensors)
---Goes back to what `opt:state_dict` gave.
---@example optimizer
---opt:load_state_dict(opt:state_dict())
---@param opt table
---@param tensors table
local function load_state(opt, tensors)
  local self = open(opt, "load_state_dict", "state")
  slots.refresh(self)
  local wanted, is_optional = state_of(self)
  local values, missing, unexpected = {}, {}, {}
  for _, slot in ipairs(self.slots) do
    is_optional[skips_name(slot)] = true
  end
  for _, name in ipairs(state_dict.names(tensors)) do
    if not wanted[name] and not is_optional[name] then unexpected[#unexpected + 1] = name end
    values[name] = wanted[name] and state_dict.fit(name, tensors[name], wanted[name])
  end
  for _, name in ipairs(tree.keys(wanted)) do
    values[name] = values[name] or is_optional[name] and wanted[name]:zeros_like() or nil
    if not values[name] then missing[#missing + 1] = name end
  end
  state_dict.check_complete(missing, unexpected)
  local lr = check.rate("load_state_dict: 'lr'", values.lr:item())
  local steps = check.count("load_state_dict: 'steps'", values.steps:item(), 0)

  local role = core.role(self.rate.value)
  local variables, list = { self.skips }, { take_skips(self, tensors, steps) }
  if not role or role == "tensor" then wanted.lr = nil end
  for i, name in ipairs(tree.keys(wanted)) do
    variables[i + 1], list[i + 1] = wanted[name], values[name]
  end
  state_dict.assign(variables, list)
  if not wanted.lr then opt.lr = role and values.lr or lr end
end
methods.load_state_dict = core.entry(load_state)

local OF_A_PROGRAM = "those of a program are in prog:variables(); "
  .. "a model from ONNX has them after ty.load(path, { trainable = true })"

---@param name string
---@param rule tycho.UpdateRule
---@return function
return function(name, rule)
  rule.defaults.lr = check.ANY
  ---@call ty.optim.SGD(params, { lr = 1e-3, momentum = 0, nesterov = false, weight_decay = 0 })
  ---Gradient descent on a parameter, a module or a nested table of them.
  ---@example
  ---local w = ty.param(ty.tensor(1.0))
  ---local opt = ty.optim.SGD(w, { lr = 0.1 })
  ---opt:step(ty.grad(function(x) return x * x end)(w))
  ---print(w)
  ---@call ty.optim.Adam(params, { lr = 1e-3, betas = { 0.9, 0.999 }, eps = 1e-8,
  ---  weight_decay = 0 })
  ---Adam, on a parameter, a module or a nested table of them. Weight decay joins the gradient.
  ---@example
  ---local w = ty.param(ty.tensor(1.0))
  ---local opt = ty.optim.Adam(w, { lr = 0.1 })
  ---opt:step(ty.grad(function(x) return x * x end)(w))
  ---print(w)
  ---@call ty.optim.AdamW(params, { lr = 1e-3, betas = { 0.9, 0.999 }, eps = 1e-8,
  ---  weight_decay = 0.01 })
  ---Adam, with a weight decay that shrinks the parameter itself.
  ---@example
  ---local w = ty.param(ty.tensor(1.0))
  ---local opt = ty.optim.AdamW(w, { lr = 0.1, weight_decay = 0.5 })
  ---opt:step(ty.grad(function(x) return x * x end)(w))
  ---print(w)
  ---@param wrt tycho.Tree
  ---@param options? { lr: tycho.Operand?, momentum: number?, nesterov: boolean?,
  ---  weight_decay: number?, betas: number[]?, eps: number? }
  ---@return tycho.Optimizer
  return core.entry(function(wrt, options)
    local _ <close> = core.suspend()
    options = check.options(name, options, rule.defaults)
    local lr = { value = options.lr == nil and 1e-3 or options.lr }
    local self = { name = name, rule = rule, options = options, rate = lr, wrt = wrt }
    rate.check(lr, name)
    check.rate(name .. ": weight_decay", options.weight_decay)
    if core.is_program(wrt) then
      core.fail("InvalidArgument", name .. ": it takes parameters, not a program", OF_A_PROGRAM)
    end
    self.moment_names = rule.moments(name, options)
    self.steps = ty.state(ty.tensor(0)):named "steps"
    slots.gather(self)
    if #self.slots == 0 then
      local hint = not tree.is_module(wrt) and OF_A_PROGRAM or nil
      core.fail("InvalidArgument", name .. ": there are no parameters to train", hint)
    end
    slots.update(self)
    local fields = setmetatable({ lr = lr.value }, Fields) -- apart, so that setting `lr` is seen
    for method, call in pairs(methods) do
      fields[method] = call
    end
    local opt = setmetatable(
      {},
      { __name = "tycho.optimizer", __index = fields, __newindex = set_field }
    )
    private[opt] = self
    return opt
  end)
end
