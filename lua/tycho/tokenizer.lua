-- Tokenizers from a tokenizer.json. The ids of the file count from 0; `base` shifts them at the
-- edge, here.
local check = require "tycho.check"
local core = require "tycho.core"
local decoder = require "tycho.tokenizer.decoder"
local encode = require "tycho.tokenizer.encode"
local hub = require "tycho.hub"
local read_templates = require "tycho.tokenizer.template"

---@class tycho.Tokenizer
---@field vocabulary any
---@field size integer
---@field templates tycho.Templates
---@field bytes_of tycho.Decoder
---@field decoded table<integer, table<integer, string>> by base and id: those met so far
---@field padding table

---@class tycho.TextStream
---@field tokenizer tycho.Tokenizer
---@field base integer
---@field special boolean
---@field started boolean?
---@field held string

---@type table<table, tycho.Tokenizer>, table<table, tycho.TextStream>
local tokenizers, streams = setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "k" })
local Tokenizer = { __name = "tycho.tokenizer", __index = {} }
local Stream = { __name = "tycho.text_stream", __index = {} }

---Defines a method, which is called with the private side of its object.
local function method(class, name, body)
  ---@type table, string, string
  local private, wanted, variable = tokenizers, "a tokenizer", "tokenizer"
  if class == Stream then
    private, wanted, variable = streams, "a stream", "stream"
  end
  class.__index[name] = core.entry(function(object, ...)
    local self = private[object]
    if not self then check.refuse_self(name, wanted, object, ("%s:%s()"):format(variable, name)) end
    return body(self, ...)
  end)
end

---`check.options`, with a `base`, and with sides that are "left" or "right".
local function read_options(call, given, defaults)
  defaults.base = 1
  local options = check.options(call, given, defaults)
  check.that(options.base == 0 or options.base == 1, call .. ": base", "0 or 1", options.base)
  options.base = math.tointeger(options.base)
  for _, name in ipairs { "pad", "truncate" } do
    local side = options[name] or "left"
    check.that(side == "left" or side == "right", call .. ": " .. name, '"left" or "right"', side)
  end
  return options
end

local function encoding_options(call, given, defaults)
  defaults.pair, defaults.max_length = check.ANY, check.ANY
  defaults.special, defaults.literal, defaults.truncate = true, false, "right"
  return read_options(call, given, defaults)
end

---@param self tycho.Tokenizer
---@return string token, boolean special, string? source
local function token_of(self, what, id, base)
  local whole = type(id) == "number" and math.tointeger(id)
  check.that(whole, what, "a whole number", id)
  local token, special, source = self.vocabulary:token(whole - base)
  if token then return token, special, source end
  local last = self.size - 1 + base
  local fault = (whole < base or whole > last) and ("outside %d..%d"):format(base, last) or "unused"
  local hint = whole == 0 and base == 1 and "for ids that count from 0, pass { base = 0 }" or nil
  return core.fail("OutOfRange", ("%s is %d, which is %s"):format(what, whole, fault), hint)
end

---@return integer length
local function list_length(what, wanted, list)
  check.that(type(list) == "table", what, wanted, list)
  local count = 0
  for _ in pairs(list) do
    count = count + 1
  end
  if count ~= #list then check.refuse("%s must be a list with no holes and no other keys", what) end
  return count
end

---@setup tokenizer
---local path = os.tmpname()
---io.open(path, "w"):write([[{ "pre_tokenizer": { "type": "Whitespace" },
---  "model": { "type": "WordPiece", "unk_token": "?",
---    "vocab": { "?": 0, "hot": 1, "tea": 2 } } }]]):close()
---local tokenizer = ty.tokenizer(path)
---os.remove(path)

