-- Protocol buffers without a schema: a message is a list of fields, each a tag and a value.
local protobuf = {}

local VARINT, BYTES, WIDTHS = 0, 2, { [1] = 8, [5] = 4 }

local function read_varint(bytes, at)
  local value = 0
  for i = at, math.min(#bytes, at + 9) do
    value = value | (bytes:byte(i) & 127) << 7 * (i - at)
    if bytes:byte(i) < 128 then return value, i + 1 end
  end
end

function protobuf.varint(value)
  if value >> 7 == 0 then return string.char(value) end
  return string.char(value & 127 | 128) .. protobuf.varint(value >> 7)
end

---@return { tag: integer, value: integer|string }[]? fields nil if it is no message
function protobuf.decode(bytes)
  local fields, at = {}, 1
  while at <= #bytes do
    local tag, value
    tag, at = read_varint(bytes, at)
    if not tag or tag < 8 then return nil end
    if tag & 7 == VARINT or tag & 7 == BYTES then
      value, at = read_varint(bytes, at)
    end
    if tag & 7 ~= VARINT then
      local size = value or WIDTHS[tag & 7]
      if not (size and at) or size < 0 or size > #bytes + 1 - at then return nil end
      value, at = bytes:sub(at, at + size - 1), at + size
    end
    if not value then return nil end
    fields[#fields + 1] = { tag = tag, value = value }
  end
  return fields
end

function protobuf.encode(fields)
  local parts = {}
  for i, field in ipairs(fields) do
    local value, kind = field.value, field.tag & 7
    if kind == VARINT then value = protobuf.varint(value) end
    parts[i] = protobuf.varint(field.tag)
      .. (kind == BYTES and protobuf.varint(#value) or "")
      .. value
  end
  return table.concat(parts)
end

return protobuf
