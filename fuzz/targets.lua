-- What is done with each input. It may be refused at any step; what a target raises is a finding.
local core = require "tycho.core"
local driver = require "fuzz.driver"
local ty = require "tycho"

local targets = {}

local MOST_ELEMENTS = 1 << 18 -- of a tensor that is made or read here

---Takes the results of a pcall, and raises what bad input must never cause.
local function judge(ok, result)
  if ok then return result or true end
  if type(result) ~= "table" or result.kind == "Internal" then error(result, 0) end
  -- The importer of ONNX reports Lua's own errors as faults of a node.
  if tostring(result):find "%.lua%]:%d+: " then error(result, 0) end
  return nil
end

local function attempt(...) return judge(pcall(...)) end
local function traced(...) return judge(driver.traced(...)) end
local function briefly(...) return judge(driver.briefly(...)) end

local function read_whole(value)
  if type(value) == "table" then
    for _, part in pairs(value) do
      read_whole(part)
    end
  elseif type(value) == "userdata" then
    attempt(tostring, value)
    -- A view may stand for more elements than any memory holds.
    attempt(function() return value:numel() <= MOST_ELEMENTS and value:tobytes() end)
  end
end

---Small whole numbers serve as indices and sizes too.
local function made_up_feed(program, size)
  local feed = {}
  for _, input in ipairs(program:inputs()) do
    local shape, count = {}, 1.0
    for axis, given in ipairs(input.shape or {}) do
      shape[axis] = math.type(given) == "integer" and given >= 0 and given or size
      count = count * shape[axis]
    end
    if count > MOST_ELEMENTS then return feed end
    feed[input.name] = (ty.range(1, math.tointeger(count)) % 2 + 1):to(input.dtype):reshape(shape)
  end
  return feed
end

local function run(program, size)
  ty.seed(1)
  assert(attempt(program.verify, program), "a program that loads does not verify")
  attempt(tostring, program)
  local feed = attempt(made_up_feed, program, size)
  if feed then read_whole(briefly(program.run, program, feed)) end
end

local function use_file(value, bytes)
  if core.is_program(value) then return run(value, #bytes % 4) end
  read_whole(value)
end

local function load(path, bytes) use_file(attempt(ty.load, path), bytes) end
targets.tycho, targets.safetensors, targets.numpy, targets.idx = load, load, load, load

function targets.onnx(path, bytes) use_file(traced(ty.load, path), bytes) end

function targets.ir(_, text)
  local program = attempt(ty.parse, text)
  if program then run(program, #text % 4) end
end

local CSV_OPTIONS = {
  { dtype = "i64" },
  { dtype = "u8", header = false },
  { dtype = "f64", delimiter = ";", decimal = "," },
  { dtype = "f16", columns = { "b", 1 }, header = true },
  { dtype = "bool", columns = { -1 }, delimiter = " " },
}

function targets.csv(path, bytes)
  read_whole(attempt(ty.read_csv, path))
  read_whole(attempt(ty.read_csv, path, CSV_OPTIONS[#bytes % #CSV_OPTIONS + 1]))
end

local TEXTS = { "", "The cat's  hat, 1234!\n<s> [CLS]", " Größe ﬁ e\u{301} 漢字 🙂\0\t" }

function targets.tokenizer(path, bytes)
  local tokenizer = traced(ty.tokenizer, path)
  if not tokenizer then return end
  for _, text in ipairs { bytes:sub(-60), table.unpack(TEXTS) } do
    local ids = attempt(tokenizer.encode, tokenizer, text)
    if ids then traced(tokenizer.decode, tokenizer, ids, { special = true }) end
  end
  read_whole(attempt(tokenizer.encode_batch, tokenizer, TEXTS, { pair = TEXTS, max_length = 12 }))
  for id = 1, math.min(tokenizer:size(), 8) do
    attempt(tokenizer.decode, tokenizer, { id, tokenizer:size() + 1 - id })
  end
end

return targets
