-- From texts to matrices of ids: the checks before src/formats/tokenizer/batch.c does the work.
local check = require "tycho.check"
local core = require "tycho.core"

local encode = {}

---@param text any
---@param what string
---@param number integer? of the text, which follows `what` in a message
---@return string
function encode.checked(text, what, number)
  if type(text) == "string" and utf8.len(text) then return text end
  what = number and what .. " " .. number or what
  check.that(type(text) == "string", what, "a string", text)
  local _, bad = utf8.len(text)
  local message = ("%s is not valid UTF-8: byte %d is 0x%02X"):format(what, bad, text:byte(bad))
  local hint = "convert it to UTF-8, and cut it only between characters"
  return core.fail("InvalidArgument", message, hint)
end

---@param template tycho.Piece[]
---@param call string
---@param options table
---@return tycho.Piece[] pieces
---@return integer room for the tokens of the texts
local function fit(template, call, options)
  local pieces, added = {}, 0
  for _, piece in ipairs(template) do
    if piece.text or options.special then pieces[#pieces + 1] = piece end
    if piece.id and options.special then added = added + 1 end
  end
  if options.max_length == nil then return pieces, math.maxinteger end
  return pieces, check.count(call .. ": max_length", options.max_length, added) - added
end

---@param self tycho.Tokenizer
---@param call string
---@param texts string[] checked, each followed by its pair if the options have any
---@param options table
---@param pad_id integer? from 0; without it there is one row, and the results are vectors
---@return tycho.Tensor ids, tycho.Tensor mask, tycho.Tensor types
function encode.rows(self, call, texts, options, pad_id)
  local has_pairs = options.pair ~= nil
  local pieces, room = fit(self.templates[has_pairs and 2 or 1], call, options)
  return self.vocabulary:encode(texts, pieces, {
    is_vector = pad_id == nil,
    has_pairs = has_pairs,
    room = room,
    literal = options.literal,
    truncates_left = options.truncate == "left",
    pads_left = options.pad == "left",
    base = options.base,
    pad_id = pad_id,
    pad_type = math.tointeger(self.padding.pad_type_id),
  })
end

---Ids that count from 1 get a mark, by which an ONNX model refuses them.
---@param ids tycho.Tensor
---@param options table
---@return tycho.Tensor
function encode.marked(ids, options) return options.base == 1 and core.mark_ids(ids) or ids end

return encode
