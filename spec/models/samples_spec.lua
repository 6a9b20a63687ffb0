-- The samples that run real models, on tiny ones with random weights. Each is given a folder.
local GPT2 = require "samples.models.gpt2"
local MiniLM = require "samples.models.minilm"
local ResNet = require "samples.models.resnet"
local files = require "spec.support.files"
local ty = require "tycho"
require "tycho.busted"

local WORDS = { "[PAD]", "sun", "moon", "star", "sky", "sea", "land", "[UNK]" }

local function write_tokenizer(folder)
  local vocab = {}
  for i, word in ipairs(WORDS) do
    vocab[i] = ('"%s": %d'):format(word, i - 1)
  end
  local text = [[{ "pre_tokenizer": { "type": "Whitespace" }, "decoder": { "type": "WordPiece" },
    "model": { "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
               "vocab": { %s } } }]]
  folder:write("tokenizer.json", text:format(table.concat(vocab, ",")))
end

local function run(folder, sample, words, input)
  local command = 'printf %s | HF_HUB_OFFLINE=1 %s "$OLDPWD/samples/%s.lua" --model . %s'
  return folder:run(command:format(files.quote(input or ""), files.tycho, sample, words))
end

local function refuses(cause, ...)
  local output, status = run(...)
  assert.matches(cause, output, 1, true)
  assert.are_not.equal(0, status)
end

