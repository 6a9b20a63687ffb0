-- What memory.lua starves. Each scenario sets up, and gives the function to call; and perhaps one
-- that gives the state which a failed call must leave as it was, and one that puts files back.
-- Each request costs four runs, so they are small.
local host = require "host"
local ty = require "tycho"
local nn = ty.nn

local DATA = assert(os.getenv "FAULTS_ROOT") .. "/spec/data/"
local scenarios = {}

-- The first error in a file reads and compiles it again, which one scenario does with a short file.
pcall(ty.zeros)

local function matrix(rows, columns)
  return ty.linspace(-1, 2, rows * columns):reshape { rows, columns }
end

local function read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

local function affine()
  local w = ty.param(matrix(3, 2)):named "w"
  return ty.program(function() return ty.data("x", { "n", 3 }):matmul(w):relu():named "y":sum() end)
end

local function power(x, w)
  local function test(i) return i:lt(2) end
  return (select(2, ty.while_loop(test, function(i, y) return i + 1, y * w end, 0, x)))
end

local function cube()
  return ty.custom_op {
    name = "cube",
    infer = function(x) return x.shape, x.dtype end,
    kernel = function(x) return x * x * x end,
    grad = function(dy, _, x) return dy * 3 * x * x end,
  }
end

scenarios["eager: making and reading"] = function()
  return function()
    local x = ty.tensor { { 1, 2.5 }, { 3, 4 } }
    local y = ty.frombytes(x:tobytes(), { 4 })
    return {
      x:totable(),
      tostring(x),
      y:sum():item(),
      x[{ {}, 1 }],
      x:put(1, 0),
      ty.param(x),
      x.shape,
    }
  end
end

scenarios["eager: arithmetic and indices"] = function()
  local x, rows = matrix(9, 9), ty.tensor { 2, 1, 2 }
  return function()
    return {
      (x:matmul(x:transpose()) + 1):softmax(2):var(),
      x:topk(2):cumsum(1):max(),
      ty.concat(x:chunk(3)):take(1, rows):argsort():sum(),
      x[x:gt(1.9)],
      ty.einsum("ij,jk->", x, x),
      x:to "bf16":mean(),
      x:index_add(1, rows, x[{ { 1, 3 } }]):norm(),
    }
  end
end

scenarios["eager: networks"] = function()
  local images, w = matrix(32, 16):reshape { 1, 8, 8, 8 }, matrix(64, 9):reshape { 8, 8, 3, 3 }
  return function()
    local y = ty.conv2d(images, w, nil, { padding = 1 }):max_pool2d(2):layer_norm()
    return { ty.attention(y, y, y, { causal = true }):abs():sum(), ty.conv_transpose2d(y, w):max() }
  end
end

scenarios["eager: linear algebra"] = function()
  local a = ty.tensor({ { 4, 1 }, { 1, 3 } }, "f64")
  ty.linalg.det(a) -- loads LAPACK
  local linalg = ty.linalg
  return function()
    return { linalg.solve(a, a[1]), linalg.cholesky(a), linalg.qr(a), linalg.eigh(a), linalg.svd(a) }
  end
end

scenarios["eager: random numbers"] = function()
  local weights = ty.ones { 5 }
  return function()
    ty.seed(1)
    return { ty.multinomial(weights, 3), ty.randn { 2 } }
  end
end

scenarios["eager: sparse values and arrays"] = function()
  local x = matrix(3, 3):relu()
  return function()
    local s = x:to_coo()
    return { (s + s):coalesce(), s:to_csr():matmul(x), x:unstack():push(x[1]):stack() }
  end
end

scenarios["eager: a loop"] = function()
  local x = matrix(2, 2)
  return function()
    return { ty.scan(function(sum, row) return sum + row, sum end, x[1], x) }
  end
end

scenarios["eager: a step of an optimizer"] = function()
  local model = nn.Linear(9, 9)
  local first, grads = model:state_dict(), ty.map(ty.ones_like, model)
  return function() -- eagerly a step is many calls, of which the earlier ones stand
    model:load_state_dict(first)
    ty.optim.Adam(model):step(grads)
    return model:state_dict()
  end
