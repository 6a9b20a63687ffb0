-- Trains a small network on Fashion-MNIST.  Usage: tycho fashion_mlp.lua [FOLDER]
local ty = require "tycho"
local nn = ty.nn

local EPOCHS = 10
local train, test = dofile((arg[0]:match ".*/" or "") .. "fashion_data.lua")(arg[1])

ty.seed(1)
local model = nn.Sequential {
  function(pixels) return pixels:flatten(2, 3) / 255 end,
  nn.Linear(784, 256),
  ty.relu,
  nn.Linear(256, 128),
  ty.relu,
  nn.Linear(128, 10),
}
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
    total, count = total + step(batch.images, batch.labels):item(), count + 1
    bar:step(("loss %.3f"):format(total / count))
  end
  losses[epoch] = total / count
  opt.lr = opt.lr * 0.8
end
ty.plot.line(losses, { title = "loss", xlabel = "epoch" }):show()

local accuracy = model(test.images):argmax(2):eq(test.labels):mean()
print(("test accuracy %.1f%%"):format(100 * accuracy:item()))
