-- Convolutions: Tycho's side.
local ty = require "tycho"

---@param options table
---@param fn? function
---@return function
local function conv(options, fn)
  return function(x, weight) return (fn or ty.conv2d)(x, weight, nil, options) end
end

return {
  ["3x3"] = conv { padding = 1 },
  ["3x3_stride2"] = conv { stride = 2, padding = 1 },
  ["3x3_deep"] = conv { padding = 1 },
  depthwise = conv { padding = 1, groups = 96 },
  depthwise_stride2 = conv { stride = 2, padding = 1, groups = 96 },
  depthwise_7x7 = conv { padding = 3, groups = 384 },
  grouped = conv { padding = 1, groups = 32 },
  ["1x1"] = conv {},
  ["1x1_deep"] = conv {},
  ["5x5"] = conv { padding = 2 },
  ["7x7_stride2"] = conv { stride = 2, padding = 3 },
  patches = conv { stride = 16 },
  blur = conv { padding = 2 },
  dilated = conv { padding = 2, dilation = 2 },
  transposed = conv({ stride = 2, padding = 1 }, ty.conv_transpose2d),
  ["1d"] = conv({ padding = 1 }, ty.conv1d),
  ["1d_depthwise"] = conv({ padding = 15, groups = 256 }, ty.conv1d),
  ["1d_short"] = conv({ padding = 2 }, ty.conv1d),
  ["1d_transposed"] = conv({ stride = 8, padding = 4 }, ty.conv_transpose1d),
  ["3d"] = conv({ padding = 1 }, ty.conv3d),
  ["3d_stem"] = conv({ stride = 2, padding = 1 }, ty.conv3d),
  ["3x3_on_4x4"] = conv { padding = 1 },
  ["3x3_bf16"] = conv { padding = 1 },
}
