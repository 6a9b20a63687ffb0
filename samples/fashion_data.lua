-- Reads Fashion-MNIST for the samples. Gives the training set and the test set, each with `images`
-- (u8[n, 28, 28]) and `labels` (from 1).
local ty = require "tycho"

-- The files may have been unpacked.
local function read(folder, name)
  for _, path in ipairs { folder .. "/" .. name, folder .. "/" .. name .. ".gz" } do
    local found <close> = io.open(path)
    if found then return ty.load(path) end
  end
  io.stderr:write(("There is no %s or %s.gz in %s.\n"):format(name, name, folder))
  io.stderr:write "Name the folder that holds the four files of Fashion-MNIST.\n"
  os.exit(1)
end

local function dataset(folder, prefix)
  return {
    images = read(folder, prefix .. "-images-idx3-ubyte"),
    labels = read(folder, prefix .. "-labels-idx1-ubyte") + 1, -- the files count classes from 0
  }
end

return function(folder)
  folder = folder or "/usr/share/datasets/fashion-mnist"
  return dataset(folder, "train"), dataset(folder, "t10k")
end
