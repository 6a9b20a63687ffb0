-- Trains a small network on Fashion-MNIST.  Usage: tycho fashion_mlp.lua [FOLDER]
local ty = require "tycho"
local nn = ty.nn

local folder = arg[1] or "/usr/share/datasets/fashion-mnist"
local EPOCHS = 10

-- The files may have been unpacked.
local function read(name)
  for _, path in ipairs { folder .. "/" .. name, folder .. "/" .. name .. ".gz" } do
    local found <close> = io.open(path)
    if found then return ty.load(path) end
  end
  io.stderr:write(("There is no %s or %s.gz in %s.\n"):format(name, name, folder))
  io.stderr:write "Name the folder that holds the four files of Fashion-MNIST.\n"
  os.exit(1)
end

local function dataset(prefix)
  return {
    images = read(prefix .. "-images-idx3-ubyte"):flatten(2, 3),
    labels = read(prefix .. "-labels-idx1-ubyte") + 1, -- the files count classes from 0
  }
end

local train, test = dataset "train", dataset "t10k"

ty.seed(1)
local model = nn.Sequential {
  function(pixels) return pixels / 255 end,
  nn.Linear(784, 256),
  ty.relu,
  nn.Linear(256, 128),
  ty.relu,
  nn.Linear(128, 10),
}
local rate = ty.state(ty.tensor(1e-3)) -- a variable, so that the program sees it change
local opt = ty.optim.Adam(model, { lr = rate })

local step = ty.program(function()
  local images = ty.data("images", { "batch", 784 }, "u8")
  local labels = ty.data("labels", { "batch" }, "u8")
  local loss = nn.cross_entropy(model(images), labels)
  opt:step(ty.gradients(loss, model))
  return loss
end)

for epoch = 1, EPOCHS do
  local batches = ty.batches(train, { size = 64, shuffle = true })
  local bar = ty.progress(#batches, { label = ("epoch %2d/%d"):format(epoch, EPOCHS) })
  local total, count = 0, 0
  for batch in batches do
    total, count = total + step:run(batch):item(), count + 1
    bar:step(("loss %.3f"):format(total / count))
  end
  rate:assign(rate * 0.8)
end

local accuracy = model(test.images):argmax(2):eq(test.labels):mean()
print(("test accuracy %.1f%%"):format(100 * accuracy:item()))
