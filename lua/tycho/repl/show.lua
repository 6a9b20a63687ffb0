-- Values as text for the person at the prompt.
local core = require "tycho.core"
local failure = require "tycho.repl.failure"
local listing = require "tycho.repl.listing"
local syntax = require "tycho.repl.syntax"
local tree = require "tycho.tree"

local show = {}

local DEEPEST, MOST_FIELDS, MOST_ITEMS, LONGEST_STRING, USUAL_WIDTH = 4, 200, 100, 200, 80

---The name that a value's metatable gives its type.
---@param value any
---@return string?
function show.type_name(value)
  local meta = debug.getmetatable(value)
  return meta and rawget(meta, "__name")
end

---@param text string
---@return integer
local function width_of(text)
  text = text:gsub("\27%[[%d;]*m", "")
  return utf8.len(text) or #text
end

---@param text string
---@return string
local function quote(text)
  local quoted = ("%q"):format(text:sub(1, LONGEST_STRING)):gsub("\\\n", "\\n")
  if not utf8.len(quoted) then
    quoted = quoted:gsub("[\128-\255]", function(byte) return ("\\x%02X"):format(byte:byte()) end)
  end
  quoted = core.printable(quoted)
  return #text > LONGEST_STRING and ("%s... (%d bytes)"):format(quoted, #text) or quoted
end

---@param value any
---@param style tycho.Style
---@return string
local function own_text(value, style)
  local text = core.printable(tostring(value), true)
  if failure.is_object(value) then
    return (text:gsub("^[^\n]*", function(first) return style.paint("error", first) end))
  end
  if not core.role(value) then return text end
  return (text:gsub("^[^\n]-%]", function(type) return style.paint("type", type) end))
end

---@param value any
---@return boolean
local function is_plain_table(value)
  local meta = debug.getmetatable(value)
  return type(value) == "table" and not (meta and rawget(meta, "__tostring"))
end

---The length of the part that is a list, and the other keys in order.
---@param t table
---@return integer, any[]
local function keys_of(t)
  local length, keys = 0, {}
  while rawget(t, length + 1) ~= nil do
    length = length + 1
  end
  local rest = {}
  for key in next, t do
    local is_listed = math.type(key) == "integer" and key >= 1 and key <= length
    if not is_listed then rest[key] = true end
    if type(key) ~= "number" and type(key) ~= "string" then keys[#keys + 1] = key end
  end
  local sorted = tree.keys(rest)
  return length, table.move(keys, 1, #keys, #sorted + 1, sorted)
end

---On one line if it fits. Else a field on each, or for a list as many items as fit.
---@param parts string[]
---@param is_list boolean
---@param indent string
---@param width integer
---@return string
local function lay_out(parts, is_list, indent, width)
  local line = #parts == 0 and "{}" or "{ " .. table.concat(parts, ", ") .. " }"
  if #indent + width_of(line) <= width and not line:find "\n" then return line end
  local lines = {}
  for _, part in ipairs(parts) do
    local joined = is_list and lines[1] and ("%s %s,"):format(lines[#lines], part)
    if joined and width_of(joined) <= width and not joined:find "[\n{]" then
      lines[#lines] = joined
    else
      lines[#lines + 1] = ("%s  %s,"):format(indent, part)
    end
  end
  return ("{\n%s\n%s}"):format(table.concat(lines, "\n"), indent)
end

---A value inside a table. Of one that prints as several lines, only the first is shown.
---@param value any
---@param style tycho.Style
---@param depth integer
---@param open table<table, boolean> the tables that it is inside
---@return string
local function inner_text(value, style, depth, open)
  if type(value) == "string" then return style.paint("string", quote(value)) end
  if not is_plain_table(value) then return (own_text(value, style):gsub("\n.*", " ...")) end
  if rawget(value, "__index") == value and rawget(value, "__call") == core.call_module then
    return "class " .. tostring(rawget(value, "__name"))
  end
  if open[value] then return "<cycle>" end
  if depth == DEEPEST then return next(value) == nil and "{}" or "{...}" end
  open[value] = true
  local parts, length, keys = {}, keys_of(value)
  for i = 1, math.min(length, MOST_ITEMS) do
    parts[i] = inner_text(rawget(value, i), style, depth + 1, open)
  end
  if length > MOST_ITEMS then parts[#parts + 1] = ("... %d more"):format(length - MOST_ITEMS) end
  for i = 1, math.min(#keys, MOST_FIELDS) do
    local key = keys[i]
    local is_name = type(key) == "string" and key:find "^[%a_][%w_]*$" and not syntax.KEYWORDS[key]
    local label = is_name and key or "[" .. inner_text(key, style, DEEPEST, open) .. "]"
    parts[#parts + 1] = label .. " = " .. inner_text(rawget(value, key), style, depth + 1, open)
  end
  if #keys > MOST_FIELDS then parts[#parts + 1] = ("... %d more"):format(#keys - MOST_FIELDS) end
  open[value] = nil
  local name = show.type_name(value)
  return (type(name) == "string" and name .. " " or "")
    .. lay_out(parts, #keys == 0, ("  "):rep(depth), style.width or USUAL_WIDTH)
end

---@param value any
---@param style tycho.Style
---@return string
function show.value(value, style)
  if show.type_name(value) == "tycho.program" then return listing(value, style) end
  return is_plain_table(value) and inner_text(value, style, 0, {}) or own_text(value, style)
end

---Between tabs as in stock Lua, unless one takes several lines.
---@param results table with its length in `n`
---@param style tycho.Style
---@return string
function show.results(results, style)
  local texts, separator = {}, "\t"
  for i = 1, results.n do
    texts[i] = show.value(results[i], style)
    if texts[i]:find "\n" then separator = "\n" end
  end
  return table.concat(texts, separator)
end

---Words in columns, which read downwards.
---@param words string[]
---@param width? integer
---@return string
function show.columns(words, width)
  local widest, lines = 0, {}
  for _, word in ipairs(words) do
    widest = math.max(widest, #word + 2)
  end
  local rows = math.ceil(#words / math.max((width or USUAL_WIDTH) // widest, 1))
  for i, word in ipairs(words) do
    local row = (i - 1) % rows + 1
    lines[row] = (lines[row] or "") .. word .. (words[i + rows] and (" "):rep(widest - #word) or "")
  end
  return table.concat(lines, "\n")
end

return show
