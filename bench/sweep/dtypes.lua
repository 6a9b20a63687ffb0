-- Ops on other dtypes than f32, and casts: Tycho's side.
local cases = require "sweep.cases"
local ty = require "tycho"

local with = cases.with

return {
  add_f64 = ty.add,
  exp_f64 = ty.exp,
  log_f64 = ty.log,
  sin_f64 = ty.sin,
  tanh_f64 = ty.tanh,
  gelu_f64 = ty.gelu,
  softmax_f64 = ty.softmax,
  sum_f64 = ty.sum,
  add_i64 = ty.add,
  idiv_i64 = with(ty.idiv, 7),
  eq_i64 = with(ty.eq, 7),
  sum_i64 = ty.sum,
  add_u8 = ty.add,
  sum_u8 = ty.sum,
  max_u8 = ty.max,
  div_u8 = with(ty.div, 255),
  add_f16 = ty.add,
  add_bf16 = ty.add,
  gelu_bf16 = ty.gelu,
  sum_bf16 = with(ty.sum, -1),
  softmax_bf16 = ty.softmax,
  layer_norm_bf16 = ty.layer_norm,
  f32_to_f16 = function(x) return x:to "f16" end,
  f16_to_f32 = function(x) return x:to "f32" end,
  f32_to_bf16 = function(x) return x:to "bf16" end,
  f32_to_i64 = function(x) return x:to "i64" end,
  f32_to_u8 = function(x) return x:to "u8" end,
  bool_to_f32 = function(x) return x:to "f32" end,
}
