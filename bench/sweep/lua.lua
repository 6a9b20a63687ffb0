-- Moving values between tensors and the host language: Tycho's side.
local cases = require "sweep.cases"
local ty = require "tycho"

local bind = cases.bind

---@param read fun(x: tycho.Tensor, i: integer): tycho.Tensor
---@return function
local function sum_over(read)
  return function(x)
    local total = 0
    for i = 1, 1024 do
      total = total + read(x, i):item()
    end
    return total
  end
end

---@param size integer
---@return function
local function shuffled(size)
  return function(x, y)
    local batches = ty.batches({ x = x, y = y }, { size = size, shuffle = true })
    return function()
      local last
      for batch in batches do
        last = batch.x
      end
      return last
    end
  end
end

---@param x tycho.Tensor
---@return function
local function from_table(x) return bind(ty.tensor, x:totable()) end

return {
  from_table = from_table,
  from_table_4 = from_table,
  totable = function(x) return x:totable() end,
  totable_pairs = function(x) return x:totable() end,
  tobytes = function(x) return #x:tobytes() end,
  item = function(x)
    return function() return x:item() end
  end,
  each_element = sum_over(function(x, i) return x[i] end),
  each_pair = sum_over(function(x, i) return x[{ i, 7 }] end),
  each_row = sum_over(function(x, i) return x[i]:sum() end),
  tostring = function(x) return #tostring(x) end,
  batches_images = shuffled(64),
  batches_rows = shuffled(32),
}
