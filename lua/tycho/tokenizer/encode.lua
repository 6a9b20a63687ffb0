-- From texts to rows of ids: truncation, the special tokens around them, and padding.
local check = require "tycho.check"
local core = require "tycho.core"

local encode = {}

---@param self tycho.Tokenizer
---@param what string
---@param text any
---@param literal boolean
---@return integer[]
local function ids_of(self, what, text, literal)
  check.that(type(text) == "string", what, "a string", text)
  local _, bad = utf8.len(text)
  if bad then
    local message = ("%s is not valid UTF-8: byte %d is 0x%02X"):format(what, bad, text:byte(bad))
    core.fail("InvalidArgument", message, "convert it to UTF-8, and cut it only between characters")
  end
  return self.vocabulary:encode(text, literal)
end

---How many tokens of each text fit. The longer text gives way first.
---@return integer, integer
local function shares(first, second, room)
  local short = math.min(first, second, room // 2)
  local long = math.min(math.max(first, second), room - short)
  if first > second then return long, short end
  return short, long
end

---@param template tycho.Piece[]
---@return integer room for the tokens of the texts
local function room_in(template, call, options)
  if options.max_length == nil then return math.maxinteger end
  local added = 0
  for _, piece in ipairs(template) do
    if piece.id and options.special then added = added + 1 end
  end
  return check.count(call .. ": max_length", options.max_length, added) - added
end

---@param self tycho.Tokenizer
---@param call string
---@param label string of the text, for messages
---@param text any
---@param pair any
---@param options table
---@return { ids: integer[], types: integer[] }
function encode.row(self, call, label, text, pair, options)
  local template = self.templates[pair == nil and 1 or 2]
  local room = room_in(template, call, options)
  local texts = { ids_of(self, call .. ": " .. label, text, options.literal), {} }
  if pair ~= nil then
    texts[2] = ids_of(self, call .. ": the pair of " .. label, pair, options.literal)
  end
  local kept = { shares(#texts[1], #texts[2], room) }
  local ids, types, length, base = {}, {}, 0, options.base
  for _, piece in ipairs(template) do
    local source = texts[piece.text] or { piece.id }
    local count = kept[piece.text] or options.special and 1 or 0
    local skipped = options.truncate == "left" and #source - count or 0
    for i = 1, count do
      ids[length + i], types[length + i] = source[skipped + i] + base, piece.type + base
    end
    length = length + count
  end
  return { ids = ids, types = types }
end

---Ids that count from 1 get a mark, by which an ONNX model refuses them.
---@param ids tycho.Tensor
---@param options table
---@return tycho.Tensor
function encode.marked(ids, options) return options.base == 1 and core.mark_ids(ids) or ids end

---@param rows { ids: integer[], types: integer[] }[]
---@param pad_id integer
---@param pad_type integer
---@param options table
---@return { ids: tycho.Tensor, mask: tycho.Tensor, types: tycho.Tensor }
function encode.batch(rows, pad_id, pad_type, options)
  local width = 0
  for _, row in ipairs(rows) do
    width = math.max(width, #row.ids)
  end
  local ids, mask, types = {}, {}, {}
  for r, row in ipairs(rows) do
    local shift = options.pad == "left" and width - #row.ids or 0
    for i = 1, width do
      local at, id = (r - 1) * width + i, row.ids[i - shift]
      ids[at], mask[at], types[at] = id or pad_id, id ~= nil, row.types[i - shift] or pad_type
    end
  end
  local function matrix(values, dtype) return core.tensor(values, dtype):reshape { #rows, width } end
  return {
    ids = encode.marked(matrix(ids, "i64"), options),
    mask = matrix(mask, "bool"),
    types = encode.marked(matrix(types, "i64"), options),
  }
end

return encode
