-- Trains a convolutional network on Fashion-MNIST.  Usage: tycho fashion_cnn.lua [FOLDER]
local ty = require "tycho"
local nn = ty.nn

local EPOCHS = 3
local train, test = dofile((arg[0]:match ".*/" or "") .. "fashion_data.lua")(arg[1])

local model = nn.Sequential {
  function(pixels) return (pixels:unsqueeze(2) / 255 - 0.29) / 0.35 end,
  nn.Conv2d(1, 16, 3, { padding = 1 }),
  nn.MaxPool2d(2),
  ty.relu,
  nn.Conv2d(16, 32, 3, { padding = 1 }),
  nn.MaxPool2d(2),
  ty.relu,
  nn.Flatten(),
  nn.Linear(32 * 7 * 7, 128),
  ty.relu,
  nn.Linear(128, 10),
}
local opt = ty.optim.AdamW(model)

local step = ty.jit(function(images, labels)
  local loss = nn.cross_entropy(model(images), labels)
  opt:step(ty.gradients(loss, model))
  return loss
end)

local batches = ty.batches(train, { size = 64, shuffle = true })
local steps, losses = EPOCHS * #batches, {}
local bar = ty.progress(steps)
for _ = 1, EPOCHS do
  for batch in batches do
    opt.lr = 3e-3 * (1 - #losses / steps)
    losses[#losses + 1] = step(batch.images, batch.labels):item()
    bar:step(("loss %.3f"):format(losses[#losses]))
  end
end
ty.plot.line(losses, { title = "loss", xlabel = "step", logy = true }):show()

local predict = ty.jit(function(images) return model(images):argmax(2) end)
local right = 0
for batch in ty.batches(test, { size = 500 }) do
  right = right + predict(batch.images):eq(batch.labels):sum():item()
end
print(("test accuracy %.1f%%"):format(100 * right / #test.labels))
