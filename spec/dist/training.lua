-- One training run, for the ranks and for the single process that they must agree with.
local ty = require "tycho"
local nn = ty.nn

local Net = nn.module "Net"
function Net:init()
  self.words = nn.Embedding(40, 6, { sparse = true })
  self.hidden, self.head = nn.Linear(6, 16), nn.Linear(16, 3)
end
function Net:forward(x) return self.head(self.hidden(self.words(x)):tanh()) end

local function clip(grads) return (ty.clip_grad_norm(grads, 0.5)) end

local function loss_of(model, batch) return nn.cross_entropy(model(batch.x), batch.y) end

-- Each takes one pass over the batches. The last batch is a short one.
local WAYS = {
  eager = function(model, batches, update)
    for batch in batches do
      update(ty.grad(loss_of)(model, batch))
    end
  end,
  jit = function(model, batches, update, rank)
    local step = ty.jit(function(batch)
      local loss = loss_of(model, batch)
      if rank == 2 then loss:item() end
      update(ty.gradients(loss, model))
    end)
    for batch in batches do
      step(batch)
    end
  end,
  program = function(model, batches, update)
    local prog = ty.program(
      function() update(ty.gradients(loss_of(model, ty.read(batches)), model)) end
    )
    local ran, err
    repeat
      ran, err = pcall(prog.run, prog)
    until not ran
    assert(err.kind == "EOF", err)
  end,
}

---@param dist? table `ty.dist`; without it nothing of that is used
---@return table<string, tycho.Tensor> weights by way and path
return function(dist)
  local weights, rank = {}, dist and dist.rank or 1
  for _, way in ipairs { "eager", "jit", "program" } do
    ty.seed(7)
    local data = { x = ty.randint(1, 40, { 38 }), y = ty.randint(1, 3, { 38 }) }
    ty.seed(rank)
    local model = Net()
    local opt = way == "jit" and ty.optim.Adam(model) or ty.optim.SGD(model, { momentum = 0.9 })
    local batches, update
    if dist then
      opt = dist.data_parallel(opt, model, { bucket_bytes = 300, transform = clip })
      batches = dist.batches(data, { size = 8 // dist.size, shuffle = true })
      function update(grads) opt:step(grads) end
    else
      batches = ty.batches(data, { size = 8, shuffle = true })
      function update(grads) opt:step(clip(grads)) end
    end
    for epoch = 1, 3 do
      opt.lr = 0.1 / epoch
      WAYS[way](model, batches, update, rank)
    end
    for path, x in pairs(model:state_dict()) do
      weights[way .. "." .. path] = x
    end
  end
  return weights
end
