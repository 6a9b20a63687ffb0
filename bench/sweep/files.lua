-- Tables, tensor files, images and tokenizers: Tycho's side.
local cases = require "sweep.cases"
local ty = require "tycho"

local bind, from_0 = cases.bind, cases.from_0

---@param path string
---@param source string
---@return function
local function save_again(path, source) return bind(ty.save, path, ty.load(source)) end

---@param path string
---@return string
local function text_of(path)
  local file <close> = assert(io.open(path))
  return file:read "a"
end

---@param path string
---@param texts string
---@return function
local function encode_batch(path, texts)
  local coder, lines = ty.tokenizer(path), {}
  for line in io.lines(texts) do
    lines[#lines + 1] = line
  end
  return function() return coder:encode_batch(lines, from_0).ids end
end

---@param path string
---@return integer?
local function load_tokenizer(path) return ty.tokenizer(path):id("the", from_0) end

return {
  csv_50mb = ty.read_csv,
  csv_text = function(path) return #ty.read_csv(path, { dtype = "string" }).text end,
  npy_load = ty.load,
  npy_save = ty.save,
  npz_load = function(path) return ty.load(path).w7 end,
  npz_deflated_load = function(path) return ty.load(path).x end,
  npz_save = save_again,
  safetensors_load = function(path)
    local total = 0
    for _, x in pairs(ty.load(path)) do
      total = total + x:sum()
    end
    return total
  end,
  safetensors_save = save_again,
  png_load = ty.load,
  png_save = save_again,
  jpeg_load = ty.load,
  jpeg_save = save_again,
  bpe_load = load_tokenizer,
  bpe_encode_batch = encode_batch,
  bpe_encode = function(path, texts)
    local coder = ty.tokenizer(path)
    return bind(coder.encode, coder, text_of(texts), from_0)
  end,
  bpe_decode = function(path, texts)
    local coder = ty.tokenizer(path)
    local ids = coder:encode(text_of(texts))
    return function() return #coder:decode(ids) end
  end,
  wordpiece_load = load_tokenizer,
  wordpiece_encode_batch = encode_batch,
}
