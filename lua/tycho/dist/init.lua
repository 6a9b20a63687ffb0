-- Training on several processes. Under mpirun, loading this waits for all ranks to do so.
local core = require "tycho.core"

local rank, size = core.join()

---@class tycho.dist
---@field [string] any the collectives of docs/ops.md
local dist = {
  rank = rank,
  size = size,
  batches = core.entry(require "tycho.dist.batches"),
  data_parallel = core.entry(require "tycho.dist.parallel"),
}

for name, op in pairs(core.dist_ops) do
  dist[name] = op
end

return dist
