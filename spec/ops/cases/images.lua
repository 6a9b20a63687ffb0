-- The cases of table_spec.lua for the ops on images, worked by hand.
local ty = require "tycho"

local function f64(data) return ty.tensor(data, "f64") end

local IMAGE = f64 { { { { 0.3, -1.2, 0.7 }, { 1.9, -0.4, 0.6 } } } }
local WEIGHT, BIAS = f64 { { { { 1, 2 }, { -1, 0.5 } } } }, f64 { 0.1 }

return {
  conv1d = {
    IMAGE[1],
    WEIGHT[1],
    BIAS,
    with = { { dilation = 2 } },
    gives = { 0.2 },
    as = "f64[1, 1, 1]",
  },
  conv2d = {
    IMAGE,
    WEIGHT,
    BIAS,
    with = { { stride = { 1, 2 }, padding = { 0, 1 } } },
    gives = { 1.65, 1 },
    as = "f64[1, 1, 1, 2]",
  },
  conv_transpose2d = {
    f64 { { { { 0.3, -1.2 } } } },
    WEIGHT,
    BIAS,
    with = { { stride = 2 } },
    gives = { 0.4, 0.7, -1.1, -2.3, -0.2, 0.25, 1.3, -0.5 },
    as = "f64[1, 1, 2, 4]",
  },
  max_pool2d = { IMAGE, with = { 2, { stride = 1 } }, gives = { 1.9, 0.7 }, as = "f64[1, 1, 1, 2]" },
  avg_pool2d = {
    IMAGE,
    with = { 2, { stride = 1 } },
    gives = { 0.15, -0.075 },
    as = "f64[1, 1, 1, 2]",
  },
  conv3d = { IMAGE, WEIGHT:unsqueeze(1), BIAS, gives = { -4.1, 1 }, as = "f64[1, 1, 1, 2]" },
  conv_transpose1d = {
    f64 { { 0.3, -1.2 } },
    f64 { { { 1, 2 } } },
    BIAS,
    gives = { 0.4, -0.5, -2.3 },
    as = "f64[1, 3]",
  },
  conv_transpose3d = {
    f64 { { { { 0.3 } }, { { -1.2 } } } },
    f64({ 1, 2 }):reshape { 1, 1, 2, 1, 1 },
    BIAS,
    gives = { 0.4, -0.5, -2.3 },
    as = "f64[1, 3, 1, 1]",
  },
  max_pool1d = { IMAGE[1], with = { 2 }, gives = { 0.3, 1.9 }, as = "f64[1, 2, 1]" },
  avg_pool1d = { IMAGE[1], with = { 2 }, gives = { -0.45, 0.75 }, as = "f64[1, 2, 1]" },
  max_pool3d = { IMAGE, with = { { 1, 2, 2 } }, gives = { 1.9 }, as = "f64[1, 1, 1, 1]" },
  avg_pool3d = { IMAGE, with = { { 1, 2, 2 } }, gives = { 0.15 }, as = "f64[1, 1, 1, 1]" },
  adaptive_max_pool1d = {
    IMAGE[1],
    with = { 2 },
    gives = { 0.3, 0.7, 1.9, 0.6 },
    as = "f64[1, 2, 2]",
  },
  adaptive_avg_pool1d = {
    IMAGE[1],
    with = { 2 },
    gives = { -0.45, -0.25, 0.75, 0.1 },
    as = "f64[1, 2, 2]",
  },
  adaptive_max_pool2d = { IMAGE, with = { { 1, 2 } }, gives = { 1.9, 0.7 }, as = "f64[1, 1, 1, 2]" },
  adaptive_avg_pool2d = {
    IMAGE,
    with = { { 1, 2 } },
    gives = { 0.15, -0.075 },
    as = "f64[1, 1, 1, 2]",
  },
  adaptive_max_pool3d = { IMAGE, with = { 1 }, gives = { 1.9 }, as = "f64[1, 1, 1, 1]" },
  adaptive_avg_pool3d = { IMAGE, with = { 1 }, gives = { 1.9 / 6 }, as = "f64[1, 1, 1, 1]" },
  resample = {
    f64 { { 1, 2, 4 }, { 8, 16, 32 } },
    call = function(x)
      local down, across = f64 { { 1, -1 } }, f64 { { 0.5, 0.25 }, { 2, 1 } }
      return x:resample(1, { ty.tensor { 1 }, down, ty.tensor { 0, 2 }, across })
    end,
    gives = { -5.25, -56 },
    as = "f64[1, 2]",
  },
  nms = {
    f64 { { { 0, 0, 2, 2 }, { 2, 3, 0, 0 }, { 5, 5, 6, 6 } } },
    f64 { { { 0.8, 0.9, 0.3 }, { 0.7, 0.2, -1 } } },
    with = { 10, 0.5, 0 },
    gives = { 1, 1, 2, 1, 1, 3, 1, 2, 1 },
    as = "i64[3, 3]",
  },
  interpolate = {
    IMAGE,
    with = { { size = { 1, 2 }, mode = "bilinear" } },
    gives = { 0.625, 0.2875 },
    as = "f64[1, 1, 1, 2]",
  },
  batch_norm = {
    f64 { { 1, 0 }, { 3, 8 } },
    f64 { 2, 0.5 },
    f64 { 0.1, -1 },
    call = function(x, weight, bias) return x:batch_norm(nil, nil, weight, bias, { eps = 9 }) end,
    gives = { 0.1 - 2 / math.sqrt(10), -1.4, 0.1 + 2 / math.sqrt(10), -0.6 },
    as = "f64[2, 2]",
  },
}
