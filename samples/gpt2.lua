-- Continues a text with GPT-2, and prints each token as it comes. A temperature of 0 is greedy.
package.path = (arg[0]:match "^(.*)/" or ".") .. "/?.lua;" .. package.path
local GPT2 = require "models.gpt2"
local ty = require "tycho"

local options, refuse = require "options"(
  "gpt2.lua [PROMPT] [--tokens N] [--temperature T] [--top K] [--seed N] [--model NAME|FOLDER]",
  { tokens = 100, temperature = 0.8, top = 40, seed = os.time(), model = "openai-community/gpt2" }
)
ty.seed(options.seed)

local model, tokenizer = GPT2.load(options.model), ty.tokenizer(options.model)
local end_of_text, room = model.config.eos_token_id + 1, model.config.n_positions

local prompt = table.concat(options, " ")
local ids = prompt == "" and { end_of_text } or tokenizer:encode(prompt)
if #ids > room then
  refuse(("the prompt has %d tokens, and the model takes %d"):format(#ids, room))
end

io.write(prompt):flush()
local stream = tokenizer:stream()
for id in model:generate(ids, options.tokens, options.temperature, options.top) do
  if id == end_of_text then break end
  io.write(stream:push(id)):flush()
end
print(stream:flush())