---@call tokenizer:encode(text, { pair?, special = true, literal = false, max_length?, truncate?,
---  base = 1 })
---The ids of a text, as an `i64` vector. With `pair`, those of two texts.
---@example tokenizer
---tokenizer:encode("hot tea", { base = 0 })
---@param text string
---@param given? { pair: string|string[]?, special: boolean?, literal: boolean?,
---  max_length: integer?, truncate: string?, base: 0|1? }
---@return tycho.Tensor
method(Tokenizer, "encode", function(self, text, given)
  local options = encoding_options("encode", given, {})
  if type(text) == "table" then
    core.fail("InvalidArgument", "encode: the text is a table", "for several, use encode_batch")
  end
  local texts = { encode.checked(text, "encode: the text") }
  if options.pair ~= nil then
    texts[2] = encode.checked(options.pair, "encode: the pair of the text")
  end
  return encode.marked(encode.rows(self, "encode", texts, options), options)
end)

---@param self tycho.Tokenizer
---@return integer id from `base`
local function padding_id(self, options)
  local id, words = options.pad_id, self.vocabulary
  if id == nil then
    id = math.tointeger(self.padding.pad_id) or words:find "[PAD]" or words:find "<pad>" or 0
    id = id + options.base
  end
  token_of(self, "encode_batch: pad_id", id, options.base)
  return id
end

