-- In a build without optional packages, each feature must name the package that it needs.
local ty = require "tycho"

local function write(path, text)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
  return path
end

local function tokenize(part)
  local model = '"model": { "type": "WordPiece", "unk_token": "?", "vocab": { "?": 0 } }'
  return ty.tokenizer(write("tokenizer.json", ("{ %s, %s }"):format(part, model))):encode "é"
end

local prog = ty.program(function() return ty.data("x", { 2, 2 }):exp() end)

local features = {
  { "libonnx-dev", ty.save, "model.onnx", prog },
  { "libonnx-dev", ty.load, write("empty.onnx", "\8\8\58\0") },
  { "libpng-dev", ty.load, write("header.png", "\137PNG\r\n\26\n") },
  { "libjpeg-dev", ty.load, write("header.jpg", "\255\216\255\224") },
  { "libjpeg-dev", ty.save, "picture.jpg", ty.zeros({ 2, 2 }, "u8") },
  { "libcurl4-openssl-dev", ty.hub.file, "some/model", "config.json" },
  { "libutf8proc-dev", tokenize, '"normalizer": { "type": "NFC" }' },
  { "libonig-dev", tokenize, '"pre_tokenizer": { "type": "Whitespace" }' },
  { "libdnnl-dev", prog.lower, prog, { backend = "onednn" } },
  { "onnxruntime-cpp", prog.lower, prog, { backend = "onnxruntime" } },
  { "ocl-icd-opencl-dev", prog.lower, prog, { place = "opencl" } },
  { "libopenmpi-dev", function() return ty.dist end },
}

for _, feature in ipairs(features) do
  local package, ran, err = feature[1], pcall(table.unpack(feature, 2))
  local is_clear = not ran and err.kind == "Unimplemented" and err:find(package, 1, true)
  assert(is_clear, ("expected an Unimplemented that names %s, got %s"):format(package, err))
end
