-- Fits an attention-based interatomic potential to Lennard-Jones clusters. Forces are minus the
-- gradient of its energy, and the loss is on those forces.  Usage: tycho potential.lua [STEPS]
local ty = require "tycho"
local nn = ty.nn

local CUTOFF, NEIGHBOURS, WIDTH, ROUNDS = 2.5, 12, 16, 2
local F64 = { dtype = "f64" }
local steps = math.tointeger(tonumber(arg[1] or "")) or 3000

-- Atoms near the sites of a cubic grid, their nearest neighbours, and the true forces.
local function cluster()
  local atoms = ty.randint(6, NEIGHBOURS + 1, {}):item()
  local sites = ty.randperm(18, { base = 0 })[{ { 1, atoms } }]
  local grid = ty.stack({ sites % 3, sites // 3 % 3, sites // 9 }, 2):to "f64"
  local positions = grid * 1.2 + (ty.rand({ atoms, 3 }, "f64") - 0.5) * 0.2
  local apart = positions:unsqueeze(2) - positions
  local squared = (apart ^ 2):sum(3)
  local inverse = ty.where(squared:gt(0), 1 / squared, 0)
  local strength = 24 * inverse * (2 * inverse ^ 6 - inverse ^ 3)
  return {
    positions = positions,
    neighbours = squared:argsort(2)[{ {}, { 2, -1 } }], -- the nearest is the atom itself
    forces = (strength:unsqueeze(3) * apart):sum(2),
  }
end

local function mlp(inputs, outputs)
  return nn.Sequential { nn.Linear(inputs, WIDTH, F64), ty.silu, nn.Linear(WIDTH, outputs, F64) }
end

local Potential = nn.module "Potential"
function Potential:init()
  self.embed, self.fit = mlp(2, WIDTH), mlp(WIDTH, 1)
  self.qkv, self.pair = nn.Linear(WIDTH, 3 * WIDTH, F64), nn.Linear(WIDTH, 1, F64)
end

-- Each neighbour is embedded by its distance, and the neighbours of an atom attend to each other,
-- gated by the angles between them. All fades to nothing at the cutoff.
function Potential:forward(positions, neighbours)
  local apart = positions[neighbours] - positions:unsqueeze(2)
  local distance = (apart ^ 2):sum(3, { keepdims = true }):sqrt()
  local fade = (1 - (distance / CUTOFF) ^ 4):relu() ^ 2
  local direction = apart / distance * fade
  local angles = direction:matmul(direction:transpose(2, 3))
  local function attend(round, g)
    local qkv = self.qkv(g):chunk(3, 3)
    local weights = (qkv[1]:matmul(qkv[2]:transpose(2, 3)) / WIDTH):softmax(3) * angles
    return round + 1, g + 0.1 * weights:matmul(qkv[3])
  end
  local embedded = self.embed(ty.concat({ distance - 1.2, distance ^ -6 }, 3))
  local _, g = ty.while_loop(function(round) return round:lt(ROUNDS) end, attend, 0, embedded)
  return self.pair(g * fade):sum() + self.fit((g * fade):sum(2) / NEIGHBOURS):sum()
end

local model = Potential()
local opt = ty.optim.Adam(model)

local force_loss = ty.jit(function(atoms)
  local energy = model(atoms.positions, atoms.neighbours)
  return nn.mse_loss(-ty.gradients(energy, atoms.positions), atoms.forces)
end)

local step = ty.jit(function(atoms)
  local loss = force_loss(atoms)
  opt:step((ty.clip_grad_norm(ty.gradients(loss, model), 1)))
  return loss
end)

local bar, losses = ty.progress(steps), {}
for i = 1, steps do
  opt.lr = 1e-2 * 0.01 ^ (i / steps)
  losses[i] = step(cluster()):item()
  bar:step(("loss %.4f"):format(losses[i]))
end
ty.plot.line(losses, { title = "loss", xlabel = "step", logy = true }):show()

local missed, of_zero, count = 0, 0, 200
for _ = 1, count do
  local unseen = cluster()
  missed = missed + force_loss(unseen):item() / count
  of_zero = of_zero + (unseen.forces ^ 2):mean():item() / count
end
print(("force error %.4f, of predicting zero %.4f"):format(math.sqrt(missed), math.sqrt(of_zero)))
