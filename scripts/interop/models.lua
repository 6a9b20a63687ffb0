-- The half of scripts/interop/models.py that runs the samples' models in Tycho.
--
--   tycho scripts/interop/models.lua gpt2|minilm|resnet MODEL OUT.npz TEXT_OR_IMAGE...
package.path = (arg[0]:match "^(.*)/" or ".") .. "/../../samples/?.lua;" .. package.path
local ty = require "tycho"

local commands = {}

function commands.gpt2(source, prompts)
  local model, ids = require("models.gpt2").load(source), ty.tokenizer(source):encode(prompts[1])
  local tokens, logits, cache = {}, {}, nil
  for id in model:generate(ids, 50) do
    tokens[#tokens + 1] = id
  end
  for i = 1, #tokens do
    logits[i], cache = model:step(i == 1 and ids or { tokens[i - 1] }, cache)
  end
  return { prompt = ids - 1, tokens = ty.tensor(tokens) - 1, logits = ty.stack(logits) }
end

function commands.minilm(source, texts)
  return { embeddings = require("models.minilm").load(source):embed(texts) }
end

function commands.resnet(source, paths)
  local model, logits = require("models.resnet").load(source), {}
  for i, path in ipairs(paths) do
    logits[i] = model:classify(ty.load(path))
  end
  return { logits = ty.stack(logits) }
end

ty.save(arg[3], commands[arg[1]](arg[2], table.move(arg, 4, #arg, 1, {})))
