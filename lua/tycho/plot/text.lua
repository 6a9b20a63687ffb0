-- The words and numbers on a figure.
local core = require "tycho.core"

local text = {}

---One line of valid UTF-8, with nothing that a terminal would obey or XML would refuse.
---@param label string
---@return string
function text.clean(label)
  local parts, at = {}, 1
  while at <= #label do
    local valid = utf8.len(label, at, at)
    local code = valid and utf8.codepoint(label, at) or 0xFFFD
    at = at + (valid and #utf8.char(code) or 1)
    local character = utf8.char(code)
    local is_plain = code >= 0x20 and code ~= 0xFFFE and code ~= 0xFFFF
    parts[#parts + 1] = is_plain and core.printable(character) == character and character or " "
  end
  return table.concat(parts)
end

---@param label string
---@return integer
function text.width(label) return utf8.len(label) or #label end

---@param label string
---@param width integer
---@return string
function text.cut(label, width)
  if text.width(label) <= width then return label end
  return label:sub(1, utf8.offset(label, math.max(width, 1)) - 1) .. "…"
end

---`string.format` of one number, with a point whatever the locale, and a short exponent.
---@param format string
---@param value number
---@return string
function text.number(format, value)
  return (format:format(value + 0.0):gsub("[^0-9a-z+-]+", "."):gsub("e%+?(%-?)0*(%d)", "e%1%2"))
end

---What a reader must know to trust the figure.
---@param figure tycho.Figure
---@return string
function text.note(figure)
  local image = figure.image
  if image then
    local note = ("%d × %d, from %s to %s"):format(
      image.height,
      image.width,
      text.number("%.4g", image.low),
      text.number("%.4g", image.high)
    )
    return image.missing == 0 and note or ("%s, %d not finite"):format(note, image.missing)
  end
  local logarithmic = figure.kind ~= "histogram" and (figure.logx or figure.logy)
  local reason = logarithmic and "not finite, or not positive on a log axis" or "not finite"
  local notes = {}
  if figure.skipped > 0 then notes[1] = ("%d left out: %s"):format(figure.skipped, reason) end
  if (figure.outside or 0) > 0 then
    notes[#notes + 1] = ("%d outside the range"):format(figure.outside)
  end
  return table.concat(notes, "; ")
end

return text
