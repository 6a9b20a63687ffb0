-- Indexing, gathers, scatters and writes: Tycho's side.
local cases = require "sweep.cases"
local ty = require "tycho"

local with = cases.with

---The peers overwrite their input. While its old value is held, Tycho would log every write.
---@param x tycho.Tensor
---@return tycho.Variable
local function own_state(x)
  local state = ty.state(x * 1)
  collectgarbage()
  return state
end

return {
  take_rows = function(x, i) return x[i] end,
  take_columns = function(x, i) return x:take(2, i) end,
  take_elements = function(x, i) return x[i] end,
  take_of_view = function(x, i) return x[{ {}, { 1, 128 } }][i] end,
  take_pairs = function(x, i, j) return x[{ i, j }] end,
  gather = function(x, i) return x:gather(2, i) end,
  gather_first = function(x, i) return x:gather(1, i) end,
  gather_labels = function(x, i) return x:gather(2, i) end,
  scatter = function(x, i, v) return x:scatter(2, i, v) end,
  scatter_add = function(x, i, v) return x:scatter_add(1, i, v) end,
  index_add = function(x, i, v) return x:index_add(1, i, v) end,
  mask_select = function(x, m) return x[m] end,
  mask_rows = function(x, m) return x[m] end,
  mask_put = function(x, m) return x:put(m, 0) end,
  -- A small write stays pending until its result is used, which flattening does.
  put_row = function(x, v) return x:put(100, v):flatten() end,
  put_range = function(x, v) return x:put({ {}, { 101, 356 } }, v):flatten() end,
  put_rows = function(x, i) return x:put(i, 0):flatten() end,
  put_row_in_place = function(x, v)
    local buffer = own_state(x)
    return function() buffer:assign(buffer:put(100, v)) end
  end,
  put_cache_in_place = function(x, v)
    local cache = own_state(x)
    return function() cache:assign(cache:put({ {}, {}, 100 }, v)) end
  end,
  put_each_row = function(x)
    local out = ty.state(x * 0)
    for i = 1, #x do
      out:assign(out:put(i, x[i]))
    end
    return out:detach()
  end,
  one_hot = with(ty.one_hot, 1000),
}
