-- Layers, losses, optimizers and schedules against the numbers of scripts/torch_training.py.
local expect = require "spec.training.expect"
local stored = require "spec.data.training"
local ty = require "tycho"
require "tycho.busted"
local nn, optim = ty.nn, ty.optim

local function tensor_of(data, dtype)
  local is_integer = math.type(data.values[1]) == "integer"
  return ty.tensor(data.values, is_integer and "i64" or dtype):reshape(data.shape)
end

local function linear(inputs, outputs, dtype) return nn.Linear(inputs, outputs, { dtype = dtype }) end
local function small_network(d) return nn.Sequential { linear(3, 2, d), ty.tanh, linear(2, 2, d) } end

local Attending = nn.module "Attending"
function Attending:init(dtype)
  self.own = nn.MultiheadAttention(4, 2, { dtype = dtype })
  self.cross = nn.MultiheadAttention(4, 1, { bias = false, dtype = dtype })
end
function Attending:forward(x)
  local y, first_two = self.own(x, { causal = true }), { {}, { 1, 2 } }
  return self.cross(y, x[first_two], y[first_two])
end

local Recurring = nn.module "Recurring"
function Recurring:init(layer, options) self.rnn = layer(3, 2, options) end
function Recurring:forward(x)
  local first, middle = self.rnn(x)
  local second, state = self.rnn(x, middle)
  local results = { first:flatten(2), second:flatten(2) }
  for _, part in ipairs(type(state) == "table" and state or { state }) do
    results[#results + 1] = part:transpose(1, 2):flatten(2)
  end
  return ty.concat(results, 2)
end

-- Each makes a model in the dtype `d`. Those that do not say otherwise use SGD and mse_loss.
local CASES = {
  Linear = { function(d) return linear(3, 2, d) end },
  Embedding = { function(d) return nn.Embedding(4, 2, { base = 0, dtype = d }) end },
  Flatten = { function(d) return nn.Sequential { nn.Flatten(), linear(6, 1, d) } end },
  LayerNorm = { function(d) return nn.LayerNorm(3, { dtype = d }) end },
  ["LayerNorm over two axes"] = {
    function(d) return nn.LayerNorm({ 2, 3 }, { eps = 0.1, bias = false, dtype = d }) end,
  },
  ["LayerNorm without weights"] = {
    function(d)
      return nn.Sequential { linear(3, 3, d), nn.LayerNorm({ 2, 3 }, { elementwise_affine = false }) }
    end,
  },
  BatchNorm1d = {
    function(d) return nn.Sequential { linear(3, 2, d), nn.BatchNorm1d(2, { dtype = d }) } end,
  },
  ["BatchNorm1d without weights"] = {
    function(d)
      return nn.Sequential { linear(3, 3, d), nn.BatchNorm1d(2, { affine = false, dtype = d }) }
    end,
  },
  BatchNorm2d = {
    function(d) return nn.BatchNorm2d(2, { eps = 0.01, momentum = 0.3, dtype = d }) end,
  },
  Conv1d = { function(d) return nn.Conv1d(2, 2, 3, { stride = 2, padding = 1, dtype = d }) end },
  Conv2d = {
    function(d)
      local options = { stride = { 2, 1 }, padding = 1, dilation = { 1, 2 }, groups = 2, dtype = d }
      return nn.Conv2d(2, 4, { 2, 3 }, options)
    end,
  },
  ConvTranspose2d = {
    function(d)
      local options = { stride = 2, padding = 1, output_padding = 1, bias = false, dtype = d }
      return nn.ConvTranspose2d(2, 1, 2, options)
    end,
  },
  MaxPool2d = { function(d) return nn.Sequential { linear(4, 4, d), nn.MaxPool2d(2) } end },
  AvgPool2d = {
    function(d)
      local options = { stride = 2, padding = 1, count_include_pad = false }
      return nn.Sequential { linear(3, 3, d), nn.AvgPool2d(3, options) }
    end,
  },
  RMSNorm = { function(d) return nn.RMSNorm(3, { dtype = d }) end },
  ["RMSNorm over two axes"] = {
    function(d) return nn.RMSNorm({ 2, 3 }, { eps = 0.1, dtype = d }) end,
  },
  MultiheadAttention = { Attending },
  LSTM = { function(d) return Recurring(nn.LSTM, { dtype = d }) end },
  ["LSTM with options"] = {
    function(d)
      return Recurring(nn.LSTM, { num_layers = 2, bias = false, bidirectional = true, dtype = d })
    end,
  },
  GRU = { function(d) return Recurring(nn.GRU, { bias = false, dtype = d }) end },
  ["GRU with options"] = {
    function(d) return Recurring(nn.GRU, { num_layers = 2, bidirectional = true, dtype = d }) end,
  },
  AdamW = { small_network, optimizer = optim.AdamW },
  ["AdamW with options"] = {
    small_network,
    optimizer = function(model)
      return optim.AdamW(model, { lr = 0.1, betas = { 0.8, 0.9 }, eps = 0.01, weight_decay = 0.5 })
    end,
  },
  l1_loss = { small_network, loss = nn.l1_loss },
  huber_loss = {
    small_network,
    loss = function(y, target) return nn.huber_loss(y, target, { reduction = "sum", delta = 0.5 }) end,
  },
  bce_with_logits = { small_network, loss = nn.bce_with_logits },
}

local function input_like(name, x, batch)
  local shape = x.shape
  return ty.data(name, { batch or shape[1], table.unpack(shape, 2) }, x.dtype)
end

local function check_run(case, run, dtype, tolerance, batch)
  local function convert(data) return tensor_of(data, dtype) end
  local model, before = case[1](dtype), {}
  for name, data in pairs(run.before) do
    before[name] = convert(data)
  end
  model:load_state_dict(before, { base = 0 })
  local opt = case.optimizer and case.optimizer(model) or optim.SGD(model, { lr = 0.1 })
  local feed, loss_of =
    { x = convert(run.x), target = convert(run.target) }, case.loss or nn.mse_loss
  local step = ty.program(function()
    local y = model(input_like("x", feed.x, batch))
    local loss = loss_of(y, input_like("target", feed.target, batch))
    opt:step(ty.gradients(loss, model))
    return loss
  end)
  for _, loss in ipairs(run.losses) do
    assert.near(loss, step:run(feed):item(), tolerance)
  end
  for name, value in pairs(model:state_dict { base = 0 }) do
    expect.elements(run.after[name].values, value, tolerance)
  end
  local prediction = model:eval()(feed.x)
  assert.has_shape(run.prediction.shape, prediction)
  expect.elements(run.prediction.values, prediction, tolerance)
end

describe("three training steps give PyTorch's losses, state and prediction for", function()
  for name, run in pairs(stored.runs) do
    it(name, function()
      check_run(CASES[name], run, "f32", 2e-5)
      check_run(CASES[name], run, "f64", 1e-10, "batch")
    end)
  end
end)

describe("a schedule gives PyTorch's rates:", function()
  local schedules = {
    step_decay = optim.step_decay(0.5, 3),
    exponential_decay = optim.exponential_decay(0.5, 0.9),
    cosine_decay = optim.cosine_decay(0.5, 7, { min_lr = 0.1 }),
    linear_warmup = optim.linear_warmup(optim.exponential_decay(0.5, 0.9), 4),
  }
  for name, rates in pairs(stored.rates) do
    it(name, function()
      for step, rate in ipairs(rates) do
        assert.near(rate, schedules[name](step), 1e-11)
      end
    end)
  end
end)