end

scenarios["eager: changing a module"] = function()
  local model, other = nn.Linear(2, 2), nn.Linear(2, 2):state_dict()
  return function() model:load_state_dict(other) end, function() return model:state_dict() end
end

scenarios["eager: converting a module"] = function()
  local model = nn.Linear(2, 2)
  return function() return model:to("f64"):state_dict() end -- a variable at a time, to need less
end

scenarios["eager: batches"] = function()
  local x = matrix(4, 2)
  return function()
    local sum = 0
    for batch in ty.batches({ x = x }, { size = 2, shuffle = true }) do
      sum = batch.x:sum() + sum
    end
    return sum
  end
end

scenarios["errors: in a layer"] = function()
  local model, ids = nn.Sequential { nn.Embedding(2, 2) }, ty.tensor { 3 }
  io.open("layer.lua", "w"):write "local model, ids = ...\nmodel(ids)":close()
  local script = assert(loadfile "layer.lua")
  return function() script(model, ids) end
end

scenarios["errors: in a run"] = function()
  local prog = ty.program(function() return ty.range(1, 2):take(1, ty.data("i", {}, "i64")) + 1 end)
  return function() return prog:run { i = 3 } end
end

scenarios["errors: check_nan"] = function()
  local prog = ty.program(function() return ty.data("x", {}):log() + 1 end)
  ty.config { check_nan = true }
  return function() return prog:run { x = -1 } end
end

scenarios["programs: building and differentiating"] = function()
  local model, labels = nn.Linear(3, 2), ty.tensor { 1, 2 }
  local function build()
    return ty.gradients(nn.cross_entropy(model(ty.data("x", { "n", 3 })):tanh(), labels), model)
  end
  return function() return ty.program(build) end
end

scenarios["eager: writing in place"] = function()
  local x, rows = matrix(128, 64) + 0, ty.tensor { 3, 9 }
  local v, row = ty.state(x + 1), x[3]
  return function()
    local y = x:put(3, 1):index_add(1, rows, x[{ { 1, 2 }, {} }])
    local longer = ty.concat({ ty.concat({ y, y[{ {}, { 1, 1 } }] }, 2), x[{ {}, { 1, 1 } }] }, 2)
    local sums = { y:sum(), x:sum(), row:sum(), longer:sum() }
    v:assign(v:put(rows, 2))
    return sums
  end, function() return { v:sum(), x:sum() } end
end

scenarios["programs: writing in place"] = function()
  local v, x = ty.state(matrix(128, 64) + 0), matrix(128, 64) + 1
  local prog = ty.program(function()
    local rows = ty.data("rows", { 2 }, "i64")
    local function write(i)
      v:assign(v:put(i, 7))
      return i + 1
    end
    ty.while_loop(function(i) return i:le(2) end, write, 1)
    v:assign(v:put(rows, 2))
    return ty.data("x", { 128, 64 }):put({ 2, { 1, 5 } }, 3):matmul(v:transpose()):sum()
  end)
  local rows = ty.tensor { 5, 9 }
  return function() return prog:run { x = x, rows = rows } end, function()
    return { v:sum(), x:sum() }
  end
end

scenarios["programs: compiling and running a training step"] = function()
  local model, x = nn.Linear(3, 2), matrix(2, 3)
  local opt = ty.optim.SGD(model, { lr = 0.1 })
  local prog = ty.program(function()
    local loss = model(ty.data("x", { "n", 3 }):dropout(0.25)):tanh():sum()
    opt:step(ty.gradients(loss, model))
    return { loss = loss }
  end)
  return function() return prog:run { x = x } end, function()
    return { model:state_dict(), ty.get_rng_state() }
  end
end

