-- Tycho's half of files.py: loads each file of one folder and saves it in another, and writes a
-- checkpoint there.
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
