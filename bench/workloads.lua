-- The models of bench/peers/speed.py, at the same sizes. Each function takes the sizes that are to
-- differ from those, and gives a table of `model(params, ...)`, `params`, `inputs` and, if the
-- model gives a loss to minimise, `train`.
local ty = require "tycho"

local function normal(...) return ty.randn { ... } end

local function dense(params, inputs, outputs)
  params[#params + 1] = ty.param(normal(inputs, outputs) * inputs ^ -0.5)
  params[#params + 1] = ty.param(ty.zeros { outputs })
  return params
end

local function matrix(s) return normal(s.batch or 1024, s.width or 1024) end

local function mlp_params(s)
  local width = s.width or 256
  return dense(dense(dense({}, 784, width), width, width // 2), width // 2, 10)
end

local function mlp(p, x)
  local h = (x:matmul(p[1]) + p[2]):relu()
  return (h:matmul(p[3]) + p[4]):relu():matmul(p[5]) + p[6]
end

local workloads = {}

function workloads.tiny_chain(s)
  local function model(p, x)
    for _ = 1, 500 do
      x = x:matmul(p[1]):tanh()
    end
    return x
  end
  local batch, width = s.batch or 1, s.width or 4
  return {
    model = model,
    params = { ty.param(normal(width, width)) },
    inputs = { normal(batch, width) },
  }
end

function workloads.gemm(s)
  local function model(_, a, b) return a:matmul(b) end
  local width = s.width or 1024
  return { model = model, inputs = { matrix(s), normal(width, width) } }
end

function workloads.pointwise(s)
  local function model(_, a, b)
    local z = a * b + a
    return 0.5 * z * (1 + ty.tanh(0.7978845608 * (z + 0.044715 * z * z * z))) - b
  end
  return { model = model, inputs = { matrix(s), matrix(s) } }
end

function workloads.softmax(s)
  return { model = function(_, x) return x:softmax(-1) end, inputs = { matrix(s) } }
end

function workloads.layer_norm(s)
  return {
    model = function(p, x) return x:layer_norm(p[1], p[2]) end,
    params = { ty.param(normal(s.width or 1024)), ty.param(normal(s.width or 1024)) },
    inputs = { matrix(s) },
  }
end

function workloads.mlp_infer(s)
  return { model = mlp, params = mlp_params(s), inputs = { normal(s.batch or 1, 784) } }
end

function workloads.mlp_train(s)
  local batch = s.batch or 64
  return {
    model = function(p, x, y) return ty.nn.cross_entropy(mlp(p, x), y) end,
    params = mlp_params(s),
    inputs = { normal(batch, 784), ty.randint(1, 10, { batch }) },
    train = true,
  }
end

local function block_params(params, layers, width)
  for _ = 1, layers do
    for _, sizes in ipairs { { 3 * width, width }, { 4 * width, 4 * width } } do
      params[#params + 1] = ty.param(ty.ones { width })
      params[#params + 1] = ty.param(ty.zeros { width })
      dense(dense(params, width, sizes[1]), sizes[2], width)
    end
  end
  return params
end

local function blocks(p, first, h, heads)
  local batch, time, width = table.unpack(h.shape)
  for i = first, #p, 12 do
    local g1, b1, wq, bq, wo, bo, g2, b2, w1, c1, w2, c2 = table.unpack(p, i, i + 11)
    local qkv = (h:layer_norm(g1, b1):matmul(wq) + bq):reshape { batch, time, 3, heads, -1 }
    qkv = qkv:permute { 3, 1, 4, 2, 5 }
    local mixed = ty.attention(qkv[1], qkv[2], qkv[3], { causal = true }):transpose(2, 3)
    h = h + mixed:reshape({ batch, time, width }):matmul(wo) + bo
    h = h + (h:layer_norm(g2, b2):matmul(w1) + c1):gelu({ approximate = "tanh" }):matmul(w2) + c2
  end
  return h
end

function workloads.transformer_infer(s)
  local batch, time, width = s.batch or 1, s.time or 128, s.width or 384
  return {
    model = function(p, h) return blocks(p, 1, h, 12) end,
    params = block_params({}, 6, width),
    inputs = { normal(batch, time, width) },
  }
end

function workloads.gpt_train(s)
  local batch, time, width = s.batch or 16, s.time or 64, s.width or 128
  local function model(p, ids, y)
    local logits = blocks(p, 4, p[1][ids] + p[2], 4):matmul(p[3])
    return ty.nn.cross_entropy(logits:reshape { -1, 256 }, y:flatten())
  end
  local params = {
    ty.param(normal(256, width) * 0.02),
    ty.param(normal(time, width) * 0.02),
    dense({}, width, 256)[1],
  }
  local inputs = { ty.randint(1, 256, { batch, time }), ty.randint(1, 256, { batch, time }) }
  return { model = model, params = block_params(params, 4, width), inputs = inputs, train = true }
end

function workloads.cnn_train(s)
  local batch, side, width = s.batch or 64, s.side or 28, s.width or 32
  local function model(p, x, y)
    local h = x:conv2d(p[1], p[2], { padding = 1 }):relu():max_pool2d(2)
    h = h:conv2d(p[3], p[4], { padding = 1 }):relu():max_pool2d(2)
    return ty.nn.cross_entropy(h:flatten(2, 4):matmul(p[5]) + p[6], y)
  end
  local params = {
    normal(width, 1, 3, 3) * 0.3,
    normal(width),
    normal(2 * width, width, 3, 3) * 0.06,
    normal(2 * width),
  }
  return {
    model = model,
    params = dense(ty.map(ty.param, params), 2 * width * (side // 4) * (side // 4), 10),
    inputs = { normal(batch, 1, side, side), ty.randint(1, 10, { batch }) },
    train = true,
  }
end

function workloads.rnn_train(s)
  local batch, time, width = s.batch or 16, s.time or 100, s.width or 64
  local function model(p, xs, first, y)
    local function cell(h, x) return (x:matmul(p[1]) + h:matmul(p[3]) + p[2]):tanh() end
    return ty.nn.cross_entropy(ty.scan(cell, first, xs):matmul(p[5]) + p[6], y)
  end
  return {
    model = model,
    params = dense(dense(dense({}, 32, width), width, width), width, 10),
    inputs = { normal(time, batch, 32), ty.zeros { batch, width }, ty.randint(1, 10, { batch }) },
    train = true,
  }
end

function workloads.forces_train(sizes)
  local batch, atoms, width = sizes.batch or 4, sizes.atoms or 32, sizes.width or 16
  local function energy(p, r)
    local d = r:unsqueeze(3) - r:unsqueeze(2)
    local s = (1 / ((d * d):sum(-1) + 1):sqrt()):unsqueeze(-1)
    local g = ((s:matmul(p[1]) + p[2]):tanh():matmul(p[3]) + p[4]):tanh()
    return ((g * s):sum(3):matmul(p[5]) + p[6]):tanh():matmul(p[7]):sum()
  end
  local function model(p, positions, target)
    local miss = -ty.gradients(energy(p, positions), positions) - target
    return (miss * miss):mean()
  end
  local params = dense(dense({}, 1, width), width, 2 * width)
  dense(dense(params, 2 * width, 4 * width), 4 * width, 1)
  params[8] = nil -- the last layer has no bias
  return {
    model = model,
    params = params,
    inputs = { normal(batch, atoms, 3), normal(batch, atoms, 3) },
    train = true,
  }
end

return workloads
