-- Trains on all ranks of a job, or alone.  Usage: [mpirun -n 2] tycho distributed.lua
local ty = require "tycho"
local dist, nn = ty.dist, ty.nn

local BATCH, EPOCHS, ARMS = 96, 20, 3

-- Points on the arms of a spiral. The seed makes them the same on every rank.
local function spiral(count)
  local arm, radius = ty.randint(1, ARMS, { count }), ty.rand { count }
  local angle = arm * (2 * math.pi / ARMS) + radius * 5 + ty.randn { count } * 0.2
  return { x = ty.stack({ radius * angle:cos(), radius * angle:sin() }, 2), y = arm }
end

ty.seed(1)
local train, test = spiral(20 * BATCH), spiral(10 * BATCH)
local model =
  nn.Sequential { nn.Linear(2, 64), ty.tanh, nn.Linear(64, 64), ty.tanh, nn.Linear(64, ARMS) }
local opt = dist.data_parallel(ty.optim.Adam(model, { lr = 0.02 }), model)

local step = ty.jit(function(x, y)
  local loss = nn.cross_entropy(model(x), y)
  opt:step(ty.gradients(loss, model))
  return loss
end)

local function say(...)
  if dist.rank == 1 then print(string.format(...)) end
end

local share = math.max(1, BATCH // dist.size)
say("%d rank(s), each with %d points of a batch", dist.size, share)
local batches = dist.batches(train, { size = share, shuffle = true })
for epoch = 1, EPOCHS do
  local total = 0
  for batch in batches do
    total = total + step(batch.x, batch.y)
  end
  local loss = dist.all_reduce(total / #batches, { op = "mean" }) -- all ranks must call it
  if epoch % 5 == 0 then say("epoch %2d: loss %.3f", epoch, loss:item()) end
  opt.lr = opt.lr * 0.85
end

local right, seen = 0, 0
for batch in dist.batches(test, { size = share }) do
  right, seen = right + model(batch.x):argmax(2):eq(batch.y):sum(), seen + #batch.y
end
say("test accuracy %.1f%%", 100 * (dist.all_reduce(right) / dist.all_reduce(seen)):item())
