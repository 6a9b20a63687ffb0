-- What a stream can show: its width, and colours if it is a terminal and the user wants them.
local core = require "tycho.core"

local CODES =
  { strong = "1", error = "1;31", type = "36", string = "32", source = "33", faint = "2" }

---@class tycho.Style
---@field width integer? nil unless it is a terminal
---@field paint fun(role: string, text: string): string

---@param file file*
---@return tycho.Style
return function(file)
  local width = core.terminal_width(file)
  local coloured = width and (os.getenv "NO_COLOR" or "") == "" and os.getenv "TERM" ~= "dumb"
  return {
    width = width,
    paint = function(role, text)
      return coloured and ("\27[%sm"):format(CODES[role]) .. text .. "\27[0m" or text
    end,
  }
end
