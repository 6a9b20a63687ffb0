local faults = require "spec.support.faults"
local files = require "spec.support.files"
local ty = require "tycho"

local data = ty.hub.json "spec/models/tokenizer_cases.json"
local FROM_0 = { base = 0 }

local function load(text)
  local folder <close> = files.folder()
  folder:write("tokenizer.json", text)
  return ty.tokenizer(folder.path)
end

local function file_of(name, more)
  for _, case in ipairs(data.cases) do
    if case.name == name then
      return ('{%s%s,\n"model": %s}'):format(more or "", case.parts, data.models[case.model])
    end
  end
end

describe("a tokenizer agrees with the tokenizers library on", function()
  for _, case in ipairs(data.cases) do
    it(case.name, function()
      local tokenizer = load(file_of(case.name))
      for i, text in ipairs(data.texts) do
        assert.same(case.ids[i], tokenizer:encode(text, FROM_0):totable())
        if case.decoded then
          assert.equal(case.decoded[i], tokenizer:decode(case.ids[i], FROM_0))
        end
      end
      local _ <close> = ty.config { threads = 3 }
      local many = {}
      for i = 1, 20 * #data.texts do
        many[i] = data.texts[(i - 1) % #data.texts + 1]
      end
      local rows = tokenizer:encode_batch(many, FROM_0)
      for i = 1, #many do
        assert.same(case.ids[(i - 1) % #data.texts + 1], rows.ids[i][rows.mask[i]]:totable())
      end
      if not case.pair then return end
      local batch = tokenizer:encode_batch({ data.texts[1] }, { pair = { "a hat" }, base = 0 })
      assert.same(case.pair, { batch.ids[1]:totable(), batch.types[1]:totable() })
    end)
  end
end)

describe("a tokenizer", function()
  -- In `bytes` the id of a byte, from 0, is its value.
  local bytes, pieces = load(file_of "byte-level BPE"), load(file_of "WordPiece")
  local UNK, PAD, CLS, SEP, THE, CAT, HAT = 1, 2, 3, 4, 5, 7, 8

  it("counts from 1, and gives i64", function()
    assert.equal(ty.tensor { CLS, THE, CAT, UNK, SEP }, pieces:encode "The cat zz")
    assert.equal("the cat", pieces:decode(ty.tensor { THE, CAT }))
    assert.same({ THE, THE - 1 }, { pieces:id "the", pieces:id("the", FROM_0) })
    assert.same({ "cat", "hat" }, { pieces:token(CAT), pieces:token(CAT, FROM_0) })
    assert.is_nil(pieces:id "dog")
    assert.equal(256 + 40, bytes:size())
    assert.same({ 0 }, bytes:encode("").shape)
  end)

  it("adds, finds and shows special tokens as it is told", function()
    assert.same({ THE }, pieces:encode("the", { special = false }):totable())
    assert.equal("ab", bytes:decode(bytes:encode "a<s>b"))
    assert.equal("a<s>b", bytes:decode(bytes:encode "a<s>b", { special = true }))
    assert.equal("a<s>b", bytes:decode(bytes:encode("a<s>b", { literal = true })))
  end)

  it("pads a batch, and gives its mask and types", function()
    local batch = pieces:encode_batch({ "the cat", "" }, { pair = { "hat", "hat" } })
    local ids = { { CLS, THE, CAT, SEP, HAT, SEP }, { CLS, SEP, HAT, SEP, PAD, PAD } }
    assert.same(ids, batch.ids:totable())
    assert.same({ true, true, true, true, false, false }, batch.mask[2]:totable())
    assert.same({ { 1, 1, 1, 1, 2, 2 }, { 1, 1, 2, 2, 1, 1 } }, batch.types:totable())
    batch = pieces:encode_batch({ "cat", "" }, { pad = "left", pad_id = HAT })
    assert.same({ HAT, CLS, SEP }, batch.ids[2]:totable())
    assert.same({ false, true, true }, batch.mask[2]:totable())
    assert.same({ 0, 0 }, pieces:encode_batch({}).ids.shape)
  end)

  it("pads with the id, with the type and on the side that its file names", function()
    local padding = '"padding": {"direction": "Left", "pad_id": 4, "pad_type_id": 2},'
    local batch = load(file_of("WordPiece", padding)):encode_batch { "cat", "" }
    assert.same({ THE, CLS, SEP }, batch.ids[2]:totable())
    assert.same({ 3, 1, 1 }, batch.types[2]:totable())
  end)

  it("truncates the longer text first, and keeps the special tokens", function()
    local function cut(text, options) return pieces:encode(text, options):totable() end
    assert.same({ CLS, THE, CAT, SEP }, cut("the cat hat", { max_length = 4 }))
    assert.same({ CLS, CAT, HAT, SEP }, cut("the cat hat", { max_length = 4, truncate = "left" }))
    assert.same(
      { CLS, THE, CAT, SEP, HAT, SEP },
      cut("the cat the", { pair = "hat", max_length = 6 })
    )
    assert.same(
      { CLS, THE, SEP, HAT, CAT, SEP },
      cut("the cat", { pair = "hat cat", max_length = 6 })
    )
  end)

  it("streams whole characters", function()
    local stream, texts = bytes:stream(FROM_0), {}
    for i, byte in ipairs { ("a😀é"):byte(1, -1) } do
      texts[i] = stream:push(byte)
    end
    assert.same({ "a", "", "", "", "😀", "", "é" }, texts)
    assert.same(
      { "", "\u{FFFD}", "" },
      { stream:push { 0xE6, 0x9D }, stream:flush(), stream:flush() }
    )
    stream = pieces:stream()
    assert.same({ "the", " cat" }, { stream:push(THE), stream:push(ty.tensor(CAT)) })
  end)

  it("decodes broken UTF-8 as Unicode recommends", function()
    local broken = { ("a\xF1\x80\x80\xE1\x80\xC2b\x80c\xED\xA0\x80"):byte(1, -1) }
    assert.equal(("a???b?c???"):gsub("?", "\u{FFFD}"), bytes:decode(broken, FROM_0))
  end)

  it("encodes one long word, and long runs of spaces and marks", function()
    local tokenizer, n = load(file_of "NFD"), 100000
    for _, unit in ipairs { "a", " ", "<s" } do
      assert.is_true(unit:rep(n) == tokenizer:decode(tokenizer:encode(unit:rep(n))))
    end
    local sorted = ("\u{323}"):rep(n // 2) .. ("\u{307}"):rep(n // 2)
    assert.equal(bytes:encode(sorted), tokenizer:encode(("\u{307}\u{323}"):rep(n // 2)))
  end)

  it("refuses bad arguments at the caller's line", function()
    for cause, call in pairs {
      ["not valid UTF-8: byte 4 is 0xE9"] = function() bytes:encode "caf\xE9" end,
      ["use encode_batch"] = function() bytes:encode { "a" } end,
      ["text 2 must be a string"] = function() bytes:encode_batch { "a", 1 } end,
      ["1 texts, and 0 in pair"] = function() bytes:encode_batch({ "a" }, { pair = {} }) end,
      ["no holes"] = function() bytes:decode { [2] = 1 } end,
      ["from 2 up"] = function() pieces:encode("a", { max_length = 1 }) end,
      ["did you mean 'base'"] = function() bytes:encode("a", { bsae = 0 }) end,
      ["0 or 1"] = function() bytes:decode({}, { base = 2 }) end,
      ["must be a vector"] = function() bytes:decode(ty.tensor { { 1 } }) end,
      ["a whole number"] = function() bytes:decode { 1.5 } end,
      ["with a colon"] = function() bytes.encode "a" end,
    } do
      local err = faults.raises("InvalidArgument", call)
      faults.says(err, cause)
      faults.at(err, cause)
    end
    faults.says(faults.raises("OutOfRange", bytes.decode, bytes, { 0 }), "outside 1..", "base = 0")
  end)
end)

describe("ty.tokenizer", function()
  local MODEL = '"model": {"vocab": {"a": 0}, "merges": []}'
  local function with(part) return "{" .. part .. ", " .. MODEL .. "}" end
  local function model(fields) return '{"model": {' .. fields .. "}}" end
  local function split(pattern)
    return with(('"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "%s"}}'):format(pattern))
  end
  local function refuses(kind, cases)
    for cause, text in pairs(cases) do
      faults.says(faults.raises(kind, load, text).message, "/tokenizer.json: ", cause)
    end
  end

  it("reads a file with a byte order mark, escapes, and its keys in any order", function()
    local fields = '"merges" : [ "\\u00e9 \\"" ],\r\n"vocab": {"\\u00e9": 0, "\\"": 1, "é\\"": 5}'
    local folder <close> = files.folder()
    local tokenizer = ty.tokenizer(folder:write("any", "\u{FEFF}" .. model(fields)))
    assert.same({ 6, 1 }, tokenizer:encode('é"é'):totable())
    assert.equal('é" é', tokenizer:decode { 6, 1 })
    faults.says(faults.raises("OutOfRange", tokenizer.token, tokenizer, 4), "unused")
  end)

  it("decodes an added token to itself, unless the model means bytes by it", function()
    local entries = {}
    for i, text in ipairs { "Ã©", "é", "déjà", "crème", "Ġx" } do
      entries[i] = ('{"id": %d, "content": "%s"}'):format(i, text)
    end
    local tokenizer = load(
      ([[{"added_tokens": [%s], "decoder": {"type": "ByteLevel"},
      "model": {"vocab": {"Ģ": 0, "Ã©": 1, "é": 2, "déjà": 3}, "merges": []}}]]):format(
        table.concat(entries, ",")
      )
    )
    assert.equal("déjàcrèmeĠx", tokenizer:decode(tokenizer:encode "déjàcrèmeĠx"))
    assert.equal("é\xE9\x80\x80", tokenizer:decode({ 1, 2, 0, 0 }, FROM_0))
  end)

  it("reads a file with Python's numbers in it", function()
    local tokenizer =
      load(with '"truncation": {"max_length": 1000000000000000019884624838656, "x": NaN}')
    assert.same({ 1 }, tokenizer:encode("a"):totable())
  end)

  it(
    "names the component that it lacks",
    function()
      refuses("Unimplemented", {
        ["model: Unigram"] = model '"vocab": [["a", -1.5]]',
        ["model: byte_fallback"] = model '"vocab": {"a": 0}, "merges": [], "byte_fallback": true',
        ["model: dropout"] = model '"vocab": {"a": 0}, "merges": [], "dropout": 0.1',
        ["normalizer: Precompiled"] = with '"normalizer": {"type": "Precompiled"}',
        ["pre_tokenizer: Metaspace"] = with '"pre_tokenizer": {"type": "Metaspace"}',
        ["post_processor: Other"] = with '"post_processor": {"type": "Other"}',
        ["decoder: CTC"] = with '"decoder": {"type": "Sequence", "decoders": [{"type": "CTC"}]}',
      })
    end
  )

  it("says how a file is inconsistent", function()
    local nfd = ('{"type": "NFD"}'):rep(33, ",")
    refuses("InvalidArgument", {
      ["not a tokenizer"] = '{"n_layer": 12}',
      ["Git LFS pointer"] = "version https://git-lfs.github.com/spec/v1",
      ["line 3"] = model '"vocab": {\n"a": 0\n}, oops',
      ["not valid JSON"] = model '"vocab": {"\xC3a": 0}, "merges": []',
      ["entry 2 of the vocab"] = model '"vocab": {"a": 0, "b": -1}, "merges": []',
      ["from 0 to 4194303"] = model '"vocab": {"a": 99999999999}, "merges": []',
      ["both have the id 0"] = model '"vocab": {"a": 0, "b": 0}, "merges": []',
      ["merge 1 is not a pair"] = model '"vocab": {"a": 0}, "merges": [1]',
      ["the vocabulary lacks"] = model '"vocab": {"a": 0}, "merges": ["a a"]',
      ["unk_token '?'"] = model '"type": "WordPiece", "vocab": {"a": 0}, "unk_token": "?"',
      ["more than 32 steps"] = with(
        '"normalizer": {"type": "Sequence", "normalizers": [' .. nfd .. "]}"
      ),
      ["does not compile"] = split "(",
      ["over 8 calls"] = split("(a)" .. ([[\\g<1>]]):rep(9)),
      ["over 65536 bytes"] = split(("a"):rep(65537)),
      ["the id 7 is not"] = with '"post_processor": {"type": "BertProcessing", "cls": ["x", 7]}',
      ["'a' and 'b' both have"] = with '"added_tokens": [{"id": 0, "content": "b"}]',
      ["has no content"] = with '"added_tokens": [1]',
    })
  end)

  it("refuses a file that is cut off anywhere", function()
    local text, folder <close> = file_of "WordPiece", files.folder()
    for length = 1, #text - 1, 3 do
      local path = folder:write("cut.json", text:sub(1, length))
      faults.says(faults.raises("InvalidArgument", ty.tokenizer, path), "cut off")
    end
  end)

  it("stops a pattern that takes exponential or quadratic time, and can go on", function()
    for pattern, text in pairs { ["(a+)+$"] = ("a"):rep(60), ["(.*)\\\\1$"] = ("a"):rep(50000) } do
      local slow = load(split(pattern))
      faults.says(faults.raises("ResourceExhausted", slow.encode, slow, text .. "b"), "gave up")
      assert.same({ 1, 1 }, slow:encode("aa"):totable())
    end
  end)

  it(
    "lets a pattern backtrack over a long run",
    function() assert.equal(100000, #load(split "a*b|a+"):encode(("a"):rep(100000))) end
  )

  it("stops a normalizer that explodes", function()
    local steps = ('{"type": "Replace", "pattern": {"String": "a"}, "content": "aaaa"}'):rep(
      30,
      ","
    )
    local greedy =
      load(with('"normalizer": {"type": "Sequence", "normalizers": [' .. steps .. "]}"))
    faults.says(faults.raises("ResourceExhausted", greedy.encode, greedy, "a"), "times longer")
  end)
end)
