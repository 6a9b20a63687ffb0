-- Decoders, which give the bytes of one token, and the repair of those bytes into UTF-8.
local decoder = {}

---@alias tycho.Decoder fun(token: string, first: boolean, source: "added"|"both"|nil): string

local REPLACEMENT = "\u{FFFD}"

-- The characters that byte-level vocabularies write, and the byte that each stands for.
local BYTES, stand_in = {}, 0x100
for byte = 0, 255 do
  local visible = byte > 0x20 and byte < 0x7F or byte > 0xA0 and byte ~= 0xAD
  BYTES[utf8.char(visible and byte or stand_in)] = string.char(byte)
  if not visible then stand_in = stand_in + 1 end
end

-- WordPiece takes back the blank that it puts before these.
local ATTACHED = { ".", "?", "!", ",", "' ", "n't", "'m", "'s", "'ve", "'re" }

local readers = {}

-- An added token is plain text. One that the model has too shares its id with the bytes that it
-- spells, and is those if the model could mean them: a single byte, or whole characters.
function readers.ByteLevel()
  return function(token, _, source)
    if source == "added" then return token end
    local spelt = true
    local bytes = token:gsub(utf8.charpattern, function(c)
      spelt = spelt and BYTES[c] ~= nil
      return BYTES[c]
    end)
    if source == "both" and #bytes > 1 and not utf8.len(bytes) then return token end
    return spelt and bytes or token
  end
end

---@param text string
---@return string
local function clean_up(text)
  for _, sign in ipairs(ATTACHED) do
    text = text:gsub(" " .. sign:gsub("[.?]", "%%%0"), (sign:gsub(" ", "")))
  end
  return (text:gsub(" do not", " don't"))
end

function readers.WordPiece(step)
  local prefix = type(step.prefix) == "string" and step.prefix or "##"
  return function(token, first)
    if not first then
      token = token:sub(1, #prefix) == prefix and token:sub(#prefix + 1) or " " .. token
    end
    local may_change = step.cleanup ~= false and token:find " [.?!,'nd]"
    return may_change and clean_up(token) or token
  end
end

function readers.Sequence(step, refuse)
  local steps = type(step.decoders) == "table" and step.decoders or {}
  local last
  for _, inner in ipairs(steps) do
    last = decoder.read(inner, refuse)
  end
  if #steps ~= 1 then refuse("Unimplemented", "a Sequence of %d steps is not supported", #steps) end
  return last
end

local function spaced(token, first) return first and token or " " .. token end

---@param step any the file's decoder
---@param refuse tycho.Refuse
---@return tycho.Decoder
function decoder.read(step, refuse)
  if step == nil then return spaced end
  local name = type(step) == "table" and step.type
  if type(name) ~= "string" then refuse("InvalidArgument", "it has no type") end
  if not readers[name] then refuse("Unimplemented", "%s is not supported", name) end
  return readers[name](step, refuse)
end

-- The starts of characters that lack a byte or more, the longest first (Unicode, table 3-7).
local BEGINNINGS = {
  "^\xF0[\x90-\xBF][\x80-\xBF]?",
  "^[\xF1-\xF3][\x80-\xBF][\x80-\xBF]?",
  "^\xF4[\x80-\x8F][\x80-\xBF]?",
  "^\xE0[\xA0-\xBF]",
  "^\xED[\x80-\x9F]",
  "^[\xE1-\xEC\xEE\xEF][\x80-\xBF]",
  "^[\xC2-\xF4]",
}

---@return string? beginning
local function beginning_at(bytes, at)
  for _, pattern in ipairs(BEGINNINGS) do
    local beginning = bytes:match(pattern, at)
    if beginning then return beginning end
  end
end

---Puts U+FFFD for each broken character. One at the end that more bytes could finish is held back,
---unless no more will come.
---@param bytes string
---@param final boolean
---@return string text, string held
function decoder.repair(bytes, final)
  local parts, at, held = {}, 1, ""
  while at <= #bytes do
    local _, bad = utf8.len(bytes, at)
    parts[#parts + 1] = bytes:sub(at, bad and bad - 1)
    if not bad then break end
    local beginning = beginning_at(bytes, bad)
    at = bad + (beginning and #beginning or 1)
    if beginning and at > #bytes and not final then
      held = beginning
    else
      parts[#parts + 1] = REPLACEMENT
    end
  end
  return table.concat(parts), held
end

return decoder
