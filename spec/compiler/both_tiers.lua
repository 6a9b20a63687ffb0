-- Runs one program of many groups interpreted and as generated code, and prints what differs.
local support = require "spec.compiler.support"
local ty = require "tycho"

local UNARY = "neg abs sign relu floor ceil round sqrt rsqrt exp tanh erf sigmoid gelu sin"
local BINARY = "add sub mul div idiv minimum maximum lt le gt ge eq ne"
local EDGES = { 0, -0.0, 1, -1, 0.5, 2.5, -1.5, 88.7, -104, 1e-40, 3e38, 1 / 0, -1 / 0, 0 / 0 }

local function slope(fn, x) return ty.gradients(fn(x):sum(), x) end

-- A group has at most eight outputs, so these make several.
local function formulas(outputs, x, y)
  local function add(value) outputs[#outputs + 1] = value end
  for name in UNARY:gmatch "%S+" do
    add(x[name](x))
  end
  for name in BINARY:gmatch "%S+" do
    add(x[name](x, y))
  end
  local function rough(z) return z:gelu { approximate = "tanh" } end
  add(rough(x))
  add(slope(rough, x))
  add(slope(ty.gelu, x))
  add(slope(ty.relu, x))
  local low, high = x:lt(y), x:gt(0)
  add(ty.where(low & high, x, y) * (low | high):to(x.dtype))
  add(low ~ high)
end

-- Rows and columns of lengths that end in each of the loops, and that span several chunks.
local function folds(outputs, x)
  for _, shape in ipairs { { 14, 14 }, { 300, 133 }, { 4, 9000 } } do
    local matrix = x[{ { 1, shape[1] * shape[2] } }]:reshape(shape)
    for axis = 1, 2 do
      local scaled = matrix * 0.3
      for _, value in ipairs {
        scaled:sum(axis),
        scaled:max(axis),
        scaled:min(axis),
        matrix:var(axis),
      } do
        outputs[#outputs + 1] = ty.where(value:isnan(), 7, value)
      end
    end
  end
end

local function everything(x, y, wide_x, wide_y, half, mask, matrix, row, column)
  local outputs = {}
  formulas(outputs, x, y)
  formulas(outputs, wide_x, wide_y)
  folds(outputs, x)
  folds(outputs, wide_y)
  local scaled = matrix * row + column
  for _, value in ipairs {
    ty.where(mask, half:to "f32" * half[1]:to "f32", -1) + mask[2]:to "f32",
    scaled / ((scaled * scaled):sum(2, { keepdims = true }) * 0.3 + 1):sqrt(),
    (scaled:abs() * 3):sum(1),
    (matrix:matmul(matrix:transpose()) * 0.1 + column):tanh(),
  } do
    outputs[#outputs + 1] = value
  end
  return table.unpack(outputs)
end

ty.seed(1)
local edges = ty.tensor(EDGES, "f64")
local x = ty.concat({ edges:tile { #EDGES }, ty.randn({ 40003 }, "f64") * 3 }, 1)
local y =
  ty.concat({ edges:tile({ #EDGES, 1 }):transpose():flatten(), ty.randn({ 40003 }, "f64") }, 1)
local half = ty.randn({ 77 }):to "bf16"
local matrix, row, column = ty.randn { 301, 67 }, ty.randn { 67 }, ty.randn { 301, 1 }
local inputs = { x:to "f32", y:to "f32", x, y, half, half:gt(0), matrix, row, column }
local prog, feed = support.program(everything, inputs)

local function run(options)
  local _ <close> = ty.config(options)
  return support.bits(prog:clone():run(feed))
end

for _, isa in ipairs(ty.info().isas) do
  local before = ty.info().native.built
  local interpreted = run { isa = isa, native = false, threads = 1 }
  for _, threads in ipairs { 1, 2, 5 } do
    for i, bytes in ipairs(run { isa = isa, native = "wait", threads = threads }) do
      if bytes ~= interpreted[i] then print(isa, threads, "output", i) end
    end
  end
  if ty.info().native.built < before + 10 then print(isa, "too little was built") end
end
print(ty.info().native.failed == 0 and "same" or "some code failed to build")
