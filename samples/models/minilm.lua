-- Sentence embeddings from a BERT in ONNX: the mean over a text's tokens, scaled to length 1.
local ty = require "tycho"

local MAX_TOKENS = 256

local MiniLM = {}
MiniLM.__index = MiniLM

---@param source string a name on the hub, or a folder
function MiniLM.load(source)
  local program = ty.load(ty.hub.file(source, "onnx/model.onnx"))
  return setmetatable({ program = program, tokenizer = ty.tokenizer(source) }, MiniLM)
end

---Gives a row for each of a list of texts.
function MiniLM:embed(texts)
  local batch = self.tokenizer:encode_batch(texts, { base = 0, max_length = MAX_TOKENS })
  local states = self.program:run({
    input_ids = batch.ids,
    attention_mask = batch.mask:to "i64",
    token_type_ids = batch.types,
  }).last_hidden_state
  local sums = (states * batch.mask:unsqueeze(3)):sum(2) -- which point the same way as the means
  return sums / sums:norm { axes = 2, keepdims = true }
end

return MiniLM
