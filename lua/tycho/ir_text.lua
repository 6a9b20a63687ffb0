-- Programs as text. C writes and reads all but the `results` section, which holds the Lua tables
-- that a run returns its results in. That section is data: nothing in it is ever executed.
local check = require "tycho.check"
local core = require "tycho.core"
local tree = require "tycho.tree"

local ir_text = {}

local DEEPEST = 64
local MOST_RESULTS = 100000
local WORDS = { ["true"] = true, ["false"] = false, inf = math.huge, ["-inf"] = -math.huge }

---@param number number
---@return string
local function write_float(number)
  if number ~= number then return "nan" end
  if math.abs(number) == math.huge then return number > 0 and "inf" or "-inf" end
  local text
  for digits = 15, 17 do
    text = ("%." .. digits .. "g"):format(number):gsub("[^-+0-9e]+", ".") -- the locale's mark
    if tonumber(text) == number then break end
  end
  return text:find "[.e]" and text or text .. ".0"
end

---What is not plain data is written as its type, which the parser refuses.
---@param value any
---@return string
local function write_plain(value)
  if math.type(value) == "float" then return write_float(value) end
  if type(value) == "string" then
    local function escape(byte) return ("\\%03d"):format(byte:byte()) end
    return (core.quote(value):gsub('\\(["\\])', escape)) -- results have only numbers as escapes
  end
  local is_plain = type(value) == "number" or type(value) == "boolean"
  return is_plain and tostring(value) or "<" .. type(value) .. ">"
end

---@param node table|integer|nil
---@param fixed any[]
---@return string
local function write_node(node, fixed)
  if node == nil then return "nil" end
  if type(node) ~= "table" then return node > 0 and "$" .. node or write_plain(fixed[-node]) end
  local entries, listed = {}, 0
  for i, key in ipairs(tree.keys(node)) do
    local prefix = ""
    if key == listed + 1 then
      listed = listed + 1
    else
      local is_name = type(key) == "string" and key:find "^[A-Za-z_][A-Za-z0-9_]*$"
      prefix = (is_name and key or "[" .. write_plain(key) .. "]") .. " = "
    end
    entries[i] = prefix .. write_node(node[key], fixed)
  end
  return #entries == 0 and "{}" or "{ " .. table.concat(entries, ", ") .. " }"
end

---The content of the `results` section, or nil if a run returns what the program yields.
---@param program any
---@return string?
function ir_text.write_results(program)
  local structure = core.structure(program)
  local entries, is_flat = {}, structure.count == #program:outputs()
  for i = 1, structure.count do
    entries[i] = write_node(structure.tree[i], structure.fixed)
    is_flat = is_flat and structure.tree[i] == i
  end
  return not is_flat and "(" .. table.concat(entries, ", ") .. ")" or nil
end

---@param program any
---@return string
function ir_text.write(program) return core.write_text(program, ir_text.write_results(program)) end

---@class tycho.ResultsReader
---@field line string
---@field at integer
---@field n_outputs integer
---@field fixed any[]
---@field refuse fun(at: integer, message: string)
local Reader = {}
Reader.__index = Reader

---Skips spaces, and takes what matches the pattern.
---@param pattern string
---@return string?
function Reader:take(pattern)
  self.at = self.line:find("[^ \t\r]", self.at) or #self.line + 1
  local _, last, found = self.line:find("^" .. pattern, self.at)
  if not last then return nil end
  self.at = last + 1
  return found or ""
end

---@param mark string
function Reader:expect(mark)
  if not self:take("%" .. mark) then self.refuse(self.at, ("expected '%s'"):format(mark)) end
end

---@return string|number|boolean
function Reader:plain()
  local text = self:take '"([^"]*)"'
  if text then
    return (
      text:gsub("\\([0-9]?[0-9]?[0-9]?)", function(digits)
        local byte = tonumber(digits) or 256
        if byte > 255 then self.refuse(self.at - 1, "an escape must be a number below 256") end
        return string.char(byte)
      end)
    )
  end
  local at, kind = self.at, self:take "<([a-z]+)>"
  if kind then
    self.refuse(at, ("the program returned a %s, which text cannot hold"):format(kind))
  end
  local word = self:take "([-+.0-9a-z]+)" or ""
  if word == "nan" then return 0 / 0 end
  if WORDS[word] ~= nil then return WORDS[word] end
  return tonumber(word) or self.refuse(at, "expected a result such as $1, a table or a plain value")
end

---@param depth integer
---@return table
function Reader:table(depth)
  if depth > DEEPEST then
    self.refuse(self.at, ("tables are nested over %d deep"):format(DEEPEST))
  end
  local node, listed = {}, 0
  while not self:take "}" do
    if next(node) then self:expect "," end
    local key = self:take "([A-Za-z_][A-Za-z0-9_]*) *=" --[[@as any]]
    if not key and self:take "%[" then
      key = self:plain()
      if key ~= key or type(key) == "boolean" then
        self.refuse(self.at - 1, "a key must be a string or a number")
      end
      self:expect "]"
      self:expect "="
    elseif not key then
      listed = listed + 1
      key = listed
    end
    node[key] = self:node(depth + 1)
  end
  return node
end

---@param depth integer
---@return table|integer
function Reader:node(depth)
  if self:take "{" then return self:table(depth) end
  local at, digits = self.at, self:take "%$([0-9]+)"
  if not digits then
    self.fixed[#self.fixed + 1] = self:plain()
    return -#self.fixed
  end
  local number = tonumber(digits)
  if not number or number < 1 or number > self.n_outputs then
    self.refuse(
      at,
      ("the program yields %d values, so there is no such one"):format(self.n_outputs)
    )
  end
  return number --[[@as integer]]
end

---@return table structure
function Reader:results()
  local list, count = {}, 0
  self:expect "("
  while not self:take "%)" do
    if count > 0 then self:expect "," end
    if count == MOST_RESULTS then self.refuse(self.at, "there are too many results") end
    count = count + 1
    if not self:take "nil" then list[count] = self:node(2) end
  end
  if not self:take "$" and not self:take "%-%-" then
    self.refuse(self.at, "expected the line to end")
  end
  return { count = count, tree = list, fixed = self.fixed }
end

---Gives a parsed program its structure.
---@param program any
---@param line string? the content of the `results` section
---@param refuse fun(at: integer, message: string)
function ir_text.read_results(program, line, refuse)
  local structure = { count = #program:outputs(), tree = {}, fixed = {} }
  if line then
    local reader = { line = line, at = 1, n_outputs = structure.count, fixed = {}, refuse = refuse }
    structure = setmetatable(reader, Reader):results()
  else
    for i = 1, structure.count do
      structure.tree[i] = i
    end
  end
  core.set_structure(program, structure)
end

---@call ty.parse(text, { variables?, name? })
---The program that a text describes, such as `tostring(prog)` gives. `variables` has its variables
---by name.
---@example program
---ty.parse(tostring(prog)):run { x = { 3, 4 } }
---@param text string
---@param options? { variables: tycho.Tensors?, name: string? }
---@return tycho.Program
function ir_text.parse(text, options)
  check.that(type(text) == "string", "parse: the text", "a string", text)
  options = check.options("parse", options, { variables = check.ANY, name = "(text)" })
  local variables = options.variables == nil and {} or options.variables
  check.that(type(variables) == "table", "parse: variables", "a table by name", variables)
  local program, first, last = core.parse(text, options.name, variables)
  ir_text.read_results(
    program,
    first and text:sub(first, last),
    function(at, message) core.refuse_text(text, options.name, first + at - 1, message) end
  )
  return program
end

return ir_text
