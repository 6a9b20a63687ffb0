-- Wrote checkpoint.safetensors and from_0.safetensors, with the first release.
local ty = require "tycho"
local nn = ty.nn

local function filled(layer, value)
  for _, parameter in pairs(layer:parameters()) do
    parameter:assign(ty.full(parameter.shape, value, parameter.dtype))
  end
  return layer
end

local inner = nn.Linear(2, 2, { dtype = "bf16" })
local model = nn.Sequential {
  filled(nn.Linear(2, 2, { dtype = "bf16" }), 1),
  nn.BatchNorm1d(2, { dtype = "bf16" }),
  function(x) return inner(x) end,
}
local opt = ty.optim.Adam(model, { lr = 0.25, betas = { 0.5, 0.75 } })
opt:step(ty.map(ty.ones_like, model))
model[2].running_mean:assign(ty.tensor({ 3, 4 }, "bf16"))
local batches = ty.batches(ty.range(1, 6), { size = 2 })
batches()
local run = { model = model, opt = opt, batches = batches, epoch = 7, name = "a b" }
ty.save_checkpoint("checkpoint.safetensors", run)

local net = nn.Sequential { filled(nn.Linear(1, 1), 1), filled(nn.Linear(1, 1), 2) }
net:load_state_dict(net:state_dict { base = 0 }, { base = 0 })
ty.save("from_0.safetensors", net)
