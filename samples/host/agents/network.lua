-- A small network, which finds out about the sides of the pitch.
local nn = ty.nn
local net = nn.Sequential { nn.Linear(2, 32), ty.relu, nn.Linear(32, 1) }
local optimizer = ty.optim.Adam(net, { lr = 0.005 })

local learn = ty.jit(function(balls, arrivals)
  local loss = nn.mse_loss(net(balls), arrivals)
  optimizer:step(ty.gradients(loss, net))
end)

return { act = net, learn = learn }
