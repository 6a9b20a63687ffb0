-- An image as a `data:` address, which is how an SVG file holds one: a PNG, in base 64.
local core = require "tycho.core"

local DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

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
  return "data:image/png;base64," .. core.encode_png(bytes, height, width):gsub("..?.?", base64)
end
