-- Which names a Lua function uses, read from its code as Lua 5.4 dumps it.
local core = require "tycho.core"

local bytecode = {}

-- Every release of Lua 5.4 has this format. The sizes are those of an instruction, an integer and a
-- float, of which the header then has an example each. The number of upvalues follows.
local HEADER = "\27Lua\x54\0\x19\x93\r\n\x1a\n" .. string.char(4, 8, 8)
local HEADER_BYTES = #HEADER + 8 + 8 + 1
local GETUPVAL, GETTABUP = 9, 11
local NUMBERS, STRINGS = { [3] = true, [19] = true }, { [4] = true, [20] = true }

---How a function, with those inside it, reads one upvalue.
---@class tycho.UpvalueUse
---@field fields table<string, boolean> those that it reads as `upvalue.field`
---@field is_whole boolean? it also takes the value itself, and so may read any field

---@class tycho.Uses
---@field upvalues table<string|integer, tycho.UpvalueUse> by name, or by position if it is stripped
---@field names table<string, boolean> its string constants, among them all fields and methods

---@alias tycho.Dump { bytes: string, at: integer, names: table<string, boolean> }

---@param dump tycho.Dump
---@param count integer
---@return integer position of the first of the bytes
local function skip(dump, count)
  dump.at = dump.at + count
  return dump.at - count
end

---@param dump tycho.Dump
---@return integer
local function read_size(dump)
  local size = 0
  repeat
    local byte = dump.bytes:byte(skip(dump, 1))
    size = size << 7 | byte & 0x7f
  until byte >= 0x80
  return size
end

---@param dump tycho.Dump
---@return string
local function read_string(dump)
  local start = skip(dump, math.max(read_size(dump) - 1, 0))
  return dump.bytes:sub(start, dump.at - 1)
end

---@param dump tycho.Dump
---@return table<integer, string> strings by their index from 0
local function read_constants(dump)
  local strings = {}
  for index = 0, read_size(dump) - 1 do
    local tag = dump.bytes:byte(skip(dump, 1))
    if NUMBERS[tag] then skip(dump, 8) end
    if STRINGS[tag] then
      strings[index] = read_string(dump)
      dump.names[strings[index]] = true
    end
  end
  return strings
end

---@param dump tycho.Dump
local function skip_lines_and_locals(dump)
  skip(dump, read_size(dump))
  for _ = 1, 2 * read_size(dump) do
    read_size(dump)
  end
  for _ = 1, read_size(dump) do
    read_string(dump)
    read_size(dump)
    read_size(dump)
  end
end

---@param dump tycho.Dump
---@param outer tycho.UpvalueUse[] those of the enclosing function
---@return table<string|integer, tycho.UpvalueUse>
local function read_function(dump, outer)
  read_string(dump) -- the source, two lines, and three sizes of the frame
  read_size(dump)
  read_size(dump)
  skip(dump, 3)
  local length = read_size(dump)
  local code, strings, uses, named = skip(dump, 4 * length), read_constants(dump), {}, {}
  for index = 1, read_size(dump) do
    local is_local, position = string.unpack("BB", dump.bytes, skip(dump, 3))
    uses[index] = is_local == 0 and outer[position + 1] or { fields = {} }
  end
  for i = 0, length - 1 do
    local instruction = string.unpack("I4", dump.bytes, code + 4 * i)
    local op, use = instruction & 0x7f, uses[(instruction >> 16 & 0xff) + 1]
    if op == GETUPVAL then use.is_whole = true end
    if op == GETTABUP then use.fields[strings[instruction >> 24]] = true end
  end
  for _ = 1, read_size(dump) do
    read_function(dump, uses)
  end
  skip_lines_and_locals(dump)
  for index = 1, read_size(dump) do
    local name = read_string(dump)
    named[name == "" and index or name] = uses[index]
  end
  return named
end

---@type table<function, tycho.Uses>
local known = setmetatable({}, { __mode = "k" })

---Both parts are empty for a function in C, and for a Lua with numbers of other sizes.
---@param f function
---@return tycho.Uses
function bytecode.uses(f)
  if not known[f] then
    local bytes = core.bytecode(f)
    local is_readable = bytes and bytes:sub(1, #HEADER) == HEADER
    local dump = { bytes = bytes, at = HEADER_BYTES + 1, names = {} }
    known[f] = { upvalues = is_readable and read_function(dump, {}) or {}, names = dump.names }
  end
  return known[f]
end

return bytecode
