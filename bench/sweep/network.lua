-- Norms, pooling, resizing and losses: Tycho's side.
local cases = require "sweep.cases"
local ty = require "tycho"

local with = cases.with
local nn = ty.nn

return {
  softmax_channels = with(ty.softmax, 2),
  log_softmax_10 = ty.log_softmax,
  layer_norm = ty.layer_norm,
  rms_norm = ty.rms_norm,
  batch_norm = function(x, w, b) return x:batch_norm(nil, nil, w, b) end,
  max_pool_3x3 = with(ty.max_pool2d, 3, { stride = 2, padding = 1 }),
  avg_pool_3x3 = with(ty.avg_pool2d, 3, { stride = 1, padding = 1 }),
  nearest = function(x) return x:interpolate { scale_factor = 2 } end,
  bilinear = function(x) return x:interpolate { scale_factor = 2, mode = "bilinear" } end,
  cross_entropy_50k = nn.cross_entropy,
  cross_entropy_pixels = nn.cross_entropy,
  bce = nn.bce_with_logits,
  batch_norm_eval = ty.batch_norm,
  avg_pool_7x7 = with(ty.avg_pool2d, 7),
  bilinear_down = function(x) return x:interpolate { size = 224, mode = "bilinear" } end,
  mse = nn.mse_loss,
  huber = nn.huber_loss,
}
