-- A physics-informed network: it learns the temperature u(x, t) of a rod from no data, only from
-- the heat equation u_t = K u_xx, with u = sin(pi x) at the start and u = 0 at both ends.
-- Usage: tycho heat.lua [STEPS]
local ty = require "tycho"
local nn = ty.nn

local K, POINTS, STEPS = 0.1, 128, tonumber(arg[1]) or 2000

local net =
  nn.Sequential { nn.Linear(2, 32), ty.tanh, nn.Linear(32, 32), ty.tanh, nn.Linear(32, 1) }

---This form meets the conditions at the start and at the ends, whatever the network gives.
local function u(x, t)
  return (math.pi * x):sin() + t * x * (1 - x) * net(ty.stack({ x, t }, 2)):squeeze(2)
end

local opt, rate = ty.optim.Adam(net), ty.optim.cosine_decay(0.02, STEPS)
local step = ty.jit(function()
  local x, t = ty.rand { POINTS }, ty.rand { POINTS }
  -- Each value depends on its own point alone, so the gradient of the sum has the slope at each.
  local slope = ty.gradients(u(x, t):sum(), { x = x, t = t })
  local curvature = ty.gradients(slope.x:sum(), x)
  local loss = nn.mse_loss(slope.t, K * curvature)
  opt:step(ty.gradients(loss, net))
  return loss
end)

local losses = {}
for i = 1, STEPS do
  opt.lr = rate(i)
  losses[i] = step():item()
end
ty.plot.line(losses, { title = "loss", xlabel = "step", logy = true }):show()

local x = ty.linspace(0, 1, 101)
local exact = (math.pi * x):sin() * math.exp(-K * math.pi ^ 2)
print(("largest error at t = 1: %.5f"):format((u(x, ty.ones_like(x)) - exact):abs():max():item()))
