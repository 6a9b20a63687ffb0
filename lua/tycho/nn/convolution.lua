-- Layers that slide a window: convolutions and pooling.
local check = require "tycho.check"
local module = require "tycho.nn.module"
local ty = require "tycho"
local weights = require "tycho.nn.weights"

local LEAST = { stride = 1, padding = 0, dilation = 1, output_padding = 0 }

local LISTS = { "a number", "a number or a pair", "a number or a list of 3" }

---A number, or a list with one for each axis.
---@param what string
---@param value any
---@param axes integer
---@param least integer
---@return integer|integer[]
local function read_extent(what, value, axes, least)
  if type(value) ~= "table" then return check.count(what, value, least) end
  check.that(#value == axes, what, LISTS[axes], value)
  local list = {}
  for axis = 1, axes do
    list[axis] = check.count(("%s[%d]"):format(what, axis), value[axis], least)
  end
  return list
end

---Checks the extents among the options of a layer now, rather than at its first call.
---@param layer string
---@param options table<string, any>
---@param axes integer
---@return table<string, any>
local function read_window(layer, options, axes)
  for name, value in pairs(options) do
    if LEAST[name] then
      options[name] = read_extent(layer .. ": " .. name, value, axes, LEAST[name])
    end
  end
  return options
end

---@param name string
---@param op function
---@param axes integer
---@param transposed boolean
---@return table
local function convolution(name, op, axes, transposed)
  local Conv = module(name)

  ---@call nn.Conv1d(inputs, outputs, size, { stride = 1, padding = 0, dilation = 1, groups = 1,
  ---  bias = true })
  ---`ty.conv1d` with its own `weight` and `bias`.
  ---@example
  ---nn.Conv1d(3, 2, 2, { stride = 2 })(ty.randn { 1, 3, 4 })
  ---@call nn.Conv2d(inputs, outputs, size, { stride = 1, padding = 0, dilation = 1, groups = 1,
  ---  bias = true })
  ---`ty.conv2d` with its own `weight` and `bias`.
  ---@example
  ---nn.Conv2d(3, 2, 2, { stride = 2 })(ty.randn { 1, 3, 4, 4 })
  ---@call nn.Conv3d(inputs, outputs, size, { stride = 1, padding = 0, dilation = 1, groups = 1,
  ---  bias = true })
  ---`ty.conv3d` with its own `weight` and `bias`.
  ---@example
  ---nn.Conv3d(3, 2, 2, { stride = 2 })(ty.randn { 1, 3, 2, 4, 4 })
  ---@call nn.ConvTranspose1d(inputs, outputs, size, { stride = 1, padding = 0, output_padding = 0,
  ---  dilation = 1, groups = 1, bias = true })
  ---`ty.conv_transpose1d` with its own `weight` and `bias`.
  ---@example
  ---nn.ConvTranspose1d(3, 1, 2)(ty.randn { 1, 3, 4 })
  ---@call nn.ConvTranspose2d(inputs, outputs, size, { stride = 1, padding = 0, output_padding = 0,
  ---  dilation = 1, groups = 1, bias = true })
  ---`ty.conv_transpose2d` with its own `weight` and `bias`.
  ---@example
  ---nn.ConvTranspose2d(3, 1, 2)(ty.randn { 1, 3, 4, 4 })
  ---@call nn.ConvTranspose3d(inputs, outputs, size, { stride = 1, padding = 0, output_padding = 0,
  ---  dilation = 1, groups = 1, bias = true })
  ---`ty.conv_transpose3d` with its own `weight` and `bias`.
  ---@example
  ---nn.ConvTranspose3d(3, 1, 2)(ty.randn { 1, 3, 2, 4, 4 })
  ---@param inputs integer
  ---@param outputs integer
  ---@param size integer|integer[]
  ---@param options? { stride: integer|integer[]?, padding: integer|integer[]?,
  ---  dilation: integer|integer[]?, groups: integer?, bias: boolean?,
  ---  output_padding: integer|integer[]? }
  function Conv:init(inputs, outputs, size, options)
    inputs = check.count(name .. ": the number of input channels", inputs, 1)
    outputs = check.count(name .. ": the number of output channels", outputs, 1)
    size = read_extent(name .. ": the kernel size", size, axes, 1)
    options = weights.options(name, options, {
      stride = check.ANY,
      padding = check.ANY,
      dilation = check.ANY,
      output_padding = transposed and check.ANY or nil,
      groups = 1,
      bias = true,
    })
    local groups = check.count(name .. ": groups", options.groups, 1)
    if inputs % groups ~= 0 or outputs % groups ~= 0 then
      check.refuse(
        "%s: %d groups must divide both %d and %d channels",
        name,
        groups,
        inputs,
        outputs
      )
    end
    local has_bias, dtype = options.bias, options.dtype
    options.bias, options.dtype = nil, nil
    self.window = read_window(name, options, axes)

    local shape = transposed and { inputs, outputs // groups } or { outputs, inputs // groups }
    local fan_in = shape[2]
    for axis = 1, axes do
      shape[2 + axis] = type(size) == "table" and size[axis] or size --[[@as integer]]
      fan_in = fan_in * shape[2 + axis]
    end
    self.weight = weights.uniform(shape, fan_in, dtype)
    if has_bias then self.bias = weights.uniform({ outputs }, fan_in, dtype) end
  end

  ---@param x tycho.Tensor
  ---@return tycho.Tensor
  function Conv:forward(x) return op(x, self.weight, self.bias, self.window) end

  return Conv
end

---@param name string
---@param op function
---@param axes integer
---@param defaults table<string, any>
---@return table
local function pooling(name, op, axes, defaults)
  local Pool = module(name)

  ---@call nn.MaxPool1d(size, { stride?, padding = 0, ceil_mode = false, dilation = 1 })
  ---`ty.max_pool1d` as a layer.
  ---@example
  ---nn.MaxPool1d(2)(ty.randn { 1, 1, 4 })
  ---@call nn.MaxPool2d(size, { stride?, padding = 0, ceil_mode = false, dilation = 1 })
  ---`ty.max_pool2d` as a layer.
  ---@example
  ---nn.MaxPool2d(2)(ty.randn { 1, 1, 4, 4 })
  ---@call nn.MaxPool3d(size, { stride?, padding = 0, ceil_mode = false, dilation = 1 })
  ---`ty.max_pool3d` as a layer.
  ---@example
  ---nn.MaxPool3d(2)(ty.randn { 1, 1, 2, 4, 4 })
  ---@call nn.AvgPool1d(size, { stride?, padding = 0, ceil_mode = false, count_include_pad = true })
  ---`ty.avg_pool1d` as a layer.
  ---@example
  ---nn.AvgPool1d(2)(ty.randn { 1, 1, 4 })
  ---@call nn.AvgPool2d(size, { stride?, padding = 0, ceil_mode = false, count_include_pad = true })
  ---`ty.avg_pool2d` as a layer.
  ---@example
  ---nn.AvgPool2d(2)(ty.randn { 1, 1, 4, 4 })
  ---@call nn.AvgPool3d(size, { stride?, padding = 0, ceil_mode = false, count_include_pad = true })
  ---`ty.avg_pool3d` as a layer.
  ---@example
  ---nn.AvgPool3d(2)(ty.randn { 1, 1, 2, 4, 4 })
  ---@param size integer|integer[]
  ---@param options? { stride: integer|integer[]?, padding: integer|integer[]?, ceil_mode: boolean?,
  ---  dilation: integer|integer[]?, count_include_pad: boolean? }
  function Pool:init(size, options)
    self.size = read_extent(name .. ": the size", size, axes, 1)
    self.window = read_window(name, check.options(name, options, defaults), axes)
  end

  ---@param x tycho.Tensor
  ---@return tycho.Tensor
  function Pool:forward(x) return op(x, self.size, self.window) end

  return Pool
end

---@param name string
---@param op function
---@param axes integer
---@return table
local function adaptive_pooling(name, op, axes)
  local Pool = module(name)

  ---@call nn.AdaptiveMaxPool1d(size)
  ---`ty.adaptive_max_pool1d` as a layer.
  ---@example
  ---nn.AdaptiveMaxPool1d(2)(ty.randn { 1, 1, 4 })
  ---@call nn.AdaptiveMaxPool2d(size)
  ---`ty.adaptive_max_pool2d` as a layer.
  ---@example
  ---nn.AdaptiveMaxPool2d(2)(ty.randn { 1, 1, 4, 4 })
  ---@call nn.AdaptiveMaxPool3d(size)
  ---`ty.adaptive_max_pool3d` as a layer.
  ---@example
  ---nn.AdaptiveMaxPool3d(2)(ty.randn { 1, 1, 2, 4, 4 })
  ---@call nn.AdaptiveAvgPool1d(size)
  ---`ty.adaptive_avg_pool1d` as a layer.
  ---@example
  ---nn.AdaptiveAvgPool1d(2)(ty.randn { 1, 1, 4 })
  ---@call nn.AdaptiveAvgPool2d(size)
  ---`ty.adaptive_avg_pool2d` as a layer.
  ---@example
  ---nn.AdaptiveAvgPool2d(2)(ty.randn { 1, 1, 4, 4 })
  ---@call nn.AdaptiveAvgPool3d(size)
  ---`ty.adaptive_avg_pool3d` as a layer.
  ---@example
  ---nn.AdaptiveAvgPool3d(2)(ty.randn { 1, 1, 2, 4, 4 })
  ---@param size integer|integer[]
  function Pool:init(size) self.size = read_extent(name .. ": the size", size, axes, 1) end

  ---@param x tycho.Tensor
  ---@return tycho.Tensor
  function Pool:forward(x) return op(x, self.size) end

  return Pool
end

local MAX_OPTIONS =
  { stride = check.ANY, padding = check.ANY, dilation = check.ANY, ceil_mode = false }
local AVG_OPTIONS =
  { stride = check.ANY, padding = check.ANY, ceil_mode = false, count_include_pad = true }

local layers = {}
for axes = 1, 3 do
  local function add(make, layer, op, setting)
    local name = layer .. axes .. "d"
    layers[name] = make(name, ty[op .. axes .. "d"], axes, setting)
  end
  add(convolution, "Conv", "conv", false)
  add(convolution, "ConvTranspose", "conv_transpose", true)
  add(pooling, "MaxPool", "max_pool", MAX_OPTIONS)
  add(pooling, "AvgPool", "avg_pool", AVG_OPTIONS)
  add(adaptive_pooling, "AdaptiveMaxPool", "adaptive_max_pool")
  add(adaptive_pooling, "AdaptiveAvgPool", "adaptive_avg_pool")
end
return layers
