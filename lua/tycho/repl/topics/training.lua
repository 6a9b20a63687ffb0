-- Help on modules, layers and optimizers: rows of a call, what it does, and an example.
local MODEL = "local m = nn.Sequential { nn.Linear(2, 3), nn.Dropout() }\n"
local OPTIMIZER = "local w = ty.param(ty.ones { 2 })\nlocal opt = ty.optim.Adam(w, { lr = 0.1 })\n"

local BATCHES = [[
local batches = ty.batches(ty.range(1, 6), { size = 2 })
ty.read(batches)
]]

return {
  {
    "nn.module(name)",
    "Makes a class. Calling it makes a module and runs `init`; calling the module runs "
      .. "`forward`.",
    [[
local Block = nn.module "Block"
function Block:init(width) self.fc = nn.Linear(width, width) end
function Block:forward(x) return x + self.fc(x):relu() end
Block(4)(ty.ones { 2, 4 })]],
  },
  {
    "m:forward(...)",
    "What calling the module runs. Call the module itself, so that errors name the layer.",
    [[
local Double = nn.module "Double"
function Double:forward(x) return x * 2 end
Double()(ty.ones { 2 })]],
  },
  {
    "m:init(...)",
    "What calling the class runs. It computes at once, even while a program is being built.",
    [[
local Scale = nn.module "Scale"
function Scale:init(width) self.weight = ty.param(ty.ones { width }) end
Scale(3)]],
  },
  {
    "m:parameters({ base = 1 })",
    "The variables that are trained, by path.",
    MODEL .. "m:parameters()",
  },
  {
    "m:train()",
    "Sets `training` in the module and all inside it, and gives the module.",
    MODEL .. "m:train()(ty.ones { 2 })",
  },
  {
    "m:eval()",
    "Clears `training` in the module and all inside it, and gives the module.",
    MODEL .. "m:eval()(ty.ones { 2 })",
  },
  {
    "m:to(dtype_or_place)",
    "Converts the variables in place. Optimizers follow.",
    MODEL .. 'm:to("f64"):parameters()',
  },
  {
    "m:requires_grad(trained)",
    "With false, takes the variables of the module out of every `parameters()`.",
    MODEL .. "m:requires_grad(false):parameters()",
  },
  {
    "m:state_dict({ base? })",
    "The present values of all variables, by path. Layers count as they did in what was loaded.",
    MODEL .. "m:state_dict()",
  },
  {
    "m:load_state_dict(tensors, { base?, strict = true, ignore = {} })",
    "Assigns all variables, or after an error none. Names from PyTorch need `base = 0`; "
      .. "`ignore` lists Lua patterns.",
    MODEL .. "m:load_state_dict(m:state_dict())",
  },
  {
    "nn.Sequential(layers)",
    "Applies modules and functions in order.",
    "nn.Sequential { nn.Linear(4, 8), ty.relu, nn.Linear(8, 2) }(ty.randn { 3, 4 })",
  },
  {
    'nn.Linear(inputs, outputs, { bias = true, dtype = "f32" })',
    "`x` times the transposed `weight`, plus `bias`, on the last axis.",
    "nn.Linear(4, 2)(ty.randn { 3, 4 })",
  },
  {
    'nn.Embedding(count, width, { base = 1, sparse = false, dtype = "f32" })',
    "Looks up rows of `weight`. With `sparse`, its gradient is selected rows.",
    "nn.Embedding(10, 4)(ty.tensor { 1, 10 })",
  },
  {
    "nn.Flatten({ from = 2, to = -1 })",
    "Merges these axes.",
    "nn.Flatten()(ty.ones { 2, 2, 3 })",
  },
  {
    "nn.Dropout(p = 0.5)",
    "`ty.dropout` in training, and else nothing.",
    "nn.Dropout(0.25)(ty.ones { 8 })",
  },
  {
    'nn.LayerNorm(shape, { eps = 1e-5, elementwise_affine = true, bias = true, dtype = "f32" '
      .. "})",
    "Normalises the last axes. `shape` is a size or a list.",
    "nn.LayerNorm(4)(ty.randn { 2, 4 })",
  },
  {
    'nn.RMSNorm(shape, { eps?, elementwise_affine = true, dtype = "f32" })',
    "Divides the last axes by their root mean square.",
    "nn.RMSNorm(4)(ty.randn { 2, 4 })",
  },
  {
    'nn.BatchNorm1d(channels, { eps = 1e-5, momentum = 0.1, affine = true, dtype = "f32" })',
    "Normalises axis 2: in training by the batch, and else by the statistics that training "
      .. "has kept.",
    "nn.BatchNorm1d(3)(ty.randn { 4, 3 })",
  },
  {
    'nn.BatchNorm2d(channels, { eps = 1e-5, momentum = 0.1, affine = true, dtype = "f32" })',
    "`nn.BatchNorm1d` for `[batch, channels, height, width]`.",
    "nn.BatchNorm2d(3)(ty.randn { 2, 3, 2, 2 })",
  },
  {
    'nn.BatchNorm3d(channels, { eps = 1e-5, momentum = 0.1, affine = true, dtype = "f32" })',
    "`nn.BatchNorm1d` for `[batch, channels, depth, height, width]`.",
    "nn.BatchNorm3d(2)(ty.randn { 2, 2, 1, 2, 2 })",
  },
  {
    "nn.Conv1d(inputs, outputs, size, { stride = 1, padding = 0, dilation = 1, groups = 1, "
      .. "bias = true })",
    "`ty.conv1d` with its own `weight` and `bias`.",
    "nn.Conv1d(3, 2, 2, { stride = 2 })(ty.randn { 1, 3, 4 })",
  },
  {
    "nn.Conv2d(inputs, outputs, size, { stride = 1, padding = 0, dilation = 1, groups = 1, "
      .. "bias = true })",
    "`ty.conv2d` with its own `weight` and `bias`.",
    "nn.Conv2d(3, 2, 2, { stride = 2 })(ty.randn { 1, 3, 4, 4 })",
  },
  {
    "nn.Conv3d(inputs, outputs, size, { stride = 1, padding = 0, dilation = 1, groups = 1, "
      .. "bias = true })",
    "`ty.conv3d` with its own `weight` and `bias`.",
    "nn.Conv3d(3, 2, 2, { stride = 2 })(ty.randn { 1, 3, 2, 4, 4 })",
  },
  {
    "nn.ConvTranspose1d(inputs, outputs, size, { stride = 1, padding = 0, "
      .. "output_padding = 0, dilation = 1, groups = 1, bias = true })",
    "`ty.conv_transpose1d` with its own `weight` and `bias`.",
    "nn.ConvTranspose1d(3, 1, 2)(ty.randn { 1, 3, 4 })",
  },
  {
    "nn.ConvTranspose2d(inputs, outputs, size, { stride = 1, padding = 0, "
      .. "output_padding = 0, dilation = 1, groups = 1, bias = true })",
    "`ty.conv_transpose2d` with its own `weight` and `bias`.",
    "nn.ConvTranspose2d(3, 1, 2)(ty.randn { 1, 3, 4, 4 })",
  },
  {
    "nn.ConvTranspose3d(inputs, outputs, size, { stride = 1, padding = 0, "
      .. "output_padding = 0, dilation = 1, groups = 1, bias = true })",
    "`ty.conv_transpose3d` with its own `weight` and `bias`.",
    "nn.ConvTranspose3d(3, 1, 2)(ty.randn { 1, 3, 2, 4, 4 })",
  },
  {
    "nn.MaxPool1d(size, { stride?, padding = 0, ceil_mode = false, dilation = 1 })",
    "`ty.max_pool1d` as a layer.",
    "nn.MaxPool1d(2)(ty.randn { 1, 1, 4 })",
  },
  {
    "nn.MaxPool2d(size, { stride?, padding = 0, ceil_mode = false, dilation = 1 })",
    "`ty.max_pool2d` as a layer.",
    "nn.MaxPool2d(2)(ty.randn { 1, 1, 4, 4 })",
  },
  {
    "nn.MaxPool3d(size, { stride?, padding = 0, ceil_mode = false, dilation = 1 })",
    "`ty.max_pool3d` as a layer.",
    "nn.MaxPool3d(2)(ty.randn { 1, 1, 2, 4, 4 })",
  },
  {
    "nn.AvgPool1d(size, { stride?, padding = 0, ceil_mode = false, count_include_pad = true })",
    "`ty.avg_pool1d` as a layer.",
    "nn.AvgPool1d(2)(ty.randn { 1, 1, 4 })",
  },
  {
    "nn.AvgPool2d(size, { stride?, padding = 0, ceil_mode = false, count_include_pad = true })",
    "`ty.avg_pool2d` as a layer.",
    "nn.AvgPool2d(2)(ty.randn { 1, 1, 4, 4 })",
  },
  {
    "nn.AvgPool3d(size, { stride?, padding = 0, ceil_mode = false, count_include_pad = true })",
    "`ty.avg_pool3d` as a layer.",
    "nn.AvgPool3d(2)(ty.randn { 1, 1, 2, 4, 4 })",
  },
  {
    "nn.AdaptiveMaxPool1d(size)",
    "`ty.adaptive_max_pool1d` as a layer.",
    "nn.AdaptiveMaxPool1d(2)(ty.randn { 1, 1, 4 })",
  },
  {
    "nn.AdaptiveMaxPool2d(size)",
    "`ty.adaptive_max_pool2d` as a layer.",
    "nn.AdaptiveMaxPool2d(2)(ty.randn { 1, 1, 4, 4 })",
  },
  {
    "nn.AdaptiveMaxPool3d(size)",
    "`ty.adaptive_max_pool3d` as a layer.",
    "nn.AdaptiveMaxPool3d(2)(ty.randn { 1, 1, 2, 4, 4 })",
  },
  {
    "nn.AdaptiveAvgPool1d(size)",
    "`ty.adaptive_avg_pool1d` as a layer.",
    "nn.AdaptiveAvgPool1d(2)(ty.randn { 1, 1, 4 })",
  },
  {
    "nn.AdaptiveAvgPool2d(size)",
    "`ty.adaptive_avg_pool2d` as a layer.",
    "nn.AdaptiveAvgPool2d(2)(ty.randn { 1, 1, 4, 4 })",
  },
  {
    "nn.AdaptiveAvgPool3d(size)",
    "`ty.adaptive_avg_pool3d` as a layer.",
    "nn.AdaptiveAvgPool3d(2)(ty.randn { 1, 1, 2, 4, 4 })",
  },
  {
    'nn.MultiheadAttention(width, heads, { bias = true, dtype = "f32" })',
    "`m(query, key?, value?, { causal, mask })` attends over `[batch, time, width]`. `true` "
      .. "in a `bool` mask means attend, and a mask of floats is added to the scores.",
    "nn.MultiheadAttention(4, 2)(ty.randn { 1, 3, 4 }, { causal = true })",
  },
  {
    "nn.LSTM(inputs, hidden, { num_layers = 1, bias = true, bidirectional = false })",
    "`m(x, state?)` on `[batch, time, inputs]` gives the outputs and the last state, `{ h, c "
      .. "}`.",
    "nn.LSTM(3, 4)(ty.randn { 1, 5, 3 })",
  },
  {
    "nn.GRU(inputs, hidden, { num_layers = 1, bias = true, bidirectional = false })",
    "`m(x, h?)` on `[batch, time, inputs]` gives the outputs and the last state.",
    "nn.GRU(3, 4)(ty.randn { 1, 5, 3 })",
  },
  {
    "ty.optim.SGD(params, { lr = 1e-3, momentum = 0, nesterov = false, weight_decay = 0 })",
    "Gradient descent on a parameter, a module or a nested table of them.",
    [[
local w = ty.param(ty.tensor(1.0))
local opt = ty.optim.SGD(w, { lr = 0.1 })
opt:step(ty.grad(function(x) return x * x end)(w))
print(w)]],
  },
  {
    "ty.optim.Adam(params, { lr = 1e-3, betas = { 0.9, 0.999 }, eps = 1e-8, weight_decay = 0 "
      .. "})",
    "Adam, on a parameter, a module or a nested table of them. Weight decay joins the "
      .. "gradient.",
    [[
local w = ty.param(ty.tensor(1.0))
local opt = ty.optim.Adam(w, { lr = 0.1 })
opt:step(ty.grad(function(x) return x * x end)(w))
print(w)]],
  },
  {
    "ty.optim.AdamW(params, { lr = 1e-3, betas = { 0.9, 0.999 }, eps = 1e-8, weight_decay = "
      .. "0.01 })",
    "Adam, with a weight decay that shrinks the parameter itself.",
    [[
local w = ty.param(ty.tensor(1.0))
local opt = ty.optim.AdamW(w, { lr = 0.1, weight_decay = 0.5 })
opt:step(ty.grad(function(x) return x * x end)(w))
print(w)]],
  },
  {
    "opt:step(grads)",
    "Updates the parameters. The gradients must have exactly their keys, shapes and dtypes.",
    OPTIMIZER .. "opt:step(ty.tensor { 1.0, -1 })",
  },
  {
    "opt:state_dict()",
    "`lr`, `steps` and the moments of each parameter, by name.",
    OPTIMIZER .. "opt:state_dict()",
  },
  {
    "opt:load_state_dict(tensors)",
    "Goes back to what `opt:state_dict` gave.",
    OPTIMIZER .. "opt:load_state_dict(opt:state_dict())",
  },
  {
    "ty.optim.step_decay(lr, period, { gamma = 0.1 })",
    "A function from a step to `lr`, multiplied by `gamma` after each `period` steps.",
    "ty.optim.step_decay(1, 10)(11)",
  },
  {
    "ty.optim.exponential_decay(lr, gamma)",
    "A function from a step to `lr`, multiplied by `gamma` after each step.",
    "ty.optim.exponential_decay(1, 0.5)(3)",
  },
  {
    "ty.optim.cosine_decay(lr, steps, { min_lr = 0 })",
    "A function from a step to a rate that falls along half a cosine.",
    "ty.optim.cosine_decay(1, 100)(51)",
  },
  {
    "ty.optim.linear_warmup(after, steps)",
    "A function from a step to a rate that rises to the first of `after`, a number or a "
      .. "schedule, which then starts.",
    "ty.optim.linear_warmup(ty.optim.cosine_decay(1, 100), 10)(5)",
  },
  {
    "ty.batches(data, { size = 1, shuffle = false, drop_last = false })",
    "Iterates over a tensor, or a table of them, along the first axis.",
    "for batch in ty.batches({ x = ty.range(1, 5) }, { size = 2 }) do print(batch.x) end",
  },
  {
    "batches:state_dict()",
    "The place in the pass: `rows`, `size`, the batches `done`, and the `order` of a shuffle.",
    BATCHES .. "batches:state_dict()",
  },
  {
    "batches:load_state_dict(state)",
    "Makes the next `for` loop go on from what `batches:state_dict` gave.",
    BATCHES .. [[
local resumed = ty.batches(ty.range(1, 6), { size = 2 })
resumed:load_state_dict(batches:state_dict())
for batch in resumed do print(batch) end]],
  },
  {
    'ty.progress(total, { label = "", file = io.stdout })',
    "A progress bar.",
    [[
local bar = ty.progress(3, { label = "epoch 1" })
for _ = 1, 3 do bar:step() end]],
  },
  {
    "bar:step(note?)",
    "Counts one more item. The note stays beside the bar until the next replaces it.",
    'ty.progress(1):step "loss 0.25"',
  },
  {
    "bar:close()",
    "Ends the line of a bar before its last step.",
    [[
local bar = ty.progress(3)
bar:step()
bar:close()]],
  },
}
