-- Catching Tycho's errors, and checking the line that they name against the file on disk.
local assert = require "tycho.busted"

local faults = {}

---@param text any anything that has a text
---@param ... string plain parts that it must hold
function faults.says(text, ...)
  for _, part in ipairs { ... } do
    assert.matches(part, tostring(text), 1, true)
  end
end

---Calls `fn`, which must raise an error object of this kind, and gives that object.
---@param kind string
---@param fn function
---@param ... any
---@return table
function faults.raises(kind, fn, ...) return assert.fails_with({ kind = kind }, fn, ...) end

---@param place { file: string?, line: integer? } an error, a frame or an op
---@return string
function faults.line_on_disk(place)
  assert.is_number(place.line, tostring(place))
  local number = 0
  for line in io.lines(place.file) do
    number = number + 1
    if number == place.line then return line end
  end
  error(("%s has no line %d"):format(place.file, place.line))
end

---Checks that the line of an error, a frame or an op holds this code, or this comment.
---@param place { file: string?, line: integer? }
---@param code string
function faults.at(place, code) faults.says(faults.line_on_disk(place), code) end

---@param prog any
---@param name string
---@return any[]
function faults.ops_named(prog, name)
  local found = {}
  for _, op in ipairs(prog:ops()) do
    if op.name == name then found[#found + 1] = op end
  end
  return found
end

return faults
