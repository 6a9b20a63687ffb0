-- Tycho's half of files.py: loads each file of one folder and saves it in another, and writes a
-- checkpoint and a program there.
local ty = require "tycho"

local from, to = arg[1], arg[2]
for i = 3, #arg do
  local value = ty.load(from .. "/" .. arg[i])
  local options = arg[i]:find "%.safetensors$" and { metadata = { format = "pt" } } or nil
  ty.save(to .. "/" .. arg[i], value, options)
end

local model = ty.nn.Linear(3, 2)
model.weight:assign(ty.tensor { { 1.0, 2, 3 }, { 4, 5, 6 } })
ty.save_checkpoint(to .. "/run", { model = model, optimizer = ty.optim.Adam(model), step = 7 })

local weight = ty.param(ty.range(1, 6):to("f32"):reshape { 2, 3 }):named "weight"
ty.save(to .. "/program.tycho", ty.program(function() return ty.data("x", { 3 }) * weight end))
