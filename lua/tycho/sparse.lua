-- Sparse values: `ty.sparse`. Inside one, indices count from 1, so `base = 0` shifts them on their
-- way in or out.
local check = require "tycho.check"
local core = require "tycho.core"
require "tycho"

local sparse = {}
for name, op in pairs(core.sparse_ops) do
  sparse[name] = op
end

---@param call string
---@param options? { base: integer? }
---@return boolean
local function counts_from_0(call, options)
  local base = check.options(call, options, { base = 1 }).base
  check.that(base == 0 or base == 1, call .. ": base", "0 or 1", base)
  return base == 0
end

---What is no tensor of integers is left for the op to refuse.
---@param x any
---@return any
local function plus_one(x)
  local is_index = core.role(x) and x.kind == "dense" and x.dtype:find "^[iu]"
  return is_index and x:to "i64" + 1 or x
end

-- The number of arguments of each, and of those among them that are indices.
for name, counts in pairs { coo = { 3, 1 }, csr = { 4, 2 }, rows = { 3, 1 } } do
  sparse[name] = core.entry(function(...)
    local given = table.pack(...)
    local has_options = given.n == counts[1] + 1
    if has_options and counts_from_0("sparse_" .. name, given[given.n]) then
      for i = 1, counts[2] do
        given[i] = plus_one(given[i])
      end
    end
    return core.sparse_ops[name](table.unpack(given, 1, has_options and counts[1] or given.n))
  end)
end

for _, name in ipairs { "indices", "offsets", "columns" } do
  sparse[name] = core.entry(function(s, options)
    local indices = core.sparse_ops[name](s)
    return counts_from_0("sparse_" .. name, options) and indices - 1 or indices
  end)
end

return sparse
