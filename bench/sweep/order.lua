-- Scans, sorting and searching: Tycho's side.
local cases = require "sweep.cases"
local ty = require "tycho"

local from_0, with = cases.from_0, cases.with

return {
  cumsum_long = with(ty.cumsum, 1),
  cumsum_first = with(ty.cumsum, 1),
  cumsum_last = with(ty.cumsum, -1),
  cumsum_i64 = with(ty.cumsum, -1),
  sort_long = ty.sort,
  sort_rows = ty.sort,
  sort_i64 = ty.sort,
  argsort_long = with(ty.argsort, -1, from_0),
  argsort_rows = with(ty.argsort, -1, from_0),
  argsort_u8 = with(ty.argsort, -1, from_0),
  argsort_short = with(ty.argsort, -1, from_0),
  sort_columns = with(ty.sort, 1),
  topk_50 = with(ty.topk, 50),
  topk_2_of_8 = with(ty.topk, 2),
  topk_1000 = with(ty.topk, 1000),
  nonzero = function(x) return x:nonzero(from_0) end,
  nonzero_long = function(x) return x:nonzero(from_0) end,
}
