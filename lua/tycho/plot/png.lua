-- An image as a `data:` address, which is how an SVG file holds one: a PNG, in base 64. It is not
-- left to libpng, since that is optional and plots are not.
local core = require "tycho.core"

local DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

---@param kind string
---@param data string
---@return string
local function chunk(kind, data)
  return string.pack(">I4", #data) .. kind .. data .. string.pack(">I4", core.crc32(kind .. data))
end

---@param group string one to three bytes
---@return string
local function base64(group)
  local bits, digits = string.unpack(">I3", group .. "\0\0"), ""
  for i = 0, #group do
    local digit = (bits >> 18 - 6 * i & 63) + 1
    digits = digits .. DIGITS:sub(digit, digit)
  end
  return digits .. ("="):rep(3 - #group)
end

---@param bytes string red, green and blue, row by row
---@param height integer
---@param width integer
---@return string
return function(bytes, height, width)
  local rows = {}
  for row = 1, height do
    rows[row] = "\0" .. bytes:sub((row - 1) * width * 3 + 1, row * width * 3) -- 0: no filter
  end
  local file = "\x89PNG\r\n\x1A\n"
    .. chunk("IHDR", string.pack(">I4I4BBBBB", width, height, 8, 2, 0, 0, 0))
    .. chunk("IDAT", core.compress(table.concat(rows)))
    .. chunk("IEND", "")
  return "data:image/png;base64," .. file:gsub("..?.?", base64)
end
