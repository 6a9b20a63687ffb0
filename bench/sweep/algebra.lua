-- Products and einsum: Tycho's side.
local ty = require "tycho"

---@param spec string
---@return function
local function einsum(spec)
  return function(...) return ty.einsum(spec, ...) end
end

return {
  batched_3x3_f64 = ty.matmul,
  matmul_f64 = ty.matmul,
  matmul_bf16 = ty.matmul,
  matmul_f16 = ty.matmul,
  matmul_i64 = ty.matmul,
  matvec = ty.matmul,
  linear_bf16_1 = function(x, w) return x:matmul(w:transpose()) end,
  linear_bf16_16 = function(x, w) return x:matmul(w:transpose()) end,
  dot = ty.matmul,
  gram = function(x) return x:transpose():matmul(x) end,
  batched_3x3 = ty.matmul,
  batched_64x64 = ty.matmul,
  einsum_scores = einsum "bqhd,bkhd->bhqk",
  einsum_row_dots = einsum "ij,ij->i",
  einsum_outer = einsum "i,j->ij",
  einsum_chain = einsum "ij,jk,k->i",
}
