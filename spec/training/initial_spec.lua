-- The initial values of layers are drawn when they are first read.
local files = require "spec.support.files"
local ty = require "tycho"

local nn = ty.nn
local WIDTH = 512
local BYTES = 4 * WIDTH * WIDTH

local function allocated_by(f)
  local before = ty.memory().allocated
  f()
  return ty.memory().allocated - before
end

local function uniform(shape, fan_in, dtype) return (ty.rand(shape, dtype) * 2 - 1) * fan_in ^ -0.5 end

local function same_bits(expected, actual)
  assert.same({ expected.dtype, expected.shape }, { actual.dtype, actual.shape })
  assert.is_true(expected:tobytes() == actual:tobytes())
end

describe("initial values", function()
  for _, dtype in ipairs { "f32", "f64", "bf16", "f16" } do
    it("are the samples that would be taken at once, in " .. dtype, function()
      ty.seed(7)
      local weight, bias = uniform({ 9, 33 }, 33, dtype), uniform({ 9 }, 33, dtype)
      local rows, after = ty.randn({ 5, 3 }, dtype), ty.rand { 4 }
      ty.seed(7)
      local linear = nn.Linear(33, 9, { dtype = dtype })
      local embedding = nn.Embedding(5, 3, { dtype = dtype })
      same_bits(after, ty.rand { 4 })
      ty.seed(8)
      same_bits(rows, embedding.weight)
      same_bits(bias, linear.bias)
      same_bits(weight, linear.weight)
      assert.same({ 8, 0 }, ty.get_rng_state():totable())
    end)
  end

  it("are rounded by each conversion that came before they were read", function()
    local dtypes = { "f64", "bf16", "f32", "f16", "f64", "f32" }
    for count = 1, #dtypes do
      ty.seed(1)
      local expected = uniform({ 9, 33 }, 33)
      ty.seed(1)
      local layer = nn.Linear(33, 9)
      for i = 1, count do
        expected, layer = expected:to(dtypes[i]), layer:to(dtypes[i])
      end
      same_bits(expected, layer.weight)
    end
  end)

  local function program_of(layer)
    return ty.program(function() return (layer.weight * 1):named "y" end)
  end

  local readers = {
    ["an eager op"] = function(layer) return layer.weight * 1 end,
    ["ty.jit"] = function(layer)
      return ty.jit(function() return layer.weight * 1 end)()
    end,
    ["a program"] = function(layer) return program_of(layer):run {} end,
    ["a program inside ty.jit"] = function(layer)
      local program = program_of(layer)
      return ty.jit(function() return program:run {} end)()
    end,
    ["a new variable"] = function(layer) return ty.state(layer.weight) end,
    ["a state dict"] = function(layer) return layer:state_dict().weight end,
    ["a batch"] = function(layer) return ty.batches({ x = layer.weight }, { size = 2 })().x end,
    ["the text of a program"] = function(layer)
      local program = program_of(layer)
      assert.matches("param f32", tostring(program))
      return program:run {}
    end,
    ["a profile"] = function(layer)
      program_of(layer):profile({}, { runs = 2 })
      return layer.weight
    end,
  }
  for _, suffix in ipairs { "tycho", "onnx" } do
    readers["a file of " .. suffix] = function(layer)
      local folder <close> = files.folder()
      ty.save(folder.path .. "/m." .. suffix, program_of(layer))
      local result = ty.load(folder.path .. "/m." .. suffix):run {}
      return type(result) == "table" and result.y or result
    end
  end
  for name, read in pairs(readers) do
    it("are there for " .. name, function()
      ty.seed(2)
      local expected = uniform({ 2, 3 }, 3)
      ty.seed(2)
      same_bits(expected, read(nn.Linear(3, 2)))
    end)
  end

  it("are printed", function()
    ty.seed(2)
    local expected = tostring(ty.param(uniform({ 2, 3 }, 3)))
    ty.seed(2)
    assert.equal(expected, tostring(nn.Linear(3, 2).weight))
  end)

  it("that can never fit are refused by the line that makes the layer", function()
    local ok, err = pcall(function() nn.Linear(1 << 24, 1 << 24) end)
    assert.same({ false, "ResourceExhausted" }, { ok, err.kind })
    assert.equal(debug.getinfo(1, "l").currentline - 2, err.line)
  end)
end)

describe("a model that is loaded", function()
  local function model()
    return nn.Sequential {
      nn.Embedding(WIDTH, WIDTH),
      nn.Linear(WIDTH, WIDTH),
      nn.LSTM(WIDTH, WIDTH // 4),
      nn.Conv1d(WIDTH, WIDTH, 1),
      nn.MultiheadAttention(WIDTH, 2),
    }
  end

  it("takes no memory for initial values, though it is converted and recorded first", function()
    local state = model():to("bf16"):state_dict()
    local loaded
    local bytes = allocated_by(function()
      loaded = model():to "bf16"
      local step = ty.program(function() return loaded[2](ty.ones({ WIDTH }, "bf16")) end)
      loaded:load_state_dict(state)
      step:run {}
    end)
    assert.is_true(bytes < BYTES / 8, bytes)
    same_bits(state["2.weight"], loaded[2].weight)
  end)

  it("draws only what the file lacks, and leaves later samples as they would be", function()
    ty.seed(3)
    local drawn = model():state_dict()
    local after = ty.rand { 4 }
    ty.seed(3)
    local loaded = model()
    loaded:load_state_dict({ ["2.bias"] = ty.ones { WIDTH } }, { strict = false })
    same_bits(after, ty.rand { 4 })
    same_bits(drawn["2.weight"], loaded[2].weight)
    same_bits(ty.ones { WIDTH }, loaded[2].bias)
  end)

  it("from a checkpoint takes the memory of the file alone", function()
    local folder <close> = files.folder()
    local path = folder.path .. "/run.safetensors"
    ty.save_checkpoint(path, { model = nn.Linear(WIDTH, WIDTH) })
    local bytes = allocated_by(
      function() ty.load_checkpoint(path, { model = nn.Linear(WIDTH, WIDTH) }) end
    )
    assert.is_true(bytes < 1.25 * BYTES, bytes)
  end)

  it("keeps its initial values if a later part of a checkpoint does not fit", function()
    local folder <close> = files.folder()
    local path = folder.path .. "/run.safetensors"
    ty.save_checkpoint(path, { a = nn.Linear(3, 2), b = nn.Linear(3, 2) })
    ty.seed(4)
    local expected = uniform({ 2, 3 }, 3)
    ty.seed(4)
    local run = { a = nn.Linear(3, 2), b = nn.Linear(4, 2) }
    assert.is_false(pcall(ty.load_checkpoint, path, run))
    same_bits(expected, run.a.weight)
  end)
end)
