local faults = require "spec.support.faults"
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

  it("describes a saved program", function()
    local folder <close> = files.folder()
    folder:write(
      "make.lua",
      [[
      local ty = require "tycho"
      local w, n = ty.param(ty.ones { 3 }):named "w", ty.state(ty.tensor(0)):named "n"
      ty.save("p.tycho", ty.program(function()
        n:assign(n + 1)
        return { y = ty.data("x", { "batch", 3 }) * w, unit = "mm" }
      end))]]
    )
    assert.same({ "", 0 }, { folder:run(files.tycho .. " make.lua") })
    assert.equal(
      [=[
p.tycho: Tycho program, version 1, 8 ops, 2 variables of 4 elements, 1 constant of 1 element
inputs
  x  f32[batch, 3]
outputs
  unit  mm
  y     f32[batch, 3]
variables
  n  state i64[]
  w  param f32[3]
ops
  add       1
  assign    1
  constant  1
  input     1
  mul       1
  variable  2
  yield     1
built in
  make.lua  8 ops
]=],
      (inspect(folder.path, "p.tycho"))
    )
  end)

  it("describes an ONNX model, and one that it cannot run", function()
    local output, status = inspect(support.DATA, "dynamic_batch.onnx", "two_ops.onnx")
    assert.equal(0, status, output)
    faults.says(
      output,
      "dynamic_batch.onnx: ONNX model, 3 nodes, ",
      "inputs\n  input  f32[batch, 3]\noutputs\n  output  f32[batch, 2]\n",
      "nodes\n  Gemm  2\n  Relu  1\n",
      "  Denoise  1\n",
      "cannot be run: "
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
