-- Three mistakes, and how Tycho reports each at the line that made it.
local ty = require "tycho"
local nn = ty.nn

local function show(title, mistake)
  local _, err = pcall(mistake)
  print(("== %s\n%s\n"):format(title, err))
end

show("A shape error, found as the op is built", function()
  local x, w = ty.zeros { 64, 784 }, ty.zeros { 256, 784 }
  return x:matmul(w)
end)

local Lookup = nn.module "Lookup"
function Lookup:init(words, width) self.weight = ty.param(ty.randn { words, width }) end
function Lookup:forward(tokens)
  local rows = self.weight:take(1, tokens)
  return rows:mean(2)
end

local Model = nn.module "Model"
function Model:init() self.encoder = nn.Sequential { Lookup(100, 8), nn.Linear(8, 3) } end
function Model:forward(tokens) return self.encoder(tokens) end

local model = Model()

local function loss_of(tokens, labels)
  local logits = model(tokens)
  return nn.cross_entropy(logits, labels)
end

local prog = ty.program(function()
  local loss =
    loss_of(ty.data("tokens", { "batch", 4 }, "i64"), ty.data("labels", { "batch" }, "i64"))
  return loss
end)

show(
  "A bad index in a nested layer, found as the program runs",
  function() prog:run { tokens = { { 1, 2, 3, 4 }, { 5, 6, 101, 8 } }, labels = { 1, 2 } } end
)

show(
  "A label that counts from 0, in a call that was a tail call",
  function() prog:run { tokens = { { 1, 2, 3, 4 } }, labels = { 0 } } end
)
