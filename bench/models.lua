-- Times real models from the hub, and prints a JSON line for each with the keys of bench/run.lua.
-- bench/peers/models.py defines the workloads. `check` is a number that every peer must agree on.
-- Usage: tycho bench/models.lua [WORKLOAD ...] [--threads N] [--list]
local here = arg[0]:match "^(.*)/" or "."
package.path = ("%s/?.lua;%s/../samples/?.lua;%s"):format(here, here, package.path)
local command = require "command"
local timing = require "timing"
local ty = require "tycho"

local GPT2, MINILM, RESNET =
  "openai-community/gpt2", "Xenova/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"
local PROMPT = "The quick brown fox jumps over the lazy"

-- Counted from 0, as in the files.
local function token_ids(count) return ty.range(0, count - 1) * 7919 % 20000 + 1000 end

-- Each workload gives the seconds of a warm call and of the first, and its check.
local function inference(program, feed, output)
  local function call() return program:run(feed) end
  local first, result = timing.seconds(call, 1), call()
  return timing.warm(call), first, (output and result[output] or result):abs():mean():item()
end

-- Each token brings new sizes, so there is no steady state to wait for.
local function generate(dtype)
  local _ <close> = ty.config { native = true }
  local model, prompt, sum = require("models.gpt2").load(GPT2, dtype), token_ids(128) + 1, 0
  local function call()
    sum = 0
    for id in model:generate(prompt, 128) do
      sum = sum + id - 1
    end
  end
  local function once() return timing.seconds(call, 1) end
  local first = once()
  return timing.median(3, once), first, sum
end

local function minilm(count)
  local ids = token_ids(count):unsqueeze(1)
  local feed =
    { input_ids = ids, attention_mask = ty.ones_like(ids), token_type_ids = ty.zeros_like(ids) }
  return inference(require("models.minilm").load(MINILM).program, feed, "last_hidden_state")
end

local function resnet18()
  local images = (ty.range(0, 3 * 224 * 224 - 1) * 7919 % 256 / 64 - 2):reshape { 1, 3, 224, 224 }
  return inference(require("models.resnet").load(RESNET).program, { images = images })
end

-- The sample itself, with the settings that a user has, until it prints more than the prompt.
local function first_token()
  local line = ("TYCHO_THREADS=%d exec %s %s %s --tokens 1 --temperature 0"):format(
    ty.info().threads,
    command.quote(arg[-1]),
    command.quote(here .. "/../samples/gpt2.lua"),
    command.quote(PROMPT)
  )
  local token
  local function once()
    local start, child = ty.clock(), assert(io.popen(line))
    local head, seconds = child:read(#PROMPT + 1), ty.clock() - start
    local rest = child:read "a"
    assert(child:close(), "samples/gpt2.lua failed")
    token = head:sub(-1) .. rest:sub(1, -2)
    return seconds
  end
  local first = once() -- which also brings the files into the caches
  return timing.median(3, once), first, ty.tokenizer(GPT2):encode(token, { base = 0 }):item()
end

local workloads = {
  gpt2_first_token = first_token,
  gpt2_generate = generate,
  gpt2_generate_bf16 = function() return generate "bf16" end,
  minilm_16 = function() return minilm(16) end,
  minilm_128 = function() return minilm(128) end,
  resnet18 = resnet18,
}

local chosen = command.read(workloads)
ty.config { native = "wait" }
for _, name in ipairs(chosen) do
  local row = '{"peer": "tycho", "workload": "%s", "threads": %d, '
    .. '"seconds": %.6g, "first_call": %.6g, "check": %.8g}'
  print(row:format(name, ty.info().threads, workloads[name]()))
  io.stdout:flush()
  collectgarbage()
end
