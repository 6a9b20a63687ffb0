local files = require "spec.support.files"
local support = require "spec.files.support"
local ty = require "tycho"

local MAIN = 'os.exit(require("tycho.commands.inspect").main { %s })'

local function inspect(folder, ...)
  local words = ("%q,"):rep(select("#", ...)):format(...)
  return files.run(
    ("cd %s && %s -e %s"):format(files.quote(folder), files.tycho, files.quote(MAIN:format(words)))
  )
end

describe("tycho inspect", function()
  it("says what each file is, and lists what it holds", function()
    local output, status = inspect(
      support.DATA,
      "mixed.safetensors",
      "really_npy.npz",
      "zip64.npz",
      "images-idx3-ubyte.gz",
      "no_header.csv",
      "model.safetensors.index.json"
    )
    assert.equal(0, status)
    assert.equal(
      [=[
mixed.safetensors: safetensors, 4 tensors, 9 elements
  fc.weight  bf16[2, 3]
  größe      f16[2]
  none       f32[0, 4]
  step       i64[]
metadata
  format  pt
really_npy.npz: NumPy array, f32[4]
zip64.npz: NumPy archive, 2 tensors, 7 elements
  a  i32[4]
  b  bool[3]
images-idx3-ubyte.gz: IDX, u8[2, 3, 4]
no_header.csv: CSV, 3 rows, 3 columns, no header
model.safetensors.index.json: index of safetensors shards, 3 tensors, 10 elements
  head             f16[1, 2]
  layers.0.bias    f32[2]
  layers.0.weight  f32[2, 3]
]=],
      output
    )
  end)

  it("shows the values of a checkpoint, and a CSV file with text in it", function()
    local folder <close> = files.folder()
    local x = ty.zeros { 3 }
    local run = { step = 12, note = "\27[2J" .. ("é"):rep(40), h = { [2] = x, [10] = x } }
    ty.save_checkpoint(folder.path .. "/run", run)
    folder:write("t.csv", "name,age\nann,30\n")
    assert.equal(
      ([=[
run: Tycho checkpoint, version 1, 3 tensors, 8 elements
  __random__  i64[2]
  h.2         f32[3]
  h.10        f32[3]
values
  note  \27[2J%s...
  step  12
t.csv: CSV, 1 row, 2 columns
  1  name
  2  age
not all numbers: row 2, column 1 ('name'): 'ann' is text, not a number
]=]):format(("é"):rep(27)),
      (inspect(folder.path, "run", "t.csv"))
    )
  end)

  it("describes an image", function()
    if not pcall(ty.load, support.DATA .. "rgb.png") then
      return pending "no images in this build"
    end
    local wanted = "ramp.jpg: JPEG image, u8[16, 24, 3] (height, width, channels)\n"
    assert.equal(wanted, (inspect(support.DATA, "ramp.jpg")))
  end)

  it("goes on after a bad file, and fails", function()
    local output, status = inspect(support.DATA, "zero_bytes.npy", "i64.npy")
    assert.equal("tycho: zero_bytes.npy: the file is empty\ni64.npy: NumPy array, i64[5]\n", output)
    assert.equal(1, status)
    assert.same({ "usage: tycho inspect FILE...\n", 2 }, { inspect "." })
  end)
end)