scenarios["programs: a convolution, and sizes from data"] = function()
  local model = nn.Sequential { nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), ty.relu }:eval()
  local prog = ty.program(function() return model(ty.data("x", { 1, 1, 3, 3 })):nonzero():sum() end)
  local x = matrix(3, 3):reshape { 1, 1, 3, 3 }
  return function() return prog:run { x = x } end
end

scenarios["programs: fetches and scopes"] = function()
  local prog, scope, w = affine(), ty.scope(), ty.param(ty.ones { 3, 2 })
  scope:set("w", w)
  return function() return prog:run({ x = { { 1, 2, 3 } } }, { fetch = { "y" }, scope = scope }) end
end

scenarios["programs: differentiating a loop and a branch"] = function()
  local function build()
    local w = ty.data("w", {})
    local y = ty.cond(w:gt(0), function() return power(w, w) end, function() return w end)
    return ty.gradients(y, w)
  end
  return function() return ty.program(build) end
end

scenarios["programs: running the gradient of a loop"] = function()
  local w = ty.param(ty.tensor(3.0))
  local prog = ty.program(function() w:assign(ty.gradients(power(ty.data("x", {}), w), w)) end)
  return function() prog:run { x = 2 } end, function() return w end
end

scenarios["programs: a custom op"] = function()
  local op = cube()
  local function build()
    local x = ty.data("x", {})
    local y = op(x)
    return y + ty.gradients(y, x)
  end
  return function() return ty.program(build):run { x = 2 } end
end

scenarios["programs: a reader"] = function()
  local batches = ty.batches(ty.range(1, 6), { size = 2 })
  local prog = ty.program(function() return ty.read(batches):sum() end)
  return function() return prog:run() end, function() return batches:state_dict() end
end

scenarios["programs: a sparse gradient"] = function()
  local model, ids = nn.Embedding(4, 2, { sparse = true }), ty.tensor { 2, 2 }
  local prog = ty.program(function() return ty.gradients(model(ids):sum(), model) end)
  return function() return prog:run() end
end

scenarios["programs: a rule"] = function()
  local prog = ty.program(function() return ty.data("x", { 2 }):exp():log() end)
  local undo = ty.rule {
    name = "undo",
    match = function(x) return x:exp():log() end,
    rewrite = function(x) return -x end,
  }
  return function() return prog:optimize { rules = { undo } } end
end

