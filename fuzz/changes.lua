-- How each target's inputs are changed. Many of the changes keep the framing of the format whole,
-- since few of libFuzzer's own would get past it.
local mutate = require("fuzz.driver").mutate
local protobuf = require "fuzz.protobuf"

local EDGES =
  { 0, 1, 2, 3, 4, 8, 9, -1, -2, -3, 255, 65536, (1 << 31) - 1, 1 << 31, 1 << 32, 1 << 62 }
table.move({ -(1 << 31), math.maxinteger, math.mininteger }, 1, 3, #EDGES + 1, EDGES)
local DTYPES = require("tycho.dtypes").names()
local JSON = { "null", "true", "[]", "{}", '""', "-1", "1.5", "[[]]", "1e300" }

local function pick(list) return list[math.random(#list)] end

---Replaces a match of the pattern with one of `choices`, or else with another match.
local function replace(text, pattern, choices)
  local places = {}
  for first, found, after in text:gmatch("()(" .. pattern .. ")()") do
    places[#places + 1] = { first, found, after }
  end
  if #places == 0 then return text end
  local place = pick(places)
  return text:sub(1, place[1] - 1)
    .. (choices and pick(choices) or pick(places)[2])
    .. text:sub(place[3])
end

local WORDS = {
  { "%f[%w%%-]%-?%d+", EDGES },
  { "%f[%w%%-]%-?%d+", EDGES },
  { "%f[%w][fi][36][24]", DTYPES },
  { "%%[%w.]+%f[,)]" },
  { "%a[%w_]+" },
  { "%b[]" },
  { "%b()" },
  { "\n[^\n]*" },
  { '%b""' },
  { '%f[%[{"][%[{"][^%[{"]*[%]}"]', JSON },
}

local function text(bytes, room)
  local changed = replace(bytes, table.unpack(pick(WORDS)))
  return changed ~= bytes and changed or mutate(bytes, room)
end

---Changes a size everywhere, so that shapes still agree.
local function resize(bytes)
  local old = bytes:match("[[ ](%d+)[],]", math.random(#bytes // 2 + 1)) or "0"
  local new = math.random(3) == 1 and 0 or pick { 1, 5, 33, 1 << 31, 1 << 40, math.maxinteger }
  return (bytes:gsub("([[ ])" .. old .. "%f[],]", "%1" .. new))
end

local calls, call_of = {}, {} -- the names of the ops met so far, and the latest line of each

---Adds an op of some other program, on values of this one, and yields its result.
local function graft(bytes, room)
  local labels = {}
  for label, name, rest in bytes:gmatch "\n  (%%[%w.]+) = ([%w_]+)(%([^\n:{]*)" do
    if not call_of[name] then calls[#calls + 1] = name end
    labels[#labels + 1], call_of[name] = label, name .. rest
  end
  if #labels == 0 then return mutate(bytes, room) end
  local call = call_of[pick(calls)]:gsub("%%[%w.]+", function() return pick(labels) end)
  local label = "%g" .. #labels
  return (
    bytes:gsub(
      "\n  yield%b().*",
      function() return ("\n  %s = %s\n  yield(%s)\n}"):format(label, call, label) end
    )
  )
end

local function ir(bytes, room)
  return pick({ text, text, resize, graft, graft, mutate })(bytes, room)
end

local function safetensors(bytes, room)
  local ok, header, after = pcall(string.unpack, "<s8", bytes)
  if not ok then return mutate(bytes, room) end
  return string.pack("<s8", pick({ text, text, resize, mutate })(header, room)) .. bytes:sub(after)
end

local function numpy(bytes, room)
  local ok, magic, header, after = pcall(string.unpack, "<c8s2", bytes)
  if not ok or magic ~= "\x93NUMPY\1\0" then return mutate(bytes, room) end
  return magic .. string.pack("<s2", pick({ text, mutate })(header, room)) .. bytes:sub(after)
end

local function leaf(bytes)
  if #bytes % 8 ~= 0 or #bytes == 0 or math.random(3) == 1 then return mutate(bytes, #bytes + 8) end
  local at = math.random(0, #bytes // 8 - 1) * 8
  return bytes:sub(1, at) .. string.pack("<i8", pick(EDGES)) .. bytes:sub(at + 9)
end

local function message(bytes)
  local fields = protobuf.decode(bytes)
  if not fields or #fields == 0 then return leaf(bytes) end
  local at, other, choice = math.random(#fields), math.random(#fields), math.random(16)
  if #tostring(fields[other].value) > 4 * #tostring(fields[at].value) + 16 then at = other end
  local field = fields[at]
  if choice == 1 then
    table.remove(fields, at)
  elseif choice == 2 then
    table.insert(fields, other, field)
  elseif choice == 3 and fields[other].tag & 7 == field.tag & 7 then
    field.value = fields[other].value
  elseif math.type(field.value) then
    field.value = choice < 8 and math.random(0, 22) or pick(EDGES)
  else
    field.value = field.tag & 7 == 2 and message(field.value) or mutate(field.value, #field.value)
  end
  return protobuf.encode(fields)
end

local function half(change)
  return function(bytes, room) return pick({ change, mutate })(bytes, room) end
end

local function mostly(change)
  return function(bytes, room) return (math.random(5) == 1 and mutate or change)(bytes, room) end
end

return {
  ir = ir,
  tycho = mostly(safetensors),
  safetensors = half(safetensors),
  numpy = half(numpy),
  idx = mutate,
  csv = half(text),
  tokenizer = half(text),
  onnx = mostly(message),
}
