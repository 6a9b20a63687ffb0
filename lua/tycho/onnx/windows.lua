-- The geometry of ONNX's sliding windows, over the axes that follow the batch and the channels.
local faults = require "tycho.onnx.faults"
local sizes = require "tycho.onnx.sizes"

local windows = {}

---One axis. `before` and `after` are its padding.
---@class tycho.onnx.Window
---@field taps any
---@field stride integer
---@field dilation integer
---@field reach any from the first tap to the last, both included
---@field before any
---@field after any
---@field extra any further padding at the end, for pooling

---The windows of a node, with the padding that it lists.
---@param n tycho.onnx.Node
---@param taps any[]
---@return tycho.onnx.Window[]
function windows.read(n, taps)
  local count = #taps
  local strides, dilations = n:ints("strides", count, 1), n:ints("dilations", count, 1)
  local pads = n:ints("pads", 2 * count, 0)
  return sizes.times(count, function(i)
    local w = { taps = taps[i], stride = strides[i], dilation = dilations[i] }
    if w.stride < 1 or w.dilation < 1 or sizes.is_known(w.taps) and w.taps < 1 then
      faults.invalid "the kernel's sizes, the strides and the dilations must be at least 1"
    end
    w.reach, w.before, w.after = (w.taps - 1) * w.dilation + 1, pads[i], pads[count + i]
    return w
  end)
end

---@param n tycho.onnx.Node
---@return string
function windows.auto_pad(n)
  return n:choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
end

---Shares padding between the two ends.
---@param w tycho.onnx.Window
---@param more_after boolean which end gets what is odd
function windows.share(w, total, more_after)
  local half = total // 2
  w.before = more_after and half or total - half
  w.after = total - w.before
end

---Like `read`, but with the padding that `auto_pad` asks for on `x`.
---@return tycho.onnx.Window[]
function windows.over(n, x, taps)
  local all, mode = windows.read(n, taps), windows.auto_pad(n)
  for i, w in ipairs(mode:find "SAME" and all or {}) do
    local overhang = w.stride == 1 and 1 or (x:size(i + 2) - 1) % w.stride + 1
    windows.share(w, sizes.max(w.reach - overhang, 0), mode == "SAME_UPPER")
  end
  return all
end

---One field of every window.
---@return any[]
function windows.each(all, field)
  return sizes.times(#all, function(i) return all[i][field] end)
end

---The position of each tap of each window, as `[places, taps]`.
---@param w tycho.onnx.Window
---@return tycho.Tensor
function windows.positions(w, places)
  return sizes.iota(places):unsqueeze(2) * w.stride + sizes.iota(w.taps) * w.dilation
end

---Puts `[places, taps]` in the place of an axis that has been padded.
---@param x tycho.Tensor
---@param w tycho.onnx.Window
---@return tycho.Tensor
function windows.unfold(x, axis, w)
  return x:take(axis, windows.positions(w, (x:size(axis) - w.reach) // w.stride + 1), { base = 0 })
end

return windows
