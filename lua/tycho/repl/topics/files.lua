-- Help on files, the hub, tokenizers and plots, in the rows of functions.lua. No example needs a
-- network, or leaves a file behind.
local TOKENIZER = [=[
local path = os.tmpname()
io.open(path, "w"):write([[{ "pre_tokenizer": { "type": "Whitespace" },
  "model": { "type": "WordPiece", "unk_token": "?",
    "vocab": { "?": 0, "hot": 1, "tea": 2 } } }]]):close()
local tokenizer = ty.tokenizer(path)
os.remove(path)
]=]

local CHECKPOINT = [[
local path, model = os.tmpname(), nn.Linear(2, 1)
ty.save_checkpoint(path, { model = model, epoch = 3 })
print(ty.load_checkpoint(path, { model = model }).epoch)
os.remove(path)]]

local SAVE = [[
local stem = os.tmpname()
ty.save(stem .. ".npz", { x = ty.eye(2) })
print(ty.load(stem .. ".npz").x)
os.remove(stem .. ".npz")
os.remove(stem)]]

local FIGURE = "local figure = ty.plot.line { 1, 4, 9 }\n"

return {
  {
    "ty.load(path, { map?, indices = false, trainable? })",
    "Reads a file, whose format is told from its content: a tensor from `.npy`, IDX, PNG, JPEG "
      .. "and ONNX's `.pb`; tensors by name from `.npz`, `.safetensors` and an index of shards; a "
      .. "program from `.tycho` and `.onnx`. `map` leaves safetensors in their file, which must "
      .. "then not be rewritten. `indices` gives those of an image's palette. `trainable` "
      .. "makes parameters of an ONNX model's weights, or of those in a list of names.",
    SAVE,
  },
  {
    "ty.save(path, value, { metadata?, quality = 90, strip = false, dropout = false })",
    "Writes in the format of the extension: a tensor as `.npy`, `.png` or `.jpg`; a table of them "
      .. "or a module as `.safetensors` or `.npz`; a program as `.tycho` or `.onnx`. A failure "
      .. "leaves an older file whole. `strip` leaves the script's text out of a program. "
      .. "An ONNX model has no dropout, unless `dropout` keeps it.",
    SAVE,
  },
  {
    'ty.read_csv(path, { columns?, dtype = "f32", header?, total?, empty_rows?, delimiter?, decimal? })',
    "A `[rows, columns]` tensor, and the names of the columns. `NA` and an empty cell are NaN. "
      .. 'With `dtype = "string"`, the columns as lists of strings.',
    [[
local path = os.tmpname()
io.open(path, "w"):write("day,mm\n1,12.5\n2,NA\n"):close()
print(ty.read_csv(path, { columns = { "mm" } }))
os.remove(path)]],
  },
  {
    "ty.save_checkpoint(path, run)",
    "Saves the modules, optimizers, tensors and plain values of a table, and the random state.",
    CHECKPOINT,
  },
  {
    "ty.load_checkpoint(path, run, { strict = true })",
    "Puts a checkpoint back into `run`, and gives it. Modules, optimizers and variables are "
      .. "loaded in place.",
    CHECKPOINT,
  },
  {
    'ty.hub.file(model, name, { revision = "main", progress = true })',
    "The local path of a model's file. `model` is a folder, or else a name on the Hugging Face "
      .. "hub, whose file is downloaded once.",
    [[
local path = os.tmpname()
local folder, name = path:match "(.*)/(.*)" -- or "openai-community/gpt2", "config.json"
print(ty.hub.file(folder, name))
os.remove(path)]],
  },
  {
    "ty.hub.json(path)",
    "A JSON file as Lua values. A `null` is `nil`, or `false` in a list.",
    [[
local path = os.tmpname()
io.open(path, "w"):write('{ "n_layer": 12 }'):close()
print(ty.hub.json(path).n_layer)
os.remove(path)]],
  },
  {
    'ty.tokenizer(source, { revision = "main", progress = true })',
    "Reads a `tokenizer.json`. `source` is that file, its folder, or the name of a model on the "
      .. "hub. Ids count from 1, so they are one more than in the file.",
    TOKENIZER .. 'tokenizer:encode "hot tea"',
  },
  {
    "tokenizer:encode(text, { pair?, special = true, literal = false, max_length?, truncate?, base = 1 })",
    "The ids of a text, as an `i64` vector.",
    TOKENIZER .. 'tokenizer:encode("hot tea", { base = 0 })',
  },
  {
    "tokenizer:encode_batch(texts, { pad?, pad_id?, ... })",
    "`{ ids, mask, types }`, each `[texts, longest]`; `mask` is false for padding. It also takes "
      .. "the options of `encode`.",
    TOKENIZER .. 'tokenizer:encode_batch { "hot tea", "tea" }',
  },
  {
    "tokenizer:decode(ids, { special = false, base = 1 })",
    "The text of an id, a list or a vector.",
    TOKENIZER .. "tokenizer:decode { 2, 3 }",
  },
  {
    "tokenizer:id(token, { base = 1 })",
    "The id of a token as the vocabulary spells it, or nil.",
    TOKENIZER .. 'tokenizer:id "tea"',
  },
  {
    "tokenizer:token(id, { base = 1 })",
    "The token of an id, as the vocabulary spells it.",
    TOKENIZER .. "tokenizer:token(3)",
  },
  {
    "tokenizer:size()",
    "The number of ids.",
    TOKENIZER .. "tokenizer:size()",
  },
  {
    "tokenizer:stream({ special = false, base = 1 })",
    "A decoder for ids that come a few at a time.",
    TOKENIZER .. "local stream = tokenizer:stream()\nprint(stream:push(2), stream:push(3))",
  },
  {
    "stream:push(ids)",
    "The text that these ids add, in whole characters.",
    TOKENIZER .. "tokenizer:stream():push { 2, 3 }",
  },
  {
    "stream:flush()",
    "Ends a stream, and gives the text that it has held back.",
    TOKENIZER .. "local stream = tokenizer:stream()\nprint(stream:push(2) .. stream:flush())",
  },
  {
    "ty.plot.line(x?, y, { title?, xlabel?, ylabel?, labels?, logx = false, logy = false })",
    "A figure of lines. `y` is a tensor or a list, or a table of several by name.",
    'ty.plot.line(1 / ty.range(1, 50), { title = "loss" }):show()',
  },
  {
    "ty.plot.scatter(x?, y, { title?, xlabel?, ylabel?, labels?, logx = false, logy = false })",
    "A figure of dots.",
    "ty.plot.scatter(ty.randn { 50 }, ty.randn { 50 }):show()",
  },
  {
    "ty.plot.histogram(values, { title?, xlabel?, ylabel?, labels?, bins?, range?, logy = false })",
    "A figure of counts in bins of one width.",
    "ty.plot.histogram(ty.randn { 1000 }, { bins = 20 }):show()",
  },
  {
    "ty.plot.image(pixels, { title?, xlabel?, ylabel?, range? })",
    "A figure of a matrix, or of a picture with 1 or 3 channels first or last.",
    "ty.plot.image(ty.eye(8)):show()",
  },
  {
    "figure:show({ width?, height = 14, file = io.stdout })",
    "Draws the figure in characters.",
    FIGURE .. "figure:show { width = 40, height = 5 }",
  },
  {
    "figure:svg({ width = 640, height = 400 })",
    "The text of an SVG file.",
    FIGURE .. "print(#figure:svg())",
  },
  {
    "figure:save(path, { width = 640, height = 400 })",
    "Writes an SVG file, whose labels stay text.",
    FIGURE .. [[
local stem = os.tmpname()
figure:save(stem .. ".svg")
os.remove(stem .. ".svg")
os.remove(stem)]],
  },
}
