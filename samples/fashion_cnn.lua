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
local rate = ty.state(ty.tensor(0.0))
local opt = ty.optim.AdamW(model, { lr = rate })

local step = ty.program(function()
  local logits = model(ty.data("images", { "batch", 28, 28 }, "u8")):named "logits"
  local loss = nn.cross_entropy(logits, ty.data("labels", { "batch" }, "u8"))
  opt:step(ty.gradients(loss, model))
  return loss
end)

local batches = ty.batches(train, { size = 64, shuffle = true })
local steps, losses = EPOCHS * #batches, {}
local bar = ty.progress(steps)
for _ = 1, EPOCHS do
  for batch in batches do
    rate:assign(3e-3 * (1 - #losses / steps))
    losses[#losses + 1] = step:run(batch):item()
    bar:step(("loss %.3f"):format(losses[#losses]))
  end
end
ty.plot.line(losses, { title = "loss", xlabel = "step", logy = true }):show()

local right = 0
for batch in ty.batches(test, { size = 500 }) do
  local logits = step:run({ images = batch.images }, { fetch = { "logits" } }).logits
  right = right + logits:argmax(2):eq(batch.labels):sum():item()
end
print(("test accuracy %.1f%%"):format(100 * right / #test.labels))
