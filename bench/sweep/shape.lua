-- Copies that change a shape or a layout, and new tensors: Tycho's side.
local cases = require "sweep.cases"
local ty = require "tycho"

local bind, rows, with = cases.bind, cases.rows, cases.with

---Flattening is what makes a copy of a view.
---@param axes integer[]
---@return function
local function permuted(axes)
  return function(x) return x:permute(axes):flatten() end
end

return {
  transpose = permuted { 2, 1 },
  transpose_odd = permuted { 2, 1 },
  transpose_bf16 = permuted { 2, 1 },
  to_nhwc = permuted { 1, 3, 4, 2 },
  to_nchw = permuted { 1, 4, 2, 3 },
  to_chw_u8 = permuted { 3, 1, 2 },
  to_hwc = permuted { 2, 3, 1 },
  swap_heads = permuted { 1, 3, 2, 4 },
  slice_step2 = function(x)
    local odd = { 1, 56, step = 2 }
    return x[{ {}, {}, odd, odd }]:flatten()
  end,
  concat_first = function(a, b) return ty.concat { a, b } end,
  concat_last = function(a, b) return ty.concat({ a, b }, 2) end,
  concat_last3 = function(a, b) return ty.concat({ a, b }, 2) end,
  stack_1000 = function(x) return bind(ty.stack, rows(x)) end,
  stack_last = function(a, b) return ty.stack({ a, b }, -1) end,
  pad = with(ty.pad, { { 0, 0 }, { 0, 0 }, { 1, 1 }, { 1, 1 } }),
  flip_last = function(x) return x:flip(-1):flatten() end,
  flip_photo = function(x) return x:flip(2):flatten() end,
  tile = with(ty.tile, { 4, 4 }),
  tril = ty.tril,
  full = bind(ty.full, { 1024, 1024 }, 2.5),
  eye = bind(ty.eye, 1024),
  range = bind(ty.range, 0, (1 << 20) - 1),
  linspace = bind(ty.linspace, 0, 1, 1 << 20),
}
