-- Ops that reach outside a program: those written in Lua, and reads of batches.
local check = require "tycho.check"
local closures = require "tycho.closures"
local core = require "tycho.core"
local dtypes = require "tycho.dtypes"
local readers = require "tycho.readers"
local tree = require "tycho.tree"

local hosted = {}

---@call ty.read(batches)
---The next batch of what `ty.batches` gave; in a program, on each run. After the last it raises
---`EOF` and rewinds.
---@example
---local batches = ty.batches(ty.range(1, 4), { size = 2 })
---local prog = ty.program(function() return ty.read(batches):sum() end)
---print(prog:run(), prog:run())
---@param batches tycho.Batches
---@return any ...
function hosted.read(batches)
  check.that(readers.of[batches], "read: the argument", "what ty.batches gives", batches)
  local self = readers.open(batches)
  return tree.rebuild(self.structure, core.read(self.reader))
end

---A message handler, since the line at fault is on the stack only until the error has been caught.
---Gives what src/lua/program/hosted.c makes a status of.
---@param part string
---@param err any
---@return table
local function failure_in(part, err)
  local meta = getmetatable(err)
  local is_tychos = type(meta) == "table" and meta.__name == "tycho.error"
  local placed = is_tychos and err or select(2, pcall(core.fail, "External", tostring(err)))
  if placed == "not enough memory" or err == "not enough memory" then
    return { "ResourceExhausted", "out of memory" }
  end
  -- After a stack overflow there is no room to find the line, but Lua's message has it.
  if type(placed) ~= "table" then placed = { kind = "External", message = err, frames = {} } end
  local frame = placed.frames[1] or {}
  local place = is_tychos and frame.line and ("%s:%d: "):format(frame.file, frame.line) or ""
  local message = ("in %s: %s%s"):format(part, place, placed.message)
  return { placed.kind, message, placed.hint, frame.file, frame.line, frame.source }
end

---Calls one of the user's functions, and lets a failure pass as its description.
---@param spec table
---@param part string
---@param ... any
---@return table results
local function attempt(spec, part, ...)
  local results =
    table.pack(xpcall(spec[part], function(err) return failure_in(part, err) end, ...))
  if not results[1] then error(results[2], 0) end
  return table.pack(table.unpack(results, 2, results.n))
end

---@param hint string?
---@param format string
---@param ... any
local function refuse(hint, format, ...) error({ "InvalidArgument", format:format(...), hint }) end

---@param size any
---@return integer? size -1 if it is not known yet, and nil if it is no size
local function size_of(size)
  if core.role(size) and size.ndim == 0 and size.dtype == "i64" then
    return core.is_recording() and -1 or size:item()
  end
  local whole = type(size) == "number" and math.tointeger(size)
  return whole and math.max(whole, -1) or nil
end

local INFER_HINT = "infer returns a shape and a dtype: return x.shape, x.dtype"

---@param spec table
---@param ... tycho.Tensor
---@return integer[] shape, string dtype
local function infer(spec, ...)
  local given, dtype = table.unpack(attempt(spec, "infer", ...), 1, 2)
  if type(given) ~= "table" then
    refuse(INFER_HINT, "infer must give a shape, not %s", core.describe(given))
  end
  if not dtypes.named[dtype] then
    refuse(INFER_HINT, "infer must give a dtype after the shape, not %s", core.describe(dtype))
  end
  local shape = {}
  for _ in next, given do
    local axis = #shape + 1
    shape[axis] = size_of(given[axis])
    if not shape[axis] then
      local message = "infer gave %s as size %d, which must be a whole number"
      refuse(nil, message, core.describe(given[axis]), axis)
    end
  end
  return shape, dtype
end

---@param spec table
---@param ... tycho.Tensor
---@return tycho.Tensor
local function kernel(spec, ...)
  local _ <close> = core.suspend()
  local shape, dtype = infer(spec, ...)
  local results = attempt(spec, "kernel", ...)
  local y = results[1]
  if results.n > 1 then refuse(nil, "the kernel must give one tensor, not %d values", results.n) end
  local fits = core.role(y) and y.kind == "dense" and y.dtype == dtype and y.ndim == #shape
  for axis, size in ipairs(fits and y.shape or {}) do
    fits = fits and (shape[axis] == -1 or shape[axis] == size)
  end
  if not fits then
    local said = table.concat(shape, ", "):gsub("%-1", "?")
    refuse(nil, "the kernel gave %s, but infer said %s[%s]", core.describe(y), dtype, said)
  end
  return y
end

