-- Trains a variational autoencoder on Fashion-MNIST, and draws clothes that it makes up.
-- Usage: tycho vae.lua [FOLDER]
local ty = require "tycho"
local nn = ty.nn

local EPOCHS, LATENT = 5, 16
local train = dofile((arg[0]:match ".*/" or "") .. "fashion_data.lua")(arg[1])

local VAE = nn.module "VAE"
function VAE:init()
  self.encoder = nn.Sequential { nn.Linear(784, 256), ty.relu, nn.Linear(256, 2 * LATENT) }
  self.decoder = nn.Sequential { nn.Linear(LATENT, 256), ty.relu, nn.Linear(256, 784) }
end

---Gives the negative of the evidence lower bound, for each image on average.
function VAE:forward(x)
  local mean, log_var = table.unpack(self.encoder(x):chunk(2, -1))
  local z = mean + (log_var / 2):exp() * ty.randn(mean.shape)
  local misfit = nn.bce_with_logits(self.decoder(z), x, { reduction = "sum" })
  local divergence = (mean ^ 2 + log_var:exp() - log_var - 1):sum() / 2
  return (misfit + divergence) / #x
end

local model = VAE()
local opt = ty.optim.Adam(model, { lr = 2e-3 })
local step = ty.jit(function(images)
  local loss = model(images:flatten(2) / 255)
  opt:step(ty.gradients(loss, model))
  return loss
end)

local batches = ty.batches(train.images, { size = 128, shuffle = true })
for epoch = 1, EPOCHS do
  local total = 0
  for images in batches do
    total = total + step(images):item()
  end
  print(("epoch %d: loss %.1f"):format(epoch, total / #batches))
end

local drawn = model.decoder(ty.randn { 3, LATENT }):sigmoid():reshape { 3, 28, 28 }
ty.plot.image(drawn:transpose(1, 2):flatten(2), { title = "drawn from the prior" }):show()