describe("the GPT-2 sample", function()
  local function write_model(folder, dtype, prefix, end_of_text)
    ty.seed(3)
    local w = { ["wte.weight"] = ty.randn { 8, 8 }, ["wpe.weight"] = ty.randn { 12, 8 } }
    local function add(name, ...)
      w[name .. ".weight"], w[name .. ".bias"] =
        ty.randn { ... }, ty.randn { (select(-1, ...)) } / 4
    end
    add("ln_f", 8)
    for _, h in ipairs { "h.0.", "h.1." } do
      add(h .. "ln_1", 8)
      add(h .. "ln_2", 8)
      add(h .. "attn.c_attn", 8, 24)
      add(h .. "attn.c_proj", 8, 8)
      add(h .. "mlp.c_fc", 8, 32)
      add(h .. "mlp.c_proj", 32, 8)
    end
    local stored = {}
    for name, x in pairs(w) do
      stored[(prefix or "") .. name], w[name] = x:to(dtype), x:to(dtype):to "f64"
    end
    ty.save(folder.path .. "/model.safetensors", stored)
    local config = [[{ "model_type": "gpt2", "n_layer": 2, "n_head": 2, "n_embd": 8,
      "n_positions": 12, "layer_norm_epsilon": 1e-5, "eos_token_id": %d }]]
    folder:write("config.json", config:format(end_of_text or 8))
    write_tokenizer(folder)
    return w
  end

  -- The whole text at once, in f64, a head at a time.
  local function plain_logits(w, ids)
    local function dense(x, name) return x:matmul(w[name .. ".weight"]) + w[name .. ".bias"] end
    local function norm(x, name) return x:layer_norm(w[name .. ".weight"], w[name .. ".bias"]) end
    local x = w["wte.weight"][ty.tensor(ids)] + w["wpe.weight"][{ { 1, #ids } }]
    local earlier = ty.ones({ #ids, #ids }, "f64"):tril():log()
    for _, h in ipairs { "h.0.", "h.1." } do
      local parts, heads = dense(norm(x, h .. "ln_1"), h .. "attn.c_attn"):chunk(6, 2), {}
      for i = 1, 2 do
        local scores = parts[i]:matmul(parts[2 + i]:transpose(1, 2)) / 2 + earlier
        heads[i] = scores:softmax(2):matmul(parts[4 + i])
      end
      x = x + dense(ty.concat(heads, 2), h .. "attn.c_proj")
      local hidden = dense(norm(x, h .. "ln_2"), h .. "mlp.c_fc"):gelu { approximate = "tanh" }
      x = x + dense(hidden, h .. "mlp.c_proj")
    end
    return w["wte.weight"]:matmul(norm(x, "ln_f")[-1])
  end

  local function greedy(w, ids, length)
    local words = {}
    for i = 1, length do
      ids[i] = ids[i] or plain_logits(w, ids):argmax():item()
      words[i] = WORDS[ids[i]]
    end
    return words, ids
  end

  local function letters(text) return (text:gsub("%s", "")) end

  for _, dtype in ipairs { "f32", "f16", "bf16" } do
    it("gives with its cache the logits of the whole text, from weights in " .. dtype, function()
      local folder <close> = files.folder()
      local w = write_model(folder, dtype, dtype == "f16" and "transformer." or "")
      local model, text, cache = GPT2.load(folder.path), {}, nil
      for _, ids in ipairs { { 2, 5, 3 }, { 7 }, { 1, 4 }, { 8 } } do
        local logits
        logits, cache = model:step(ids, cache)
        table.move(ids, 1, #ids, #text + 1, text)
        assert.all_close(plain_logits(w, text), logits, { atol = 1e-3 })
      end
    end)
  end

  it("converts the weights as it loads them, if it is asked to", function()
    local folder <close> = files.folder()
    local rounded = write_model(folder, "bf16")
    write_model(folder, "f32")
    local logits = GPT2.load(folder.path, "bf16"):step { 2, 5 }
    assert.all_close(plain_logits(rounded, { 2, 5 }), logits, { atol = 1e-3 })
  end)

  it("prints the greedy text, up to the count, the last position or the end of text", function()
    local folder <close> = files.folder()
    local words, ids = greedy(write_model(folder, "f32"), { 2, 3 }, 13)
    local function text(more)
      return letters(run(folder, "gpt2", "sun moon --temperature 0" .. more))
    end
    assert.equal(table.concat(words, "", 1, 6), text " --tokens 4")
    assert.equal(table.concat(words), text "")
    write_model(folder, "f32", "", ids[3] - 1)
    assert.equal("sunmoon", text "")
  end)

  it("draws tokens by their chances at a temperature, among the likeliest", function()
    local folder <close> = files.folder()
    local best, ids = plain_logits(write_model(folder, "f32"), { 2 }):topk(3)
    local model, counts = GPT2.load(folder.path), { 0, 0, 0, 0, 0, 0, 0, 0 }
    for _ = 1, 1000 do
      local id = model:generate({ 2 }, 1, 3, 3)()
      counts[id] = counts[id] + 1
    end
    local seen = ty.tensor(counts)[ids]
    assert.equal(1000, seen:sum():item())
    assert.all_close((best / 3):softmax(1), seen / 1000, { atol = 0.05 })
  end)

  it("repeats a text for a seed", function()
    local folder <close> = files.folder()
    write_model(folder, "f32")
    local function text(seed) return (run(folder, "gpt2", "sun --temperature 9 --seed " .. seed)) end
    assert.equal(text(1), text(1))
    assert.are_not.equal(text(1), text(2))
  end)

  it("explains bad options, a prompt that is too long, and the wrong files", function()
    local folder <close> = files.folder()
    write_model(folder, "f32", "other.")
    refuses(". has no weight wpe.weight", folder, "gpt2", "sun")
    write_model(folder, "f32")
    refuses("there is no option --token\nusage: gpt2.lua", folder, "gpt2", "--token 1")
    refuses("--tokens takes a whole number", folder, "gpt2", "--tokens many")
    refuses("--temperature takes a number from 0 up", folder, "gpt2", "--temperature -1")
    refuses("--top needs a value", folder, "gpt2", "--top")
    refuses("the prompt has 13 tokens, and the model takes 12", folder, "gpt2", ("sun "):rep(13))
    folder:write("config.json", '{ "model_type": "bert" }')
    refuses(". is not a GPT-2 model", folder, "gpt2", "sun")
  end)
end)

describe("the sentence search sample", function()
  -- Each word is a direction of its own, and padding is one too.
  local function write_model(folder)
    local program = ty.program(function()
      local function input(name) return ty.data(name, { "batch", "length" }, "i64") end
      local states = ty.eye(8):take(1, input "input_ids", { base = 0 })
      local others = (input "attention_mask" * input "token_type_ids"):unsqueeze(3)
      return { last_hidden_state = states + others }
    end)
    folder:run "mkdir onnx"
    ty.save(folder.path .. "/onnx/model.onnx", program)
    write_tokenizer(folder)
  end

  it("averages over the tokens without the padding, to a length of 1", function()
    local folder <close> = files.folder()
    write_model(folder)
    local fifth = 5 ^ -0.5
    assert.all_close(
      { { 0, 2 * fifth, fifth, 0, 0, 0, 0, 0 }, { 0, 0, 0, 1, 0, 0, 0, 0 } },
      MiniLM.load(folder.path):embed { "sun moon sun", "star" }
    )
  end)

  it("ranks the lines of a file for a query, or for each line of its input", function()
    local folder <close> = files.folder()
    write_model(folder)
    folder:write("lines", "\u{FEFF}sun moon\r\n\r\n" .. ("land\n"):rep(40) .. " sun sea sky star ")
    local output = run(folder, "embed", "lines sun --top 2")
    assert.equal(" 0.707  sun moon\n 0.500  sun sea sky star\n", output)
    output = run(folder, "embed", "lines --top 1", "land\\nsea sky\\n")
    assert.equal(" 1.000  land\n 0.707  sun sea sky star\n", output)
  end)

  it("explains a file that is missing, empty or not UTF-8", function()
    local folder <close> = files.folder()
    folder:write("empty", " \n")
    folder:write("latin", "sun\ncaf\xE9\n")
    refuses("none: No such file", folder, "embed", "none sun")
    refuses("empty has no text", folder, "embed", "empty sun")
    refuses("latin:2: the text is not UTF-8", folder, "embed", "latin sun")
  end)
end)

describe("the ResNet sample", function()
  local nn = ty.nn

  local function norm(channels)
    local layer = nn.BatchNorm2d(channels)
    for _, name in ipairs { "weight", "bias", "running_mean", "running_var" } do
      layer[name]:assign(ty.rand { channels } + (name == "running_mean" and -0.5 or 0.5))
    end
    return layer
  end

  local function conv(from, to, size, stride)
    return nn.Conv2d(from, to, size, { stride = stride, padding = size // 2, bias = false })
  end

  local Block = nn.module "Block"
  function Block:init(from, to)
    self.conv1, self.bn1 = conv(from, to, 3, to - from + 1), norm(to)
    self.conv2, self.bn2 = conv(to, to, 3, 1), norm(to)
    if from ~= to then self.downsample = nn.Sequential { conv(from, to, 1, 2), norm(to) } end
  end
  function Block:forward(x)
    local y = self.bn2(self.conv2(self.bn1(self.conv1(x)):relu()))
    return (y + (self.downsample and self.downsample(x) or x)):relu()
  end

  local Net = nn.module "Net"
  function Net:init()
    self.conv1, self.bn1, self.fc = conv(3, 4, 7, 2), norm(4), nn.Linear(7, 3)
    for i = 1, 4 do
      self["layer" .. i] = nn.Sequential { Block(math.max(i + 2, 4), i + 3), Block(i + 3, i + 3) }
    end
  end
  function Net:forward(x)
    x = self.bn1(self.conv1(x)):relu():max_pool2d(3, { stride = 2, padding = 1 })
    return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))):mean { 3, 4 })
  end

  local function write_model(folder, size, crop, more)
    ty.seed(1)
    local net = Net()
    net:eval()
    ty.save(folder.path .. "/model.safetensors", net:state_dict { base = 0 })
    local config = [[{ "architecture": "resnet18", "num_classes": 3, %s "pretrained_cfg": {
      "input_size": [3, %d, %d], "crop_pct": %s, "mean": [0.5, 0.25, 0], "std": [0.5, 0.25, 1] } }]]
    folder:write("config.json", config:format(more or "", size, size, crop))
    return net
  end

  local function pattern(height, width, channels)
    local at = ty.range(0, height * width * channels - 1)
    return (at * at * 37 % 256):to("u8"):reshape { height, width, channels }
  end

  it("gives the logits of the same network in layers", function()
    local folder <close> = files.folder()
    local net, images = write_model(folder, 40, 1), ty.randn { 2, 3, 40, 40 }
    local logits = ResNet.load(folder.path).program:run { images = images }
    assert.all_close(net(images), logits, { atol = 1e-5 })
  end)

  it("scales and crops to the levels of timm 1.0 with Pillow 13", function()
    local folder <close> = files.folder()
    write_model(folder, 2, 0.6)
    local model = ResNet.load(folder.path)
    local mean, std = ty.tensor { 0.5, 0.25, 0 }, ty.tensor { 0.5, 0.25, 1 }
    for _, case in ipairs {
      { { 7, 12, 3 }, { 170, 94, 154, 104, 119, 110, 142, 75, 85, 72, 147, 111 } },
      { { 23, 6, 3 }, { 91, 146, 159, 112, 172, 143, 102, 149, 126, 114, 97, 107 } },
      { { 2, 2, 3 }, { 0, 35, 153, 34, 58, 157, 22, 25, 104, 78, 64, 124 } },
      { { 3, 5, 1 }, { 148, 148, 148, 77, 77, 77, 21, 21, 21, 64, 64, 64 } },
      { { 9, 8, 4 }, { 57, 138, 120, 118, 139, 162, 57, 136, 123, 118, 133, 162 } },
    } do
      local prepared = model:prepare(pattern(table.unpack(case[1]))):permute { 2, 3, 1 }
      assert.all_close(case[2], ((prepared * std + mean) * 255):flatten(), { atol = 1e-3 })
    end
  end)

  it("prints the likeliest classes by number, or by the names that it is given", function()
    local folder <close> = files.folder()
    local net, image = write_model(folder, 8, 1), pattern(8, 8, 3)
    ty.save(folder.path .. "/a.png", image)
    local x = (image / 255 - ty.tensor { 0.5, 0.25, 0 }) / ty.tensor { 0.5, 0.25, 1 }
    local chance, class = net(x:permute({ 3, 1, 2 }):unsqueeze(1))[1]:softmax(1):topk(1)
    local line = ("a.png\n%6.1f%%  "):format(100 * chance:item()) .. "%s\n"
    local function says(name, words)
      assert.equal((line:gsub("%%s", name .. class:item())), (run(folder, "resnet", words)))
    end
    says("class ", "a.png --top 1")
    write_model(folder, 8, 1, '"label_names": ["own 1", "own 2", "own 3"],')
    says("own ", "a.png --top 1")
    folder:write("names", "name 1\r\nname 2\r\nname 3\r\n")
    says("name ", "a.png --top 1 --labels names")

    folder:write("names", "one\ntwo\n")
    refuses("names has 2 names for 3 classes", folder, "resnet", "a.png --labels names")
    refuses("model.safetensors is not an image", folder, "resnet", "model.safetensors")
  end)
end)
