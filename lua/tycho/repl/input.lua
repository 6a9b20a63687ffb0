-- Where lines come from: a line editor, a terminal without one, or a pipe.
local core = require "tycho.core"
local history = require "tycho.repl.history"

local EINTR = 4

---@class tycho.ReplInput
---@field is_terminal boolean
---@field editor any
local Input = {}
Input.__index = Input

---@return string|false|nil
local function read_plain()
  local line, _, code = io.stdin:read "l"
  return code ~= EINTR and line
end

---Gives a line, false after Ctrl-C at a terminal, or nil at the end of the input.
---@param prompt string
---@param completer function
---@return string|false|nil
function Input:read(prompt, completer)
  io.stdout:flush()
  local line
  if self.editor then
    line = self.editor:read(prompt, completer)
    if not line then io.stdout:write(line == false and "^C\n" or "\n") end
  elseif self.is_terminal then
    io.stderr:write(prompt)
    line = read_plain()
    if not line then io.stderr:write "\n" end
  else
    repeat
      line = read_plain()
    until line ~= false
  end
  return line and (line:gsub("^\xEF\xBB\xBF", ""):gsub("\r?\n?$", "", 1))
end

---@param entry string
function Input:remember(entry)
  if not self.editor then return end
  self.editor:remember(entry)
  history.add(entry)
end

function Input:__close() local _ <close> = self.editor end

---@return tycho.ReplInput
return function()
  local self = setmetatable({ is_terminal = core.terminal_width(io.stdin) ~= nil }, Input)
  if self.is_terminal and core.terminal_width(io.stdout) and os.getenv "TERM" ~= "dumb" then
    self.editor = core.editor(history.SIZE)
    if not self.editor then
      io.stderr:write "To edit lines, install libedit-dev and build again.\n"
    end
  end
  for _, entry in ipairs(self.editor and history.read() or {}) do
    self.editor:remember(entry)
  end
  return self
end
