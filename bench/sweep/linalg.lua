-- Linear algebra, of one large matrix and of many small ones: Tycho's side.
local ty = require "tycho"

return {
  solve_256 = function(a) return ty.linalg.solve(a, a[{ {}, { 1, 1 } }]) end,
  inv_256 = ty.linalg.inv,
  det_256 = function(a) return ty.linalg.det(a / 2) end,
  cholesky_256 = ty.linalg.cholesky,
  qr_256 = ty.linalg.qr,
  svd_256 = function(a) return (select(2, ty.linalg.svd(a))) end,
  eigh_256 = ty.linalg.eigh,
  solve_4x4 = function(a) return ty.linalg.solve(a, a[{ {}, {}, { 1, 1 } }]) end,
  inv_4x4 = ty.linalg.inv,
  det_4x4 = function(a) return ty.linalg.det(a / 2) end,
  cholesky_4x4 = ty.linalg.cholesky,
  qr_4x4 = ty.linalg.qr,
  svd_4x4 = function(a) return (select(2, ty.linalg.svd(a))) end,
  eigh_4x4 = ty.linalg.eigh,
}