---@call tokenizer:encode_batch(texts, { pad?, pad_id?, ... })
---`{ ids, mask, types }`, each `[texts, longest]`; `mask` is false for padding. It also takes the
---options of `encode`.
---@example tokenizer
---tokenizer:encode_batch { "hot tea", "tea" }
---@param texts string[]
---@param given? { pad: string?, pad_id: integer? }
---@return { ids: tycho.Tensor, mask: tycho.Tensor, types: tycho.Tensor }
method(Tokenizer, "encode_batch", function(self, texts, given)
  local side = self.padding.direction == "Left" and "left" or "right"
  local options = encoding_options("encode_batch", given, { pad = side, pad_id = check.ANY })
  local count, seconds = list_length("encode_batch: the texts", "a list", texts), options.pair
  if seconds ~= nil and list_length("encode_batch: pair", "a list", seconds) ~= count then
    check.refuse("encode_batch: there are %d texts, and %d in pair", count, #seconds)
  end
  local pad_id, all = padding_id(self, options) - options.base, {}
  for i = 1, count do
    all[#all + 1] = encode.checked(texts[i], "encode_batch: text", i)
    all[#all + 1] = seconds and encode.checked(seconds[i], "encode_batch: the pair of text", i)
  end
  local ids, mask, types = encode.rows(self, "encode_batch", all, options, pad_id)
  return { ids = encode.marked(ids, options), mask = mask, types = encode.marked(types, options) }
end)

---@param self tycho.Tokenizer
---@return tycho.TextStream
local function new_stream(self, call, given)
  local stream = read_options(call, given, { special = false })
  stream.tokenizer, stream.held = self, ""
  return stream
end

---@param ids any one id, a list, or a tensor with at most one axis
---@return any[]
local function as_list(call, ids)
  if core.role(ids) then
    check.that(ids.ndim <= 1, call .. ": the ids", "a vector", ids)
    return ids.ndim == 0 and { ids:item() } or ids:totable()
  end
  if type(ids) == "number" then return { ids } end
  list_length(call .. ": the ids", "an id, a list or a vector", ids)
  return ids
end

---A call that fails leaves the stream as it was.
---@param stream tycho.TextStream
---@return string
local function feed(stream, call, ids, final)
  local parts, count, started = { stream.held }, 1, stream.started
  local tokenizer, what = stream.tokenizer, call .. ": an id"
  local known = tokenizer.decoded[stream.base]
  for _, id in ipairs(as_list(call, ids)) do
    local bytes = started and known[id]
    if not bytes then
      local token, special, source = token_of(tokenizer, what, id, stream.base)
      bytes = (stream.special or not special) and tokenizer.bytes_of(token, not started, source)
      if started and bytes and not special then known[id] = bytes end
    end
    if bytes then
      count, started = count + 1, true
      parts[count] = bytes
    end
  end
  local text, held = decoder.repair(table.concat(parts), final)
  stream.started, stream.held = started, held
  return text
end

method(
  Tokenizer,
  "decode",
  ---@call tokenizer:decode(ids, { special = false, base = 1 })
  ---The text of an id, a list or a vector.
  ---@example tokenizer
  ---tokenizer:decode { 2, 3 }
  ---@param ids integer|tycho.Tree
  ---@param given? { special: boolean?, base: 0|1? }
  ---@return string
  function(self, ids, given) return feed(new_stream(self, "decode", given), "decode", ids, true) end
)

---@call tokenizer:stream({ special = false, base = 1 })
---A decoder for ids that come a few at a time.
---@example tokenizer
---local stream = tokenizer:stream()
---print(stream:push(2), stream:push(3))
---@param given? { special: boolean?, base: 0|1? }
---@return tycho.TextStream
method(Tokenizer, "stream", function(self, given)
  local stream = setmetatable({}, Stream)
  streams[stream] = new_stream(self, "stream", given)
  return stream
end)

---@call stream:push(ids)
---The text that these ids add, in whole characters.
---@example tokenizer
---tokenizer:stream():push { 2, 3 }
---@param ids integer|tycho.Tree
---@return string
method(Stream, "push", function(stream, ids) return feed(stream, "push", ids, false) end)

---@call stream:flush()
---Ends a stream, and gives the text that it has held back. That is U+FFFD if the ids stopped inside
---a character.
---@example tokenizer
---local stream = tokenizer:stream()
---print(stream:push(2) .. stream:flush())
---@return string
method(Stream, "flush", function(stream) return feed(stream, "flush", {}, true) end)

---@call tokenizer:id(token, { base = 1 })
---The id of a token as the vocabulary spells it, or nil.
---@example tokenizer
---tokenizer:id "tea"
---@param token string
---@param given? { base: 0|1? }
---@return integer?
method(Tokenizer, "id", function(self, token, given)
  check.that(type(token) == "string", "id: the token", "a string", token)
  local id, base = self.vocabulary:find(token), read_options("id", given, {}).base
  return id and id + base
end)

method(
  Tokenizer,
  "token",
  ---@call tokenizer:token(id, { base = 1 })
  ---The token of an id, as the vocabulary spells it.
  ---@example tokenizer
  ---tokenizer:token(3)
  ---@param id integer
  ---@param given? { base: 0|1? }
  ---@return string
  function(self, id, given)
    return (token_of(self, "token: the id", id, read_options("token", given, {}).base))
  end
)

---@call tokenizer:size()
---The number of ids.
---@example tokenizer
---tokenizer:size()
---@return integer
method(Tokenizer, "size", function(self) return self.size end)

---@call ty.tokenizer(source, { revision = "main", progress = true })
---Reads a `tokenizer.json`. `source` is that file, its folder, or the name of a model on the hub.
---Ids count from 1, so they are one more than in the file.
---@example tokenizer
---tokenizer:encode "hot tea"
---@param source string
---@param options? { revision: string?, progress: boolean? }
---@return tycho.Tokenizer
return core.entry(function(source, options)
  local is_text = type(source) == "string" and source:find "^[^\0]+$"
  check.that(is_text, "tokenizer: the source", "a file, a folder or the name of a model", source)
  options = check.options("tokenizer", options, { revision = "main", progress = true })
  core.permit("files", "tokenizer")
  local kind = core.path_kind(source)
  local is_file = kind == "file" or not kind and source:find "%.json$"
  local path = is_file and source or hub.file(source, "tokenizer.json", options)
  local vocabulary, size, file = core.read_tokenizer(path)
  local function refuser(part)
    return function(error_kind, format, ...)
      core.fail(error_kind, ("tokenizer: %s: %s: %s"):format(path, part, format:format(...)))
    end
  end
  local tokenizer = setmetatable({}, Tokenizer)
  tokenizers[tokenizer] = {
    vocabulary = vocabulary,
    size = size,
    templates = read_templates(file.post_processor, vocabulary, refuser "post_processor"),
    bytes_of = decoder.read(file.decoder, refuser "decoder"),
    decoded = { [0] = {}, {} },
    padding = type(file.padding) == "table" and file.padding or {},
  }
  return tokenizer
end)
