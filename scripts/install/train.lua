-- Trains a model with an installed Tycho, saves it and reads it back. It runs in an empty folder.
local ty = require "tycho"
local nn = ty.nn

ty.seed(1)
ty.config { native = "wait" } -- generated code must need no header of the checkout
local x = ty.randn { 256, 2 }
local y = (x[{ {}, 1 }] * x[{ {}, 2 }]):gt(0):to "i64" + 1

local function new_model() return nn.Sequential { nn.Linear(2, 32), ty.relu, nn.Linear(32, 2) } end
local model = new_model()
local opt = ty.optim.Adam(model, { lr = 0.02 })
local step = ty.jit(function() opt:step(ty.gradients(nn.cross_entropy(model(x), y), model)) end)
for _ = 1, 200 do
  step()
end

ty.save("model.safetensors", model)
local loaded = new_model()
loaded:load_state_dict(ty.load "model.safetensors")
local accuracy = loaded(x):argmax(2):eq(y):to("f32"):mean():item()
assert(accuracy > 0.95, accuracy)

local ran, err = pcall(function() return x:matmul(x):sum() end)
local line_above = debug.getinfo(1, "l").currentline - 1
assert(not ran and err.file:find "train%.lua$" and err.line == line_above, tostring(err))
