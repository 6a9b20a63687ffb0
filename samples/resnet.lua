-- Says what is in PNG or JPEG files, with a ResNet. The names of the classes come from the model's
-- config.json if it has them, or from a file with one on each line; else a class is its line there.
package.path = (arg[0]:match "^(.*)/" or ".") .. "/?.lua;" .. package.path
local ResNet = require "models.resnet"
local ty = require "tycho"

local options, refuse = require "options"(
  "resnet.lua IMAGE... [--labels FILE] [--top N] [--model NAME|FOLDER]",
  { labels = false, top = 5, model = "timm/resnet18.a1_in1k" }
)
if #options == 0 then refuse "give an image" end

local model = ResNet.load(options.model)
local names, classes = model.config.label_names or {}, model.config.num_classes
if options.labels then
  local file <close>, problem = io.open(options.labels)
  if not file then refuse(problem) end
  names = {}
  for name in (file:read "a" or ""):gsub("^\u{FEFF}", ""):gmatch "[^\r\n]+" do
    names[#names + 1] = name
  end
  local mismatch = ("%s has %d names for %d classes"):format(options.labels, #names, classes)
  if #names ~= classes then refuse(mismatch) end
end

for _, path in ipairs(options) do
  local image = ty.load(path)
  if image.dtype ~= "u8" or image.ndim ~= 3 then refuse(path .. " is not an image") end
  local chances, found = model:classify(image):softmax(1):topk(math.min(options.top, classes))
  print(path)
  for i, class in ipairs(found:totable()) do
    print(("%6.1f%%  %s"):format(100 * chances[i]:item(), names[class] or "class " .. class))
  end
end