---@param spec table
---@param ... tycho.Tensor dy, y and the inputs
---@return table gradients
local function grad(spec, ...)
  local gradients, count = attempt(spec, "grad", ...), select("#", ...) - 2
  if gradients.n ~= count then
    local message = "grad must give one result for each input, so %d, not %d"
    refuse("give nil for an input that has no gradient", message, count, gradients.n)
  end
  for i = 1, count do
    if gradients[i] and not core.role(gradients[i]) then
      refuse(
        nil,
        "result %d of grad must be a tensor or nil, not %s",
        i,
        core.describe(gradients[i])
      )
    end
  end
  return gradients
end

local FIELDS = { name = check.ANY, infer = check.ANY, kernel = check.ANY, grad = check.ANY }

---@param given any
---@return table
local function read_spec(given)
  check.that(type(given) == "table", "custom_op: the argument", "a table", given)
  local spec = check.options("custom_op", given, FIELDS)
  local is_name = type(spec.name) == "string" and spec.name:find "^[A-Za-z_][A-Za-z0-9_]*$"
  check.that(is_name, "custom_op: name", "a word of letters, digits and _", spec.name)
  for _, part in ipairs { "infer", "kernel", "grad" } do
    local fits = check.is_callable(spec[part]) or part == "grad" and spec.grad == nil
    check.that(fits, "custom_op: " .. part, "a function", spec[part])
  end
  return spec
end

---The kernel of each custom op, by its userdata.
---@type table<userdata, function>
local kernels = setmetatable({}, { __mode = "k" })

---@param op userdata
---@return function?
function hosted.kernel_of(op) return kernels[op] end

---What a function of a custom op held when Tycho last had control. A kernel in a program, and
---`grad` anywhere, are called later than the op, and would then see only the last of its settings.
---@class tycho.Settings
---@field f function?
---@field recording integer? in which the op was used
---@field values table<string, any>?
---@field changed string? the name of one that the script has changed since

---@param settings tycho.Settings
---@param recording integer?
local function look_for_change(settings, recording)
  if not recording or settings.recording ~= recording then
    settings.changed = nil
  elseif not settings.changed then
    settings.changed = closures.changed_setting(settings.values, closures.settings_of(settings.f))
  end
end

---@param settings tycho.Settings
---@param recording integer?
local function remember(settings, recording)
  settings.recording = settings.f and recording
  settings.values = settings.recording and closures.settings_of(settings.f)
end

local CHANGED =
  "its %s holds '%s', which has changed since the op was used, and would see only the new value"
local CHANGED_HINT = "pass the setting as an input, or make one op for each value"

---@call ty.custom_op({ name, infer, kernel, grad? })
---A function that is an op like any other. `infer` gives the shape and the dtype, `kernel` gets
---eager tensors on each run, and `grad(dy, y, ...)` gives one result for each input.
---@example
---local cube = ty.custom_op { name = "cube",
---  infer = function(x) return x.shape, x.dtype end,
---  kernel = function(x) return x * x * x end,
---  grad = function(dy, y, x) return dy * 3 * x * x end }
---ty.grad(cube)(ty.tensor(2.0))
---@param given { name: string, infer: function, kernel: function, grad: function? }
---@return function
function hosted.custom_op(given)
  local spec = read_spec(given)
  local of_kernel, of_grad, has_gradient = { f = spec.kernel }, { f = spec.grad }, false
  local function checked_grad(...)
    look_for_change(of_grad, of_grad.recording)
    if of_grad.changed then refuse(CHANGED_HINT, CHANGED, "grad", of_grad.changed) end
    local gradients = grad(spec, ...)
    remember(of_grad, of_grad.recording)
    has_gradient = true
    return gradients
  end
  local op = core.custom_op(spec.name, {
    function(...) return table.pack(infer(spec, ...)) end,
    function(...) return kernel(spec, ...) end,
    spec.grad and checked_grad,
  })
  kernels[op] = spec.kernel
  return core.entry(function(...)
    local inputs = table.pack(...)
    for i = 1, inputs.n do
      if not core.role(inputs[i]) then
        check.tensor(("%s: input %d"):format(spec.name, i), inputs[i])
      end
    end
    local recording, deferred = core.recording()
    if not recording then return core.apply_custom(op, ...) end
    look_for_change(of_kernel, deferred)
    if of_kernel.changed then
      local message = spec.name .. ": " .. CHANGED:format("kernel", of_kernel.changed)
      core.fail("PreconditionNotMet", message, CHANGED_HINT)
    end
    look_for_change(of_grad, not has_gradient and recording or nil)
    local y = core.apply_custom(op, ...)
    remember(of_kernel, deferred)
    remember(of_grad, recording)
    has_gradient = false
    return y
  end)
end

return hosted
