-- Reductions: Tycho's side.
local cases = require "sweep.cases"
local ty = require "tycho"

local from_0, with = cases.from_0, cases.with

return {
  sum_all = ty.sum,
  sum_first = with(ty.sum, 1),
  sum_middle = with(ty.sum, 2),
  sum_last = with(ty.sum, -1),
  sum_last3 = with(ty.sum, -1),
  sum_first3 = with(ty.sum, 1),
  sum_channels = with(ty.sum, { 1, 3, 4 }),
  sum_transposed = function(x) return x:transpose():sum(-1) end,
  mean_7x7 = with(ty.mean, { 3, 4 }),
  max_all = ty.max,
  max_first = with(ty.max, 1),
  max_last = with(ty.max, -1),
  max_last3 = with(ty.max, -1),
  argmax_first3 = with(ty.argmax, 1, from_0),
  argmax_all = with(ty.argmax, nil, from_0),
  argmax_first = with(ty.argmax, 1, from_0),
  argmax_logits = with(ty.argmax, -1, from_0),
  argmax_last10 = with(ty.argmax, -1, from_0),
  argmax_channels = with(ty.argmax, 2, from_0),
  var_last = with(ty.var, -1),
  std_first = with(ty.std, 1),
  norm_all = ty.norm,
  norm_last = function(x) return x:norm { axes = -1 } end,
  logsumexp = with(ty.logsumexp, -1),
  any = ty.any,
  count = ty.sum,
  allclose = function(x) return ty.allclose(x, x) end,
}
