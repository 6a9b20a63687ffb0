-- Runs StyLua on Lua 5.4 files.
--
--   lua5.4 scripts/stylua.lua [--check] FILE...
--
-- conda-forge's StyLua parses only Lua 5.1. So each newer construct goes in disguised as an old one
-- of the same width. StyLua never reorders tokens, so the nth token of a kind that comes out is the
-- nth that went in, and gets its own text back.

local BINARY =
  { ["//"] = "..", ["<<"] = "..", [">>"] = "..", ["&"] = "<", ["|"] = "<", ["~"] = "<" }
local PAIRS = { "..", "::", "//", "<<", ">>", "<=", ">=", "==", "~=" }
local BEFORE_OPERAND = " and or not if elseif while until return in "

local function end_of_quoted(source, at)
  local stops = "[\\" .. source:sub(at, at) .. "]"
  at = source:find(stops, at + 1)
  while source:sub(at, at) == "\\" do
    at = source:find(stops, at + 2)
  end
  return at
end

local function end_of_long_bracket(source, at)
  local level = source:match("^%[(=*)%[", at)
  return level and select(2, source:find("]" .. level .. "]", at, true))
end

local function end_of_number(source, at)
  local exponent = source:find("^0[xX]", at) and "[pP]" or "[eE]"
  return source:match("^[%w.]*" .. exponent .. "[+-]%d*()%d", at)
    or source:match("^[%w.]*()[%w.]", at)
end

---@return string kind
---@return integer last the position of the last byte of the token that starts at `at`
local function scan(source, at)
  local function upto(pattern) return select(2, source:find(pattern, at)) end
  if upto("^%s") then return "space", upto("^%s+") end
  if at == 1 and upto("^#!") then return "space", upto("^[^\n]*") end
  if upto("^%-%-") then return "space", end_of_long_bracket(source, at + 2) or upto("^[^\n]*") end
  if upto("^[%a_]") then return "word", upto("^[%w_]+") end
  if upto("^%.?%d") then return "number", end_of_number(source, at) end
  if upto("^[\"']") then return "string", end_of_quoted(source, at) end
  if upto("^%[=*%[") then return "string", end_of_long_bracket(source, at) end
  if upto("^%.%.%.") then return "word", at + 2 end
  for _, pair in ipairs(PAIRS) do
    if source:sub(at, at + 1) == pair then return "symbol", at + 1 end
  end
  return "symbol", at
end

-- Splits valid Lua into tokens, each with the blanks and comments that come before it.
local function tokenize(source)
  local tokens, at, space = {}, 1, ""
  while at <= #source do
    local kind, last = scan(source, at)
    local text = source:sub(at, last)
    if kind == "space" then
      space = space .. text
    else
      tokens[#tokens + 1], space = { kind = kind, text = text, space = space }, ""
    end
    at = last + 1
  end
  tokens[#tokens + 1] = { kind = "end", text = "", space = space }
  return tokens
end

-- StyLua may respell a string or a number, so those are counted by kind.
local function key_of(token)
  return (token.kind == "string" or token.kind == "number") and "a " .. token.kind or token.text
end

local function ends_operand(token)
  if token.kind == "word" then return not BEFORE_OPERAND:find(" " .. token.text .. " ", 1, true) end
  return token.kind ~= "symbol" or token.text:find("^[])}]$") ~= nil
end

-- If a construct newer than Lua 5.1 starts at tokens[i], returns its disguise, its proper text and
-- its length in tokens.
local function disguise_at(tokens, i, declaring)
  local token, following = tokens[i], tokens[i + 1]
  local text = token.text
  if text == "goto" then return "go_" .. following.text .. "()", "goto " .. following.text, 2 end
  if text == "::" then return "__" .. following.text .. "()", "::" .. following.text .. "::", 3 end
  if declaring and following.text == "<" then
    return text .. "________", ("%s <%s>"):format(text, tokens[i + 2].text), 4
  end
  if text == "~" and not ends_operand(tokens[i - 1]) then return "#", text, 1 end
  if BINARY[text] then return BINARY[text], text, 1 end
  if token.kind == "number" and text:find("^0[xX].*[.pP]") then return ("1"):rep(#text), text, 1 end
  if text:find("^[\"'].*\\z%s*\n") then return "[[" .. text:gsub("[^\n]", "_") .. "]]", text, 1 end
end

-- Returns Lua 5.1 and, for each kind of token in it, what each one stands for (false: itself).
local function disguise(source)
  local tokens, out, originals = tokenize(source), {}, {}
  local i, declaring = 1, false
  while i <= #tokens do
    local token = tokens[i]
    local mask, text, length = disguise_at(tokens, i, declaring)
    local masks = mask and tokenize(mask)
    local key = key_of(masks and masks[1] or token)
    originals[key] = originals[key] or {}
    table.insert(originals[key], mask and { text = text, length = #masks - 1 } or false)
    out[#out + 1] = token.space .. (mask and " " .. mask .. " " or token.text)
    for inner = i + 1, i + (length or 1) - 1 do
      out[#out + 1] = tokens[inner].space:find("%S") and tokens[inner].space or nil -- a comment
    end
    i = i + (length or 1)
    declaring = token.text == "local"
      or declaring and (token.text == "," or token.kind == "word" and tokens[i].text == ",")
  end
  return table.concat(out), originals
end

local function reveal(source, originals)
  local tokens, out, seen, i = tokenize(source), {}, {}, 1
  while i <= #tokens do
    local key = key_of(tokens[i])
    seen[key] = (seen[key] or 0) + 1
    local original = originals[key] and originals[key][seen[key]]
    out[#out + 1] = tokens[i].space .. (original or tokens[i]).text
    i = i + (original and original.length or 1)
  end
  return table.concat(out)
end

local function write(path, text)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
end

local function read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

local function quote(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end

local function check_syntax(source, path) assert(load(source:gsub("^#![^\n]*", ""), "@" .. path)) end

local scratch = os.tmpname()

local function lay_out(source, path)
  check_syntax(source, path)
  local old_lua, originals = disguise(source)
  write(scratch, old_lua)
  local pipe = assert(io.popen(("stylua --stdin-filepath %s - <%s"):format(quote(path), scratch)))
  local output = pipe:read("a")
  assert(pipe:close(), "StyLua failed")
  output = reveal(output, originals)
  check_syntax(output, path)
  return output
end

local function process(path, checking)
  local source = read(path)
  local wanted = lay_out(source, path)
  if wanted == source then return true end
  write(checking and scratch or path, wanted)
  if not checking then return true end
  os.execute(
    ("diff -u -L %s -L 'after make format' %s %s"):format(quote(path), quote(path), scratch)
  )
  return false
end

local checking, all_well = arg[1] == "--check", true
for i = checking and 2 or 1, #arg do
  local ran, result = pcall(process, arg[i], checking)
  if not ran then io.stderr:write(arg[i], ": ", result, "\n") end
  all_well = all_well and ran and result
end
os.remove(scratch)
os.exit(all_well)
