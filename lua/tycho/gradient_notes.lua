-- What is known of a tensor that ty.gradients gave, for the optimizer that it comes to.
local core = require "tycho.core"

local notes = {}

---@class tycho.GradientNote
---@field parameter tycho.Tensor? the variable with respect to which it is the gradient
---@field call table? the same for all the gradients that one call of ty.gradients gave
---@field is_unused boolean it is zeros, since the parameter was not used
---@field is_applied tycho.Tensor? a bool that says whether the parameter was used after all

---@type table<tycho.Tensor, tycho.GradientNote>
local known = setmetatable({}, { __mode = "k" })

---The calls of `ty.clip_grad_norm` whose results no optimizer has taken, by each gradient that went
---in, and by each that came out.
---@type table<tycho.Tensor, { is_taken: boolean }>
local clipping_of, clipped_by =
  setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "k" })

---@param gradient tycho.Tensor
---@param note tycho.GradientNote
function notes.set(gradient, note)
  known[gradient] = note
  core.idle(gradient, note.is_unused)
end

---@param gradient any
---@return tycho.GradientNote?
function notes.get(gradient) return known[gradient] end

---Says that `new` is a gradient with respect to the same parameter as `old`.
---@param new any
---@param old any
function notes.inherit(new, old)
  local note = known[old]
  if note and core.role(new) and not known[new] then
    known[new] = {
      parameter = note.parameter,
      call = note.call,
      is_unused = false,
      is_applied = note.is_applied,
    }
  end
end

---Says that `new` was computed from `old`, and so is no more clipped than that is.
---@param new any
---@param old any
function notes.inherit_clipping(new, old)
  if core.role(new) ~= "tensor" or clipped_by[new] then return end
  clipping_of[new], clipped_by[new] = clipping_of[new] or clipping_of[old], clipped_by[old]
end

---A gradient that a script computes with has no note, and only its path still shows a tied weight.
---For each such weight, this has the lists of paths that it was found among, and in each the first
---position of the weight for each of its later ones.
---@type table<tycho.Tensor, table<string, table<integer, integer>>>
local ties = setmetatable({}, { __mode = "k" })

---@param tensors tycho.Tensor[] with respect to which gradients were taken
---@param paths string[]
function notes.set_ties(tensors, paths)
  local key, first = table.concat(paths, "\n"), {}
  for _, by_paths in next, ties do
    by_paths[key] = nil
  end
  for position, tensor in ipairs(tensors) do
    if first[tensor] and core.role(tensor) == "param" then
      local by_paths = ties[tensor] or {}
      ties[tensor], by_paths[key] = by_paths, by_paths[key] or {}
      by_paths[key][position] = first[tensor]
    end
    first[tensor] = first[tensor] or position
  end
end

---The ties in the latest gradients that had just these paths.
---@param paths string[]
---@return table<integer, integer> first by each later position of a weight
function notes.get_ties(paths)
  local key, found = table.concat(paths, "\n"), {}
  for _, by_paths in next, ties do
    for position, first in next, by_paths[key] or {} do
      found[position] = first
    end
  end
  return found
end

---The notes of a program's results by position, or nil if none is a gradient.
---@param results tycho.Tensor[]
---@return table<integer, table>?
function notes.of_results(results)
  local list = {}
  for i, result in ipairs(results) do
    local note, is_idle = known[result], core.idle(result)
    local clipping = clipping_of[result] ---@type table?
    if clipping and clipping.is_taken then clipping = nil end
    if note or is_idle or clipping or clipped_by[result] then
      note = note or {}
      list[i] = {
        parameter = note.parameter,
        call = note.call,
        is_unused = note.is_unused,
        is_idle = is_idle,
        clipping = clipping,
        clipped_by = clipped_by[result],
      }
    end
  end
  return next(list) and list or nil
end

---@param results tycho.Tensor[] of a run
---@param list table<integer, table> from `of_results`
function notes.give_results(results, list)
  local calls = {} -- each run has its own, of ty.gradients and of ty.clip_grad_norm
  local function of_this_run(call)
    if call then calls[call] = calls[call] or {} end
    return calls[call]
  end
  for i, note in pairs(list) do
    local result = results[i]
    known[result] =
      { parameter = note.parameter, call = of_this_run(note.call), is_unused = note.is_unused }
    core.idle(result, note.is_idle)
    clipping_of[result], clipped_by[result] =
      of_this_run(note.clipping), of_this_run(note.clipped_by)
  end
end

---Whether an optimizer is to apply a gradient. One that was computed from the zeros of an unused
---parameter counts only if something has been added to it.
---@param gradient tycho.Tensor
---@return boolean|tycho.Tensor
function notes.applies(gradient)
  local note = known[gradient]
  if note and note.is_unused then return false end
  if note and note.is_applied then return note.is_applied end
  return not (core.idle(gradient) and gradient.kind == "dense") or gradient:ne(0):any()
end

---@param given tycho.Tensor[]
---@param clipped tycho.Tensor[]
function notes.set_clipped(given, clipped)
  local clipping = { is_taken = false }
  for i, gradient in ipairs(given) do
    if not rawequal(gradient, clipped[i]) then
      clipping_of[gradient], clipped_by[clipped[i]] = clipping, clipping
    end
  end
end

---Refuses gradients that were given to `ty.clip_grad_norm`, unless its result has been used too.
---@param gradients tycho.Tensor[]
function notes.check_clipping(gradients)
  for _, gradient in ipairs(gradients) do
    if clipped_by[gradient] then clipped_by[gradient].is_taken = true end
    if clipping_of[gradient] and not clipping_of[gradient].is_taken then
      core.fail(
        "InvalidArgument",
        "step: these gradients are not clipped: the result of ty.clip_grad_norm was dropped",
        "write grads = ty.clip_grad_norm(grads, max); for the norm alone, pass math.huge as max"
      )
    end
  end
end

return notes