scenarios["programs: looking, cloning and lowering"] = function()
  local prog = affine()
  return function()
    local op = prog:clone():op(3)
    local facts = { op.name, #op.inputs, op.attrs, op.callstack, prog:inputs(), prog:variables() }
    return { facts, prog:verify(), prog:dot(), prog:lower() }
  end
end

scenarios["programs: two threads"] = function()
  local x = matrix(192, 192)
  local prog = ty.program(function() return ty.data("x", x.shape):matmul(x):tanh():max(2):max() end)
  ty.config { threads = 2 }
  return function() return prog:run { x = x } end
end

scenarios["programs: a profile"] = function()
  local prog, x = ty.program(function() return ty.data("x", { 2 }):exp() end), ty.ones { 2 }
  return function() return prog:profile { x = x } ~= nil end
end

scenarios["programs: a plug-in"] = function()
  local discount = ty.load_plugin(os.getenv "FAULTS_BUILD" .. "/discount.so").discount
  local x = ty.ones { 3 }
  return function()
    return ty.grad(function(y) return discount(y):sum() end)(x)
  end
end

local function training_step()
  local w = ty.param(matrix(3, 2))
  local step = ty.jit(function(x, rate)
    local loss = x:matmul(w):tanh():sum()
    w:assign(w - rate * ty.gradients(loss, w))
    return loss
  end)
  return step, function() return w end
end

scenarios["jit: the first call"] = function()
  local x, step, state = matrix(2, 3), training_step()
  return function() return step(x, 0.1) end, state
end

scenarios["jit: a known call"] = function()
  local x, step, state = matrix(2, 3), training_step()
  step(x, 0.1)
  step(x, 0.1)
  return function() return step(x, 0.1) end, state
end

scenarios["jit: another size and rate"] = function()
  local x, step, state = matrix(4, 3), training_step()
  step(matrix(2, 3), 0.1)
  return function() return step(x, 0.2) end, state
end

scenarios["jit: a read, a loop and a kept tensor"] = function()
  local x, kept = ty.tensor(2.0), nil
  local f = ty.jit(function()
    kept = ty.keep(x:exp())
    return kept:item() > 1 and power(kept, x)
  end)
  return function() return { f(), kept } end
end

scenarios["text: printing and parsing"] = function()
  local prog = ty.program(function() return power(ty.data("x", { "n" }), ty.tensor { 2.0 }) end)
  return function() return ty.parse(tostring(prog)) end
end

---The old file must stay whole, and no other be left.
local function saving(name, make, options)
  scenarios["saving: " .. name] = function()
    local value = make()
    ty.save(name, value)
    local function state() return { read(name), host.count_files "." } end
    local function reset() io.open(name, "w"):write "old":close() end
    return function() ty.save(name, value, options) end, state, reset
  end
end

local function tensors() return { a = matrix(2, 2):transpose(), b = ty.range(1, 3) } end
saving("a.tycho", affine)
saving("a.onnx", affine)
saving("a.safetensors", tensors, { metadata = { by = "a spec" } })
saving("a.npz", tensors)
saving("a.png", function() return ty.ones({ 2, 2, 3 }, "u8") end)
saving("a.jpg", function() return ty.ones({ 2, 2, 3 }, "u8") end)

for name in
  ([[f32_fortran.npy deflated.npz images-idx3-ubyte.gz unaligned.safetensors rgb.png ramp.jpg
  turned.jpg model.safetensors.index.json dynamic_batch.onnx external.onnx if.onnx]]):gmatch "%S+"
do
  scenarios["loading: " .. name] = function()
    return function() return ty.load(DATA .. "files/" .. name) end
  end
end

scenarios["loading: a.tycho"] = function()
  ty.save("b.tycho", affine())
  return function()
    local prog = ty.load "b.tycho"
    return { prog, prog:variables() }
  end
end

scenarios["loading: CSV"] = function()
  return function() return { ty.read_csv(DATA .. "files/utf16.csv") } end
end

scenarios["loading: a checkpoint"] = function()
  local model = nn.Linear(2, 1)
  ty.save_checkpoint("run.ckpt", { model = nn.Linear(2, 1), epoch = 3 })
  return function() -- undoing a part needs memory too, so the state may have changed
    return { ty.load_checkpoint("run.ckpt", { model = model }).epoch, model:state_dict() }
  end
end

scenarios["loading: a tokenizer with a pattern and Python's numbers"] = function()
  local text = [=[{ "pre_tokenizer": { "type": "Split",
    "pattern": { "Regex": "(?i:t)|[[:punct:]]+" } },
    "limits": [Infinity, "\u0001"], "model": { "vocab": { "t": 0, "!": 1 }, "merges": [] } }]=]
  io.open("tokenizer.json", "w"):write(text):close()
  return function() return ty.tokenizer("tokenizer.json"):encode "t!!t" end
end

scenarios["loading: a tokenizer"] = function()
  local text = [[{ "normalizer": { "type": "NFKC" }, "pre_tokenizer": { "type": "Whitespace" },
    "added_tokens": [{ "id": 3, "content": "<end of a long text>", "special": true }],
    "model": { "type": "BPE", "vocab": { "t": 0, "\u00e9": 1, "té": 2 }, "merges": ["t é"] } }]]
  io.open("tokenizer.json", "w"):write(text):close()
  return function()
    local tokenizer = ty.tokenizer "tokenizer.json"
    return tokenizer:decode(tokenizer:encode "té t<end of a long text>", { special = true })
  end
end

scenarios["C: building, training, saving and loading"] = function() return host.train_in_c end
scenarios["C: opening Tycho in a Lua state"] = function() return host.embed_in_c end

return scenarios
