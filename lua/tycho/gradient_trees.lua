-- Functions of whole trees of tensors, such as the gradients of a module.
local check = require "tycho.check"
local core = require "tycho.core"
local gradient_notes = require "tycho.gradient_notes"
local state_dict = require "tycho.state_dict"
local tree = require "tycho.tree"

local trees = {}

---@param root any
---@return table<string, any>
local function leaves_by_path(root)
  local leaves = {}
  tree.map("map", root, function(leaf, path) leaves[path] = leaf end)
  return leaves
end

---@param leaves table<string, any>
---@param other table<string, any>
---@param number integer that of the tree that `other` comes from
local function check_covered(leaves, other, number)
  for _, path in ipairs(tree.keys(leaves)) do
    if other[path] == nil then
      local place = path == "" and "its root" or ("'%s'"):format(path)
      check.refuse("map: the trees differ: tree %d has no leaf at %s", number, place)
    end
  end
end

---@call ty.map(f, tree, ...)
---A table like `tree`, of what `f` gives for the leaves that the trees have in each place.
---@example
---ty.map(ty.neg, { a = ty.ones { 2 }, b = { ty.tensor(3) } })
---@param f function
---@param first tycho.Tree
---@param ... any more trees with the same keys
---@return any ...
function trees.map(f, first, ...)
  check.that(check.is_callable(f), "map: the first argument", "a function", f)
  check.that(first ~= nil, "map: the second argument", "a tree", first)
  local others, own = table.pack(...), leaves_by_path(first)
  for i = 1, others.n do
    others[i] = leaves_by_path(others[i])
    check_covered(own, others[i], i + 1)
    check_covered(others[i], own, 1)
  end
  return tree.map("map", first, function(leaf, path)
    local rest = {}
    for i = 1, others.n do
      rest[i] = others[i][path]
    end
    local result = f(leaf, table.unpack(rest, 1, others.n))
    for _, source in ipairs { leaf, table.unpack(rest, 1, others.n) } do
      gradient_notes.inherit(result, source)
      gradient_notes.inherit_clipping(result, source)
      state_dict.inherit_base(result, source)
    end
    return result
  end)
end

local NO_NOTE = {}

---The norms that count towards a joint norm: of the gradients that one call gave, one for each
---parameter that was used. One without a note is left out if it equals that of its tied weight.
---@param leaves tycho.Tensor[]
---@param paths string[]
---@param own_dtypes string[]
---@param dtype string
---@return tycho.Tensor[]
local function distinct_norms(leaves, paths, own_dtypes, dtype)
  local norms, seen, ties = {}, {}, gradient_notes.get_ties(paths)
  for position, leaf in ipairs(leaves) do
    local note = gradient_notes.get(leaf) or NO_NOTE
    local counted = seen[note.call]
    if not note.is_unused and not (counted and counted[note.parameter]) then
      local wide, first =
        own_dtypes[position] == dtype and leaf or leaf:to(dtype), leaves[ties[position]]
      local norm = core.ops.norm(wide.kind == "rows" and wide:coalesce():values() or wide)
      if first and core.are_alike(leaf, first) then
        norm = core.ops.where(leaf:eq(first):all(), 0, norm)
      end
      norms[#norms + 1] = norm
    end
    if note.parameter then
      counted = counted or {}
      seen[note.call], counted[note.parameter] = counted, true
    end
  end
  return norms[1] and norms or { core.tensor(0, dtype) }
end

---@param holder any
---@param structure any that of `holder`
---@param leaves tycho.Tensor[]
local function replace_leaves(holder, structure, leaves)
  for key, inner in pairs(type(structure) == "table" and structure or {}) do
    if type(inner) == "table" then
      replace_leaves(holder[key], inner, leaves)
    else
      holder[key] = leaves[inner]
    end
  end
end

---@call ty.clip_grad_norm(grads, max)
---Gradients whose joint norm is at most `max`, and the norm that they had. As a statement, it puts
---them in the table that it was given.
---@example
---ty.clip_grad_norm({ w = ty.tensor { 3.0, 4 } }, 1)
---@param grads tycho.Tree
---@param max number
---@return any
---@return tycho.Tensor
function trees.clip_grad_norm(grads, max)
  local leaves, paths, structure = tree.flatten("clip_grad_norm: the gradient", grads)
  check.that(type(max) == "number" and max >= 0, "clip_grad_norm: max", "a number from 0 up", max)
  local own_dtypes, dtype = {}, "f32" -- squares overflow in f16
  for i, leaf in ipairs(leaves) do
    own_dtypes[i] = leaf.dtype
    local is_float = check.FLOATS[own_dtypes[i]]
    if not is_float or core.role(leaf) == "param" then
      local what = ("clip_grad_norm: the gradient '%s'"):format(paths[i])
      check.that(is_float, what, "a float tensor", leaf)
      core.fail("InvalidArgument", what .. " is a parameter", "pass what ty.gradients gives")
    end
    if own_dtypes[i] == "f64" then dtype = "f64" end
  end
  local norm = core.ops.stack(distinct_norms(leaves, paths, own_dtypes, dtype)):norm()
  core.idle(norm, false)
  if max == math.huge then return tree.rebuild(structure, leaves), norm end
  local scale, clipped = (max / (norm + 1e-6)):minimum(1), {}
  for i, leaf in ipairs(leaves) do
    local note = gradient_notes.get(leaf)
    clipped[i] = note and note.is_unused and leaf
      or own_dtypes[i] == dtype and leaf * scale
      or (leaf:to(dtype) * scale):to(own_dtypes[i])
    if note then gradient_notes.inherit(clipped[i], leaf) end
  end
  gradient_notes.set_clipped(leaves, clipped)
  if core.is_statement() then replace_leaves(grads, structure, clipped) end
  return tree.rebuild(structure, clipped), norm
end

return trees
