-- The models of bench/peers/speed.py, at the same sizes. Each function gives a table of
-- `model(params, ...)`, `params`, `inputs` and, if the model gives a loss to minimise, `train`.
local ty = require "tycho"

local function normal(...) return ty.randn { ... } end

local function dense(params, inputs, outputs)
  params[#params + 1] = ty.param(normal(inputs, outputs) * inputs ^ -0.5)
  params[#params + 1] = ty.param(ty.zeros { outputs })
  return params
end

local function mlp_params() return dense(dense(dense({}, 784, 256), 256, 128), 128, 10) end

local function mlp(p, x)
  local h = (x:matmul(p[1]) + p[2]):relu()
  return (h:matmul(p[3]) + p[4]):relu():matmul(p[5]) + p[6]
end

local workloads = {}

function workloads.tiny_chain()
  local function model(p, x)
    for _ = 1, 500 do
      x = x:matmul(p[1]):tanh()
    end
    return x
  end
  return { model = model, params = { ty.param(normal(4, 4)) }, inputs = { normal(1, 4) } }
end

function workloads.gemm()
  local function model(_, a, b) return a:matmul(b) end
  return { model = model, inputs = { normal(1024, 1024), normal(1024, 1024) } }
end

function workloads.pointwise()
  local function model(_, a, b)
    local z = a * b + a
    return 0.5 * z * (1 + ty.tanh(0.7978845608 * (z + 0.044715 * z * z * z))) - b
  end
  return { model = model, inputs = { normal(1024, 1024), normal(1024, 1024) } }
end

function workloads.softmax()
  return { model = function(_, x) return x:softmax(-1) end, inputs = { normal(1024, 1024) } }
end

function workloads.layer_norm()
  return {
    model = function(p, x) return x:layer_norm(p[1], p[2]) end,
    params = { ty.param(normal(1024)), ty.param(normal(1024)) },
    inputs = { normal(1024, 1024) },
  }
end

function workloads.mlp_infer()
  return { model = mlp, params = mlp_params(), inputs = { normal(1, 784) } }
end

function workloads.mlp_train()
  return {
    model = function(p, x, y) return ty.nn.cross_entropy(mlp(p, x), y) end,
    params = mlp_params(),
    inputs = { normal(64, 784), ty.randint(1, 10, { 64 }) },
    train = true,
  }
end

function workloads.forces_train()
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
  local params = dense(dense(dense(dense({}, 1, 16), 16, 32), 32, 64), 64, 1)
  params[8] = nil -- the last layer has no bias
  return {
    model = model,
    params = params,
    inputs = { normal(4, 32, 3), normal(4, 32, 3) },
    train = true,
  }
end

return workloads
