-- ResNet-18 and ResNet-34 from timm's weights, and timm's way from an image to their input.
local ty = require "tycho"

local DEPTHS = { resnet18 = { 2, 2, 2, 2 }, resnet34 = { 3, 4, 6, 3 } }

local ResNet = {}
ResNet.__index = ResNet

local function build(depths, w, x)
  -- A batch norm that no longer learns only scales and shifts, which the convolution can do.
  local function conv(input, name, norm, stride)
    local scale = w[norm .. ".weight"] * (w[norm .. ".running_var"] + 1e-5):rsqrt()
    local shift = w[norm .. ".bias"] - w[norm .. ".running_mean"] * scale
    local weight = w[name .. ".weight"] * scale:reshape { -1, 1, 1, 1 }
    return input:conv2d(weight, shift, { stride = stride, padding = weight:size(3) // 2 })
  end

  x = conv(x, "conv1", "bn1", 2):relu():max_pool2d(3, { stride = 2, padding = 1 })
  for stage, depth in ipairs(depths) do
    for i = 1, depth do
      local block, stride = ("layer%d.%d."):format(stage, i - 1), stage > 1 and i == 1 and 2 or 1
      local y = conv(x, block .. "conv1", block .. "bn1", stride):relu()
      if stride > 1 then x = conv(x, block .. "downsample.0", block .. "downsample.1", stride) end
      x = (x + conv(y, block .. "conv2", block .. "bn2", 1)):relu()
    end
  end
  return x:mean({ 3, 4 }):matmul(w["fc.weight"]:transpose(1, 2)) + w["fc.bias"]
end

---`model.program` takes `images` of `[batch, 3, height, width]`, and gives their logits.
---@param source string a name on the hub, or a folder
function ResNet.load(source)
  local config = ty.hub.json(ty.hub.file(source, "config.json"))
  local depths = DEPTHS[config.architecture] or error(source .. " is no ResNet-18 or 34 of timm", 2)
  local tensors = ty.load(ty.hub.file(source, "model.safetensors"))
  local weights = setmetatable({}, {
    __index = function(_, name)
      return (tensors[name] or error(("%s has no weight %s"):format(source, name), 2)):to "f32"
    end,
  })
  local shape = { "batch", table.unpack(config.pretrained_cfg.input_size) }
  local program = ty.program(function() return build(depths, weights, ty.data("images", shape)) end)
  return setmetatable({ config = config, program = program }, ResNet)
end

-- Scales an axis to `length` and keeps its middle `kept`, by Pillow's bicubic filter: that
-- widens as an image shrinks, has weights of 22 bits, and gives whole levels.
local function resample(x, axis, length, kept)
  local size, margin = x:size(axis), (length - kept) // 2
  if (length - kept) % 2 == 1 then margin = margin + margin % 2 end -- a half rounds to even
  local centres = (ty.range(margin + 1, margin + kept, 1, "f64") - 0.5) * (size / length)
  local pixels = ty.range(1, size, 1, "f64"):unsqueeze(2) - 0.5
  local d = ((pixels - centres):abs() / math.max(size / length, 1)):minimum(2)
  local filter = ty.where(d:lt(1), (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
  filter = (filter / filter:sum(1) * 2 ^ 22):round() / 2 ^ 22
  local mixed = axis == 3 and x:matmul(filter) or filter:transpose(1, 2):matmul(x)
  return (mixed + 0.5):floor():clamp(0, 255)
end

---Makes `[3, size, size]` of an image as `ty.load` gives it: scaled, cropped and normalised.
function ResNet:prepare(image)
  local settings, height, width = self.config.pretrained_cfg, image:size(1), image:size(2)
  local size = settings.input_size[2]
  local short, scaled = math.min(height, width), math.floor(size / settings.crop_pct)
  local rgb = image:take(3, ty.tensor(image:size(3) < 3 and { 1, 1, 1 } or { 1, 2, 3 }))
  local x = rgb:permute({ 3, 1, 2 }):to "f64"
  local rows, columns = height * scaled // short, width * scaled // short
  -- Each pass rounds, so the order shows. Pillow 13 begins with the rows of a tall image.
  if height - rows > math.max(2 * (width - columns), 0) then
    x = resample(resample(x, 2, rows, size), 3, columns, size)
  else
    x = resample(resample(x, 3, columns, size), 2, rows, size)
  end
  local mean, std = ty.tensor(settings.mean, "f32"), ty.tensor(settings.std, "f32")
  return (x:to "f32" / 255 - mean:reshape { 3, 1, 1 }) / std:reshape { 3, 1, 1 }
end

---The logits of one image.
function ResNet:classify(image)
  return self.program:run({ images = self:prepare(image):unsqueeze(1) })[1]
end

return ResNet
