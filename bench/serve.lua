-- Tycho's side of the turns that bench/turns.py describes.
-- Beside sizes, `load` takes jit=1, check_nan=1, and frames=N for the depth of the calls.
package.path = (arg[0]:match "^(.*)/" or ".") .. "/?.lua;" .. package.path
local prepare = require "prepare"
local timing = require "timing"
local ty = require "tycho"
local workloads = require "workloads"

local function matmul(s)
  local function operand(rows, columns, transposed)
    local shape = transposed and { columns, rows } or { rows, columns }
    if s.batch > 1 then table.insert(shape, 1, s.batch) end
    return ty.randn(shape, "f" .. s.bits)
  end
  local ta, tb = s.ta == 1, s.tb == 1
  local function model(_, a, b)
    return ty.matmul(ta and a:transpose(-2, -1) or a, tb and b:transpose(-2, -1) or b)
  end
  return prepare { model = model, inputs = { operand(s.m, s.k, ta), operand(s.k, s.n, tb) } }
end

-- Eager, as PyTorch's are. A row has one entry in each of `entries` equal stretches.
local function sparse(s)
  local stretch, count = s.size // s.entries, s.size * s.entries
  local starts = ty.range(0, s.entries - 1):to "i64" * stretch
  local columns = (starts + ty.randint(1, stretch, { s.size, s.entries })):flatten()
  local offsets = ty.range(1, count + 1, s.entries):to "i64"
  local csr = ty.sparse.csr(offsets, columns, ty.randn { count }, { s.size, s.size })
  local coo, vector = csr:to_coo(), ty.randn { s.size }
  local tall, wide = ty.randn { s.size, s.width }, ty.randn { s.width, s.size }
  return ({
    csr_vector = function() return csr:matmul(vector) end,
    csr_dense = function() return csr:matmul(tall) end,
    coo_dense = function() return coo:matmul(tall) end,
    dense_csr = function() return wide:matmul(csr) end,
    masked = function() return ty.masked_matmul(tall, wide, csr) end,
  })[s.product]
end

local function at_depth(frames, f, ...)
  if frames <= 1 then return f(...) end
  local result = at_depth(frames - 1, f, ...) -- not a tail call, which would leave no frame
  return result
end

local function settings(text)
  local s = {}
  for key, value in text:gmatch "([%w_]+)=(%S+)" do
    s[key] = tonumber(value) or value
  end
  return text:match "%S+", s
end

local others, requests = { matmul = matmul, sparse = sparse }, { sweep = require "sweep.measure" }
local call, frames

function requests.load(text)
  local name, s = settings(text)
  call, frames = nil, s.frames or 1
  collectgarbage()
  ty.seed(0)
  ty.config { native = "wait", check_nan = s.check_nan == 1 }
  call = others[name] and others[name](s) or prepare(workloads[name](s), s.jit == 1)
  at_depth(frames, timing.seconds, call, 3)
  return "ready"
end

function requests.time(text) return at_depth(frames, timing.seconds, call, tonumber(text)) end

function requests.check(text)
  local case, path = text:match "^(.-) in (.*)$"
  local name, s = settings(case)
  local workload, theirs = workloads[name](s), ty.load(path)
  for i, param in ipairs(workload.params or {}) do
    param:assign(theirs["p" .. i])
  end
  for i, ours in ipairs(workload.inputs) do
    local x = theirs["x" .. i]
    assert(
      table.concat(x.shape, " ") == table.concat(ours.shape, " "),
      "the inputs differ in shape"
    )
    workload.inputs[i] = x.dtype == "i64" and x + 1 or x
  end
  ty.config { native = "wait", check_nan = false }
  local step, worst = prepare(workload, s.jit == 1), 0
  for i = 1, 3 do
    local expected, actual = theirs["y" .. i], step()
    assert(
      table.concat(expected.shape, " ") == table.concat(actual.shape, " "),
      "the results differ in shape"
    )
    local miss = ((actual - expected):abs():max() / expected:abs():max()):item()
    worst = math.max(worst, miss == miss and miss or math.huge)
  end
  return worst
end

function requests.name() return ("Tycho %s, %s"):format(ty.info().version, ty.info().isa) end

for line in io.lines() do
  local request, text = line:match "^(%a+) ?(.*)$"
  io.write("= ", requests[request](text), "\n"):flush()
end
