-- Help on ty.dist: rows of a call, what it does, and an example.
return {
  {
    "ty.dist.batches(data, { size = 1, shuffle = false, drop_last = false })",
    "This rank's share of the batches that `ty.batches` gives for `size * ty.dist.size`.",
    "for x in ty.dist.batches(ty.range(1, 6), { size = 2 }) do print(ty.dist.rank, x) end",
  },
  {
    "ty.dist.data_parallel(opt, model, { bucket_bytes = 4194304, overlap = true, transform? })",
    "Gives all ranks the weights of the first, and an optimizer whose `step` takes the mean of "
      .. "their gradients. `transform(grads)` may change that mean before `opt` gets it.",
    [[
local model = nn.Linear(2, 1)
local opt = ty.dist.data_parallel(ty.optim.SGD(model), model)
opt:step(ty.grad(function(m) return m(ty.ones { 1, 2 }):sum() end)(model))]],
  },
}
