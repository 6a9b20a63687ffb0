-- Tycho's half of tokenizers_check.py.
--
--   tycho tokenizers_check.lua MODEL         prints the path of the model's tokenizer.json
--   tycho tokenizers_check.lua MODEL CASES   prints ids, types and the decoded text of each case
local ty = require "tycho"

local model, cases = ...
if not cases then return print(ty.hub.file(model, "tokenizer.json", { progress = false })) end

local function hex(text)
  return (text:gsub(".", function(c) return ("%02x"):format(c:byte()) end))
end

local tokenizer = ty.tokenizer(model)
for _, case in ipairs(ty.hub.json(cases)) do
  local options = { base = 0, pair = case.pair and { case.pair }, max_length = case.max_length }
  local batch = tokenizer:encode_batch({ case.text }, options)
  local ids, types = batch.ids[1]:totable(), batch.types[1]:totable()
  local stream, pieces = tokenizer:stream { base = 0 }, {}
  for i, id in ipairs(ids) do
    pieces[i] = stream:push(id)
    assert(utf8.len(pieces[i]), "the stream gave part of a character")
  end
  local text = tokenizer:decode(ids, { base = 0 })
  assert(table.concat(pieces) .. stream:flush() == text, "the stream differs from decode")
  print(('[[%s], [%s], "%s"]'):format(table.concat(ids, ","), table.concat(types, ","), hex(text)))
end
