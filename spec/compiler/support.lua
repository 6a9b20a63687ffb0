-- Looking at what the compiler made of a program.
local ty = require "tycho"

local support = {}

local LEAVES = { constant = true, input = true, variable = true, yield = true }

local function is_block_start(line) return line:find "{%s*$" or line:find "{%s+%-%-" end

---The names of a program's ops in order, with each block in braces. Leaves and yields are left out.
---@return string
function support.outline(prog)
  local words = {}
  for line in tostring(prog):match("^program {\n(.-)\n}"):gmatch "[^\n]+" do
    local name = line:match "([%w_]+)%("
    if line:find "^%s*}" then words[#words + 1] = "}" end
    if name and not LEAVES[name] then words[#words + 1] = name end
    if is_block_start(line) then words[#words + 1] = "{" end
  end
  return table.concat(words, " ")
end

---A program of `fn` on inputs like these tensors, and the feed that holds them.
---@param fn function
---@param inputs any[]
---@param symbolic? boolean|function whether sizes other than 1 are known only at run time; a
---  function gives the name or the size from the numbers of the input and of the axis, and the size
function support.program(fn, inputs, symbolic)
  local feed = {}
  local function declared(i, axis, size)
    if type(symbolic) == "function" then return symbolic(i, axis, size) end
    return "n" .. size
  end
  local prog = ty.program(function()
    local arguments = {}
    for i, x in ipairs(inputs) do
      local shape = x.shape
      for axis, size in ipairs(shape) do
        shape[axis] = symbolic and size ~= 1 and declared(i, axis, size) or size
      end
      feed["x" .. i], arguments[i] = x, ty.data("x" .. i, shape, x.dtype)
    end
    return fn(table.unpack(arguments))
  end)
  return prog, feed
end

---The bytes of each tensor. IEEE leaves the bits of a NaN open, so all NaNs count as one.
---@return string[]
function support.bits(...)
  local list = {}
  for i, x in ipairs { ... } do
    local is_float = x.dtype:find "f"
    list[i] = is_float and x:isnan():tobytes() .. ty.where(x:isnan(), 0, x):tobytes() or x:tobytes()
  end
  return list
end

return support
