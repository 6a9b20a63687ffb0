-- Writes convolutions and pooling.
local sizes = require "tycho.onnx.sizes"

---@type tycho.onnx.Writers
local writers = {}

local function window(op, inputs)
  local attrs = op.attrs
  inputs.strides, inputs.dilations, inputs.group = attrs.stride, attrs.dilation, attrs.groups
  inputs.pads, inputs.kernel_shape = sizes.join(attrs.padding, attrs.padding), attrs.size
  return inputs
end

function writers.convolve(g, op, image, weight) return g:add("Conv", window(op, { image, weight })) end

-- The full result is cut, or lengthened, to sizes that may be known only at run time.
function writers.convolve_to_image(g, op, output, weight, ...)
  local inputs, padding, wanted = window(op, { output, weight }), op.attrs.padding, { ... }
  inputs.pads = nil
  local full = g:add("ConvTranspose", inputs)
  local before = sizes.times(#padding, function(i) return -padding[i] end)
  local axes = sizes.times(#padding, function(i) return i + 1 end)
  for i, size in ipairs(wanted) do
    wanted[i] = g:number(size) or size
  end
  local have = g:add("Add", { g:add("Shape", { full, start = 2 }), before })
  local after = g:add("Sub", { g:vector(wanted), have })
  return g:add("Pad", { full, g:add("Concat", { before, after, axis = 0 }), "", axes })
end

-- Runtimes disagree on ONNX's `ceil_mode`. More padding at the end has the same effect: enough for
-- one more window, but too little for one that begins in it.
local function padding_after(attrs)
  return sizes.times(#attrs.size, function(i)
    local before = attrs.padding[i]
    local last_tap = (attrs.size[i] - 1) * (attrs.dilation and attrs.dilation[i] or 1)
    return attrs.ceil_mode and math.min(before + attrs.stride[i] - 1, last_tap) or before
  end)
end

local function pad(g, x, before, after, value)
  if math.max(table.unpack(sizes.join(before, after))) == 0 then return x end
  return g:add("Pad", { x, sizes.join(0, 0, before, 0, 0, after), value })
end

local function pool(g, op, op_type, x, before, after)
  local inputs = window(op, { x })
  inputs.pads = sizes.join(before, after)
  return g:add(op_type, inputs)
end

-- ONNX Runtime takes no padding as wide as the window's size, which a dilation can ask for.
local function largest(g, op, x, dtype)
  local attrs = op.attrs
  local after = padding_after(attrs)
  local is_narrow = true
  for i, taps in ipairs(attrs.size) do
    is_narrow = is_narrow and after[i] < taps
  end
  if is_narrow then return pool(g, op, "MaxPool", x, attrs.padding, after) end
  local none = sizes.times(#after, 0)
  x = pad(g, x, attrs.padding, after, g:constant(-math.huge, dtype))
  return pool(g, op, "MaxPool", x, none, none)
end

local POOLS = {}

-- A runtime may lose a NaN, and give its least finite number for a window of all -inf. So a second
-- pooling finds the highest class in each window: 0 for -inf, 1 for other numbers, and 2 for NaN.
function POOLS.max_pool(g, op, x)
  local dtype = op.inputs[1].dtype
  local least = g:constant(-math.huge, dtype)
  local is_number = g:cast(g:add("Greater", { x, least }), "f32")
  local classes = g:add("Where", { g:add("IsNaN", { x }), g:constant(2, "f32"), is_number })
  local class = largest(g, op, classes, "f32")
  local special = g:add(
    "Where",
    { g:add("Equal", { class, g:constant(0, "f32") }), least, g:constant(0 / 0, dtype) }
  )
  local is_special = g:negate(g:add("Equal", { class, g:constant(1, "f32") }))
  return g:add("Where", { is_special, special, largest(g, op, x, dtype) })
end

-- Padding that counts is made part of the image, since what `ceil_mode` adds to it does not count.
-- It is -0, which keeps ONNX Runtime 1.20 from merging it into the padding that does not.
function POOLS.avg_pool(g, op, x)
  local attrs = op.attrs
  local before, after = attrs.padding, padding_after(attrs)
  if not attrs.count_include_pad then return pool(g, op, "AveragePool", x, before, after) end
  if not attrs.ceil_mode then
    return g:add("AveragePool", window(op, { x, count_include_pad = true }))
  end
  x = pad(g, x, before, before, g:constant(-0.0, op.inputs[1].dtype))
  local rest = sizes.times(#after, function(i) return after[i] - before[i] end)
  return pool(g, op, "AveragePool", x, sizes.times(#after, 0), rest)
end

for name, write in pairs(POOLS) do
  writers[name] = function(g, op, x)
    if op.inputs[1].ndim == #op.attrs.size + 2 then return write(g, op, x) end
    return g:add("Squeeze", { write(g, op, g:add("Unsqueeze", { x, { 0 } })), { 0 } })
  end
end

return writers
