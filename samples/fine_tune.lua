-- Fine-tunes a text encoder from ONNX, with a new head, on a CSV file that has the columns `text`
-- and `label`. A fifth of the rows is held out to test it.
package.path = (arg[0]:match "^(.*)/" or ".") .. "/?.lua;" .. package.path
local ty = require "tycho"

local options, refuse = require "options"(
  "fine_tune.lua FILE [--epochs N] [--model NAME|FOLDER]",
  { epochs = 3, model = "Xenova/all-MiniLM-L6-v2" }
)
local path = options[1] or refuse "give a CSV file with the columns text and label"
local rows = ty.read_csv(path, { columns = { "text", "label" }, dtype = "string" })
local texts, names = rows[1], rows[2]
if #texts < 5 then refuse(path .. " has fewer than five rows") end

local classes, count, labels = {}, 0, {}
for i, name in ipairs(names) do
  if not classes[name] then
    count, classes[name] = count + 1, count + 1
  end
  labels[i] = classes[name]
end

local data = ty.tokenizer(options.model):encode_batch(texts, { base = 0, max_length = 128 })
data.labels = ty.tensor(labels)
local order = ty.randperm(#texts):split { #texts // 5, #texts - #texts // 5 }
local test = ty.map(function(x) return x[order[1]] end, data)
local train = ty.map(function(x) return x[order[2]] end, data)

local encoder = ty.load(ty.hub.file(options.model, "onnx/model.onnx"), { trainable = true })
local head = ty.nn.Linear(encoder:outputs()[1].shape[3], count)

---Scores the mean of the states of each text's own tokens.
local function classify(batch)
  local mask = batch.mask:to "i64"
  local out = encoder { input_ids = batch.ids, attention_mask = mask, token_type_ids = batch.types }
  mask = mask:unsqueeze(3)
  return head((out.last_hidden_state * mask):sum(2) / mask:sum(2):maximum(1))
end

-- What is trained already takes smaller steps than the new head.
local weights = { encoder = encoder:variables(), head = head }
local slow, fast =
  ty.optim.AdamW(weights.encoder, { lr = 5e-5 }), ty.optim.AdamW(head, { lr = 5e-3 })
local step = ty.jit(function(batch)
  local grads = ty.gradients(ty.nn.cross_entropy(classify(batch), batch.labels), weights)
  slow:step(grads.encoder)
  fast:step(grads.head)
end)

for epoch = 1, options.epochs do
  for batch in ty.batches(train, { size = 16, shuffle = true }) do
    step(batch)
  end
  local right = 0
  for batch in ty.batches(test, { size = 64 }) do
    right = right + classify(batch):argmax(2):eq(batch.labels):sum():item()
  end
  print(("epoch %d: %d of %d right"):format(epoch, right, #test.labels))
end
