-- Training steps of layers, and optimizers: Tycho's side.
local cases = require "sweep.cases"
local ty = require "tycho"

local bind, rows, with = cases.bind, cases.rows, cases.with
local nn = ty.nn

---@param y tycho.Tensor
---@return tycho.Tensor
local function mean_square(y) return (y * y):mean() end

---@param build fun(): table
---@param loss? function
---@return function
local function train(build, loss)
  loss = loss or function(m, x) return mean_square((m(x))) end
  return function(...)
    local model = build()
    local opt = ty.optim.Adam(model, { lr = 1e-3 })
    local function step(...)
      local value = loss(model, ...)
      opt:step(ty.gradients(value, model))
      return value
    end
    return bind(ty.jit(step), ...)
  end
end

---@param inputs integer
---@param outputs integer
---@param size integer
---@param groups? integer
---@return table
local function conv_norm(inputs, outputs, size, groups)
  local options = { padding = size // 2, groups = groups, bias = false }
  return nn.Sequential { nn.Conv2d(inputs, outputs, size, options), nn.BatchNorm2d(outputs) }
end

---@return table
local function resnet_block()
  return nn.Sequential { conv_norm(64, 64, 3), ty.relu, conv_norm(64, 64, 3) }
end

---@return table
local function mobilenet_block()
  local widen, spatial = conv_norm(32, 192, 1), conv_norm(192, 192, 3, 192)
  local relu6 = with(ty.clamp, 0, 6)
  return nn.Sequential { widen, relu6, spatial, relu6, conv_norm(192, 32, 1) }
end

---@param wrap fun(step: function): function
---@return function
local function adamw(wrap)
  return function(x)
    local params = ty.map(ty.param, rows(x))
    local opt = ty.optim.AdamW(params)
    local function step(grads)
      opt:step(grads)
      return params[1] * 1
    end
    return bind(wrap(step), rows(x))
  end
end

return {
  lstm = train(bind(nn.LSTM, 128, 256)),
  lstm_2_both_ways = train(bind(nn.LSTM, 32, 64, { num_layers = 2, bidirectional = true })),
  lstm_infer = function(x)
    local model = nn.LSTM(128, 256)
    return bind(ty.jit(function(input) return (model(input)) end), x)
  end,
  gru = train(bind(nn.GRU, 128, 256)),
  attention_dropout = train(
    bind(nn.MultiheadAttention, 256, 8),
    function(m, x) return mean_square(x + m(x):dropout(0.1)) end
  ),
  gated_block = train(
    function()
      return { nn.RMSNorm(256), nn.Linear(256, 704), nn.Linear(256, 704), nn.Linear(704, 256) }
    end,
    function(m, x)
      local h = m[1](x)
      return mean_square(x + m[4](m[2](h):silu() * m[3](h)))
    end
  ),
  resnet_block = train(resnet_block, function(m, x) return mean_square((x + m(x)):relu()) end),
  mobilenet_block = train(mobilenet_block, function(m, x) return mean_square(x + m(x)) end),
  batch_norm_mlp = train(function()
    local norm, last = nn.BatchNorm1d(256), nn.Linear(256, 1)
    return nn.Sequential { nn.Linear(64, 256), norm, ty.relu, nn.Dropout(0.2), last }
  end),
  embedding_50k = train(
    function() return nn.Sequential { nn.Embedding(50000, 128), nn.Linear(128, 50000) } end,
    function(m, x, y) return nn.cross_entropy(m(x), y) end
  ),
  mlp_bf16 = train(
    function()
      return nn.Sequential({ nn.Linear(512, 1024), ty.gelu, nn.Linear(1024, 512) }):to "bf16"
    end
  ),
  adamw_200 = adamw(ty.jit),
  adamw_200_eager = adamw(function(step) return step end),
  clip_grad_norm_200 = function(x)
    local function clip(grads)
      local clipped, norm = ty.clip_grad_norm(grads, 1)
      return norm, clipped
    end
    return bind(ty.jit(clip), rows(x))
  end,
}
