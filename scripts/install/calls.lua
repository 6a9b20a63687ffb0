-- For lua-language-server, which must flag the lines that name a diagnostic, and no others.
local nn = require "tycho.nn"
local ty = require "tycho"

local x = ty.randn({ 4, 3 }, "f64")
local model = nn.Sequential { nn.Linear(3, 2, { bias = false }), ty.relu }
local opt = ty.optim.Adam(model, { lr = 1e-3 })
local values, indices = (2 * x + x[1]):topk(2)
local prog = ty.program(function() return ty.data("x", { "batch", 3 }):sum { keepdims = true } end)

opt:step(ty.gradients(nn.mse_loss(model(x), values), model))
print(indices.shape[1] + x:sum({ 1, 2 }):item(), ty.range(1, 5, "f32"), prog:ops()[1].line)
ty.save("model.npz", model)

x:reshape "flat" -- param-type-mismatch
ty.zeros({ 2 }, "float32") -- param-type-mismatch
ty.matmul(x) -- missing-parameter
ty.relu(x, x) -- redundant-parameter
x:rleu() -- undefined-field
indices:softmax "last" -- param-type-mismatch
model(x):transpoze() -- undefined-field
nn.Linear("3", 2) -- param-type-mismatch
ty.optim.Adamm(model) -- undefined-field
opt:step() -- missing-parameter
prog:op "first" -- param-type-mismatch
ty.load(42) -- param-type-mismatch
