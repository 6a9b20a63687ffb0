-- Functions of whole trees of tensors, such as the gradients of a module.
local check = require "tycho.check"
local core = require "tycho.core"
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

---A tree like the first, of what `f` gives for the leaves that the trees have in each place.
---@param f function
---@param first any a tensor, a module, or a nested table of them
---@param ... any more trees with the same keys
---@return any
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
    return (f(leaf, table.unpack(rest, 1, others.n)))
  end)
end

---Scales gradients so that their joint Euclidean norm is at most `max`.
---@param grads any what `ty.gradients` gives
---@param max number
---@return any clipped, tycho.Tensor norm as it was before
function trees.clip_grad_norm(grads, max)
  local leaves, paths, structure = tree.flatten("clip_grad_norm: the gradient", grads)
  check.that(type(max) == "number" and max >= 0, "clip_grad_norm: max", "a number from 0 up", max)
  local dtype = "f32" -- squares overflow in f16
  for i, leaf in ipairs(leaves) do
    local what = ("clip_grad_norm: the gradient '%s'"):format(paths[i])
    check.that(check.FLOATS[leaf.dtype], what, "a float tensor", leaf)
    if core.role(leaf) == "param" then
      core.fail("InvalidArgument", what .. " is a parameter", "pass what ty.gradients gives")
    end
    if leaf.dtype == "f64" then dtype = "f64" end
  end
  local squares = core.tensor(0, dtype)
  for _, leaf in ipairs(leaves) do
    local wide = (leaf.kind == "rows" and leaf:coalesce():values() or leaf):to(dtype)
    squares = squares + (wide * wide):sum()
  end
  local norm = squares:sqrt()
  local scale = (max / (norm + 1e-6)):minimum(1)
  for i, leaf in ipairs(leaves) do
    leaves[i] = (leaf:to(dtype) * scale):to(leaf.dtype)
  end
  return tree.rebuild(structure, leaves), norm
end

return trees
