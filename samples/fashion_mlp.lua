-- Trains a small network on Fashion-MNIST.
local ty = require "tycho"
local nn = ty.nn

local EPOCHS = 10
local here = arg[0]:match ".*/" or ""
local options = dofile(here .. "options.lua")("tycho fashion_mlp.lua [--place gpu] [FOLDER]", { place = "cpu" })
local train, test = dofile(here .. "fashion_data.lua")(options[1])
local place = options.place

ty.seed(1)
local model = nn.Sequential {
  function(pixels) return pixels:flatten(2, 3) / 255 end,
  nn.Linear(784, 256),
  ty.relu,
  nn.Linear(256, 128),
  ty.relu,
  nn.Linear(128, 10),
}
model:to(place)
local opt = ty.optim.Adam(model, { lr = 1e-3 })

local step = ty.jit(function(images, labels)
  local loss = nn.cross_entropy(model(images), labels)
  opt:step(ty.gradients(loss, model))
  return loss
end)

local losses = {}
for epoch = 1, EPOCHS do
  local batches = ty.batches(train, { size = 64, shuffle = true })
  local bar = ty.progress(#batches, { label = ("epoch %2d/%d"):format(epoch, EPOCHS) })
  local total, count = 0, 0
  for batch in batches do
    local loss = step(batch.images:to(place), batch.labels:to(place))
    total, count = total + loss:item(), count + 1
    bar:step(("loss %.3f"):format(total / count))
  end
  losses[epoch] = total / count
  opt.lr = opt.lr * 0.8
end
ty.plot.line(losses, { title = "loss", xlabel = "epoch" }):show()

local accuracy = model(test.images:to(place)):argmax(2):to("cpu"):eq(test.labels):mean()
print(("test accuracy %.1f%%"):format(100 * accuracy:item()))
