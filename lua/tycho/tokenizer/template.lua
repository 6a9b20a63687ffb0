-- Post-processors, as templates: where the texts and the special tokens go, and their type ids.
local MAX_PIECES = 64

---The first or the second text, or an id.
---@alias tycho.Piece { text: integer?, id: integer?, type: integer }
---@alias tycho.Templates { [1]: tycho.Piece[], [2]: tycho.Piece[] } for one text, and for a pair
---@alias tycho.Refuse fun(kind: string, format: string, ...)

local PLAIN = { { { text = 1, type = 0 } }, { { text = 1, type = 0 }, { text = 2, type = 1 } } }

---Follows keys through a file's tables, and gives nil where there is no table.
local function dig(value, key, ...)
  if key == nil then return value end
  if type(value) == "table" then return dig(value[key], ...) end
end

local readers = {}

function readers.ByteLevel() return PLAIN end

function readers.BertProcessing(step)
  local cls, sep = dig(step, "cls", 2), dig(step, "sep", 2)
  local start, a, stop = { id = cls, type = 0 }, { text = 1, type = 0 }, { id = sep, type = 0 }
  return { { start, a, stop }, { start, a, stop, { text = 2, type = 1 }, { id = sep, type = 1 } } }
end

function readers.RobertaProcessing(step)
  local start, a, stop = table.unpack(readers.BertProcessing(step)[1])
  return { { start, a, stop }, { start, a, stop, stop, { text = 2, type = 0 }, stop } }
end

---@param refuse tycho.Refuse
local function read_pieces(step, key, refuse)
  local pieces = {}
  if type(step[key]) ~= "table" then refuse("InvalidArgument", "it has no template '%s'", key) end
  for _, item in ipairs(step[key]) do
    local text, name = dig(item, "Sequence", "id"), dig(item, "SpecialToken", "id")
    local ids = name and dig(step, "special_tokens", name, "ids")
    if text == "A" or text == "B" and key == "pair" then
      pieces[#pieces + 1] = { text = text == "A" and 1 or 2, type = item.Sequence.type_id }
    elseif type(ids) ~= "table" then
      refuse("InvalidArgument", "'%s' has the unknown piece %s", key, name or text)
    else
      for _, id in ipairs(ids) do
        pieces[#pieces + 1] = { id = id, type = item.SpecialToken.type_id }
      end
    end
    if #pieces > MAX_PIECES then
      refuse("InvalidArgument", "'%s' is over %d long", key, MAX_PIECES)
    end
  end
  return pieces
end

function readers.TemplateProcessing(step, refuse)
  return { read_pieces(step, "single", refuse), read_pieces(step, "pair", refuse) }
end

---@param refuse tycho.Refuse
---@return tycho.Templates
local function read(step, refuse)
  local name = dig(step, "type")
  if type(name) ~= "string" then refuse("InvalidArgument", "it has no type") end
  if not readers[name] then refuse("Unimplemented", "%s is not supported", name) end
  return readers[name](step, refuse)
end

function readers.Sequence(step, refuse)
  local found = PLAIN
  if type(step.processors) ~= "table" then refuse("InvalidArgument", "it has no processors") end
  for _, inner in ipairs(step.processors) do
    local templates = read(inner, refuse)
    if found == PLAIN then
      found = templates
    elseif templates ~= PLAIN then
      refuse("Unimplemented", "a Sequence of two templates is not supported")
    end
  end
  return found
end

---@param step any the file's post_processor
---@param vocabulary any
---@param refuse tycho.Refuse
---@return tycho.Templates
return function(step, vocabulary, refuse)
  local templates = step == nil and PLAIN or read(step, refuse)
  for _, pieces in ipairs(templates) do
    for _, piece in ipairs(pieces) do
      if not (piece.text or math.type(piece.id) == "integer" and vocabulary:token(piece.id)) then
        refuse("InvalidArgument", "the id %s is not in the vocabulary", piece.id)
      elseif math.type(piece.type) ~= "integer" or piece.type < 0 then
        refuse("InvalidArgument", "%s is not a type_id", piece.type)
      end
    end
  end
  return templates
end
