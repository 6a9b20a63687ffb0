-- Trains a small transformer on the bytes of a text, and compares it with a bigram model on the
-- last tenth, which neither has seen.  Usage: tycho char_gpt.lua FILE [STEPS]
local ty = require "tycho"
local nn = ty.nn

local WIDTH, HEADS, LAYERS, CONTEXT, BATCH = 64, 4, 2, 32, 32
local steps = math.tointeger(tonumber(arg[2] or "1000"))

local file <close>, problem = io.open(arg[1] or "", "rb")
local text = file and file:read "a" or ""
if #text < 20 * CONTEXT or not steps then
  local cause = arg[1] and problem or ("the text needs %d bytes or more"):format(20 * CONTEXT)
  io.stderr:write("usage: char_gpt.lua FILE [STEPS]: ", cause, "\n")
  os.exit(1)
end

local tokens = ty.frombytes(text, { #text }, "u8"):to "i64" + 1
local train, unseen = tokens[{ { 1, #text * 9 // 10 } }], tokens[{ { #text * 9 // 10 + 1, -1 } }]

local Block = nn.module "Block"
function Block:init()
  self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
  self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
  self.mlp = nn.Sequential { nn.Linear(WIDTH, 4 * WIDTH), ty.gelu, nn.Linear(4 * WIDTH, WIDTH) }
end
function Block:forward(x)
  local qkv = self.qkv(self.norm1(x)):reshape { -1, CONTEXT, 3, HEADS, WIDTH // HEADS }
  qkv = qkv:permute { 3, 1, 4, 2, 5 }
  local mixed = ty.attention(qkv[1], qkv[2], qkv[3], { causal = true })
  x = x + self.out(mixed:transpose(2, 3):flatten(3, 4))
  return x + self.mlp(self.norm2(x))
end

local GPT = nn.module "GPT"
function GPT:init()
  self.embed, self.position = nn.Embedding(256, WIDTH), ty.param(ty.randn { CONTEXT, WIDTH })
  local layers = { [LAYERS + 1] = nn.LayerNorm(WIDTH), [LAYERS + 2] = nn.Linear(WIDTH, 256) }
  for i = 1, LAYERS do
    layers[i] = Block()
  end
  self.layers = nn.Sequential(layers)
end
function GPT:forward(ids) return self.layers(self.embed(ids) + self.position) end

local model = GPT()
local opt = ty.optim.AdamW(model, { lr = 3e-3 })

-- The loss on the windows of `source` that begin at `starts`.
local function loss_at(source, starts)
  local positions = starts:unsqueeze(2) + ty.range(0, CONTEXT - 1)
  return nn.cross_entropy(model(source[positions]):flatten(1, 2), source[positions + 1]:flatten())
end

local step = ty.jit(function()
  local loss = loss_at(train, ty.randint(1, #train - CONTEXT, { BATCH }))
  opt:step(ty.gradients(loss, model))
  return loss
end)

local bar, losses = ty.progress(steps), {}
for i = 1, steps do
  losses[i] = step():item()
  bar:step(("loss %.3f"):format(losses[i]))
end
ty.plot.line(losses, { title = "loss", xlabel = "step" }):show()

-- Both models are scored on the same bytes.
local windows = math.min((#unseen - 1) // CONTEXT, 512)
local loss = loss_at(unseen, ty.range(0, windows - 1) * CONTEXT + 1):item()

local function pairs_of(source) return (source[{ { 1, -2 } }] - 1) * 256 + source[{ { 2, -1 } }] end
local counts = ty.full({ 256 * 256 }, 0.02):index_add(1, pairs_of(train), ty.ones { #train - 1 })
local odds = counts:reshape({ 256, 256 }):log():log_softmax(2):flatten()
local bigram = -odds[pairs_of(unseen[{ { 1, windows * CONTEXT + 1 } }])]:mean():item()

print(("loss on unseen text %.3f, bigram model %.3f"):format(loss, bigram))
