-- What new sizes cost under ty.jit, as a JSON line: the seconds that a decoder takes for a token
-- with a cache that grows, with one of the same mean length, and eagerly.
-- Usage: tycho bench/growing.lua LAYERS WIDTH
local ty = require "tycho"

local nn = ty.nn

local PROMPT, TOKENS, HEAD, GROUP = 32, 64, 64, 3
local layers, width = math.tointeger(arg[1]), math.tointeger(arg[2])
assert(layers and width, "usage: growing.lua LAYERS WIDTH")
local heads = width // HEAD

---@param inputs integer
---@param outputs integer
---@return tycho.Module
local function linear(inputs, outputs) return nn.Linear(inputs, outputs, { bias = false }) end

---@param x tycho.Tensor
---@return tycho.Tensor `[batch, heads, time, HEAD]`
local function split_heads(x) return x:reshape({ 1, x:size(2), -1, HEAD }):transpose(2, 3) end

---@param x tycho.Tensor
---@param angles tycho.Tensor
---@return tycho.Tensor
local function rotate(x, angles)
  local first, second = table.unpack(x:chunk(2, -1))
  return x * angles:cos() + ty.concat({ -second, first }, -1) * angles:sin()
end

---Each head of keys or values serves a group of heads of queries.
---@param x tycho.Tensor
---@return tycho.Tensor
local function for_groups(x)
  local time = x:size(3)
  return x:unsqueeze(3):expand({ 1, -1, GROUP, time, HEAD }):reshape { 1, heads, time, HEAD }
end

local Block = nn.module "Block"

function Block:init()
  self.norms = { nn.RMSNorm(width), nn.RMSNorm(width) }
  self.query, self.out = linear(width, width), linear(width, width)
  self.key, self.value = linear(width, width // GROUP), linear(width, width // GROUP)
  self.gate, self.up = linear(width, 3 * width), linear(width, 3 * width)
  self.down = linear(3 * width, width)
end

---@param x tycho.Tensor
---@param angles tycho.Tensor
---@param past tycho.Tensor[]? the keys and the values
---@return tycho.Tensor, tycho.Tensor[]
function Block:forward(x, angles, past)
  local h = self.norms[1](x)
  local q, k = rotate(split_heads(self.query(h)), angles), rotate(split_heads(self.key(h)), angles)
  local v = split_heads(self.value(h))
  if past then
    k, v = ty.concat({ past[1], k }, 3), ty.concat({ past[2], v }, 3)
  end
  local mixed = ty.attention(q, for_groups(k), for_groups(v), { causal = true })
  x = x + self.out(mixed:transpose(2, 3):reshape(x.shape))
  h = self.norms[2](x)
  return x + self.down(self.gate(h):silu() * self.up(h)), { k, v }
end

local blocks, rates = {}, ty.rand { HEAD }
for i = 1, layers do
  blocks[i] = Block()
end

---@param x tycho.Tensor
---@param past tycho.Tensor[][]
---@return tycho.Tensor[][] cache, tycho.Tensor
local function decode(x, past)
  local start, cache = past[1] and past[1][1]:size(3) or 0, {}
  local angles = ty.range(start, start + x:size(2) - 1):unsqueeze(2) * rates
  for i, block in ipairs(blocks) do
    x, cache[i] = block(x, angles, past[i])
  end
  return cache, x
end

---@param step function
---@param grows boolean
---@return fun(): number that takes a token, and gives its seconds
local function decoder(step, grows)
  local token = ty.randn { 1, 1, width }
  local past = step(ty.randn { 1, grows and PROMPT or PROMPT + TOKENS // 2, width }, {})
  return function()
    local start = ty.clock()
    local cache = step(token, past)
    past = grows and cache or past
    return ty.clock() - start
  end
end

-- They take their tokens in turn, so that the machine's drift reaches all alike.
local ways =
  { decoder(ty.jit(decode), true), decoder(ty.jit(decode), false), decoder(decode, true) }
local times = { {}, {}, {} }
for i = 1, TOKENS do
  for way, take in ipairs(ways) do
    times[way][i] = take()
  end
end
for way, list in ipairs(times) do
  table.sort(list)
  times[way] = list[TOKENS // 2]
end
print(('{"growing": %.6g, "fixed": %.6g, "eager": %.6g}'):format(table.unpack(times)))
