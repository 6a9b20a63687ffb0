-- Gives Lua's own errors what Tycho's have: frames, and the text of the line.
local core = require "tycho.core"

local failure = {}

local _, sample = pcall(core.fail, "Internal", "")
local Error = getmetatable(sample)

---@param value any
---@return boolean
function failure.is_object(value) return getmetatable(value) == Error end

---The place that a message begins with. After a coroutine it has several: the last counts.
---@param message string
---@param frames table[]
---@return { file: string?, line: integer?, source: string? }
local function place_of(message, frames)
  local place
  for file, line in message:gmatch "(entry %d+):(%d+): " do
    local lines = core.entries["=" .. file] or {}
    line = math.tointeger(tonumber(line))
    place = lines[line] and { file = file, line = line, source = lines[line] } or place
  end
  for _, frame in ipairs(place and {} or frames) do
    if message:find(("%s:%s:"):format(frame.file, frame.line), 1, true) == 1 then return frame end
  end
  return place or not message:find "^[^\n]-:%d+: " and frames[1] or {}
end

---@param message string
---@param here? table an error of Tycho's that was raised on the same stack
---@return table
function failure.new(message, here)
  local frames = here and here.frames or {}
  local place, text = place_of(message, frames), message
  if place.source then text = text .. ("\n%5d | %s"):format(place.line, place.source) end
  text = text .. (#frames > 1 and here and here.text:match "\n  called at .*" or "")
  local err =
    { message = message, file = place.file, line = place.line, frames = frames, text = text }
  return setmetatable(err, Error)
end

---For a message handler. What is not a string stays as it is.
---@param err any
---@return any
function failure.caught(err)
  if type(err) ~= "string" then return err end
  local _, here = pcall(core.fail, "Internal", "")
  return failure.new(err, failure.is_object(here) and here or nil)
end

return failure
