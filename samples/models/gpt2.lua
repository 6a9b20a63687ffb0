-- GPT-2 with a key-value cache. One program reads both the prompt and each later token.
local ty = require "tycho"

local GPT2 = {}
GPT2.__index = GPT2

-- Weights are widened where they are used, so those in f16 or bf16 stay that small in memory.
local function linear(x, w, name)
  return x:matmul(w[name .. ".weight"]:to "f32") + w[name .. ".bias"]:to "f32"
end

local function build(config, w)
  local heads, width = config.n_head, config.n_embd
  local function norm(x, name)
    local weight, bias = w[name .. ".weight"]:to "f32", w[name .. ".bias"]:to "f32"
    return x:layer_norm(weight, bias, { eps = config.layer_norm_epsilon })
  end

  local ids, past, cache = ty.data("ids", { "new" }, "i64"), {}, {}
  for i = 1, 2 * config.n_layer do
    past[i] = ty.data("cache" .. i, { 1, "past", heads, width // heads })
  end
  local seen, new = past[1]:size(2), ids:size(1)
  local positions = w["wpe.weight"][{ { seen + 1, seen + new } }]
  local x = w["wte.weight"][ids]:to "f32" + positions:reshape({ new, width }):to "f32"

  for layer = 1, config.n_layer do
    local h, k, v = ("h.%d."):format(layer - 1), 2 * layer - 1, 2 * layer
    local qkv = linear(norm(x, h .. "ln_1"), w, h .. "attn.c_attn")
    qkv = qkv:reshape({ 1, new, 3, heads, width // heads }):permute { 3, 1, 2, 4, 5 }
    -- Positions come before heads, so that the cache grows at its end and need not be copied.
    cache[k], cache[v] = ty.concat({ past[k], qkv[2] }, 2), ty.concat({ past[v], qkv[3] }, 2)
    local keys, values = cache[k]:transpose(2, 3), cache[v]:transpose(2, 3)
    local mixed = ty.attention(qkv[1]:transpose(2, 3), keys, values, { causal = true })
    x = x + linear(mixed:transpose(2, 3):reshape { new, width }, w, h .. "attn.c_proj")
    local hidden = linear(norm(x, h .. "ln_2"), w, h .. "mlp.c_fc"):gelu { approximate = "tanh" }
    x = x + linear(hidden, w, h .. "mlp.c_proj")
  end

  local last = norm(x[-1], "ln_f"):unsqueeze(1)
  return last:matmul(w["wte.weight"]:to("f32"):transpose(1, 2))[1], cache
end

---@param source string a name on the hub, or a folder
---@param dtype? string converts the weights; without it they are used as they are in the file
function GPT2.load(source, dtype)
  local config = ty.hub.json(ty.hub.file(source, "config.json"))
  if config.model_type ~= "gpt2" then error(source .. " is not a GPT-2 model", 2) end
  local weights = setmetatable({}, {
    __index = function(_, name) error(("%s has no weight %s"):format(source, name), 2) end,
  })
  for name, x in pairs(ty.load(ty.hub.file(source, "model.safetensors"))) do
    local is_mask = name:find "%.attn%.bias$" or name:find "%.masked_bias$"
    if not is_mask then
      weights[name:gsub("^transformer%.", "")] = ty.param(x:to(dtype or x.dtype))
    end
  end
  local program = ty.program(function() return build(config, weights) end)
  return setmetatable({ config = config, program = program }, GPT2)
end

---Gives the logits of the token after `ids`, and the cache with which to go on from there.
function GPT2:step(ids, cache)
  local config, feed = self.config, { ids = ids }
  local empty = not cache and ty.zeros { 1, 0, config.n_head, config.n_embd // config.n_head }
  for i = 1, 2 * config.n_layer do
    feed["cache" .. i] = empty or cache[i]
  end
  return self.program:run(feed)
end

local function choose(logits, temperature, top)
  if temperature == 0 then return logits:argmax():item() end
  local best, ids = logits:topk(top > 0 and math.min(top, #logits) or #logits)
  return ids[((best - best[1]) / temperature):softmax(1):multinomial(1)]:item()
end

---Iterates over up to `count` ids that follow `ids`, as far as the model has positions.
---A `temperature` of 0, the default, is greedy; `top` limits a draw to the likeliest tokens.
function GPT2:generate(ids, count, temperature, top)
  local left, cache = math.min(count, self.config.n_positions - #ids + 1), nil
  return function()
    if left <= 0 then return nil end
    local logits
    logits, cache = self:step(ids, cache)
    ids, left = { choose(logits, temperature or 0, top or 0) }, left - 1
    return ids[1]
  end
end

return GPT2
