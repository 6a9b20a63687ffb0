-- An image as a `data:` address, which is how an SVG file holds one: uncompressed PNG, in base 64.
local STORED_BLOCK, ADLER_BASE = 65535, 65521
local DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

local CRC = {}
for byte = 0, 255 do
  local crc = byte
  for _ = 1, 8 do
    crc = crc >> 1 ~ (crc & 1) * 0xEDB88320
  end
  CRC[byte] = crc
end

---@param kind string
---@param data string
---@return string
local function chunk(kind, data)
  local body, crc = kind .. data, 0xFFFFFFFF
  for i = 1, #body do
    crc = CRC[(crc ~ body:byte(i)) & 0xFF] ~ crc >> 8
  end
  return string.pack(">I4", #data) .. body .. string.pack(">I4", crc ~ 0xFFFFFFFF)
end

---@param data string
---@return string
local function zlib_stream(data)
  local parts, sum, sum_of_sums = { "\x78\x01" }, 1, 0
  for at = 1, #data, STORED_BLOCK do
    local block = data:sub(at, at + STORED_BLOCK - 1)
    local is_last = at + STORED_BLOCK > #data and 1 or 0
    parts[#parts + 1] = string.pack("<BI2I2", is_last, #block, ~#block & 0xFFFF) .. block
  end
  for i = 1, #data do
    sum = (sum + data:byte(i)) % ADLER_BASE
    sum_of_sums = (sum_of_sums + sum) % ADLER_BASE
  end
  return table.concat(parts) .. string.pack(">I2I2", sum_of_sums, sum)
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
    .. chunk("IDAT", zlib_stream(table.concat(rows)))
    .. chunk("IEND", "")
  return "data:image/png;base64," .. file:gsub("..?.?", base64)
end
