-- A graph convolutional network finds the communities of a random graph, from noisy features and
-- the labels of a tenth of the nodes. The adjacency matrix is sparse.
local ty = require "tycho"
local nn = ty.nn

local NODES, CLASSES, EDGES, KNOWN = 2000, 4, 10000, 200

-- Node i is in community i % CLASSES, and four edges in five stay inside one.
local nodes = ty.range(1, NODES)
local labels = nodes % CLASSES + 1
local from = ty.randint(1, NODES, { EDGES })
local hop = ty.randint(1, NODES // CLASSES, { EDGES })
  * ty.where(ty.rand({ EDGES }):lt(0.8), CLASSES, 1)
local to = (from - 1 + hop) % NODES + 1
local features = labels:one_hot(CLASSES) + ty.randn { NODES, CLASSES }

-- Each node takes the mean of itself and its neighbours.
local rows, columns = ty.concat { from, to, nodes }, ty.concat { to, from, nodes }
local degree = ty.zeros({ NODES }):index_add(1, rows, ty.ones { #rows })
local adjacency =
  ty.sparse.coo(ty.stack { rows, columns }, 1 / degree[rows], { NODES, NODES }):to_csr()
local function spread(x) return adjacency:matmul(x) end

local model =
  nn.Sequential { nn.Linear(CLASSES, 16), spread, ty.relu, nn.Linear(16, CLASSES), spread }
local opt = ty.optim.Adam(model, { lr = 0.02 })
local known, unknown = { { 1, KNOWN } }, { { KNOWN + 1, NODES } }

local step = ty.jit(function()
  local loss = nn.cross_entropy(model(features)[known], labels[known])
  opt:step(ty.gradients(loss, model))
  return loss
end)
local losses = {}
for i = 1, 200 do
  losses[i] = step():item()
end
ty.plot.line(losses, { title = "loss", xlabel = "step", logy = true }):show()

local function accuracy(scores) return 100 * scores:argmax(2):eq(labels)[unknown]:mean():item() end
print(("from the features alone %.1f%%"):format(accuracy(features)))
print(("test accuracy %.1f%%"):format(accuracy(model(features))))
