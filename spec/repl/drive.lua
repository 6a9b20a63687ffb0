-- Running the REPL in another process: from a pipe, or at a terminal.
local assert = require "luassert"
local files = require "spec.support.files"

local drive = {}

local TYPIST = files.tycho:gsub("[^/]*'$", "typist'")
local ROOT = files.quote(files.run("pwd"):match "[^\n]*")
local PATHS = [[LUA_CPATH="$(dirname %s)/?.so" LUA_PATH=%s'/lua/?.lua;'%s'/lua/?/init.lua']]

---Stock Lua with the library on its paths, as words of the shell that work from any folder.
drive.lua = ("env %s lua5.4"):format(PATHS:format(files.tycho, ROOT, ROOT))

---@param entries string
---@param script? string is run by stock Lua; without one, the entries go to the command
---@return string output, integer status
function drive.pipe(entries, script)
  local folder <close> = files.folder()
  folder:write("entries", entries)
  folder:write("main.lua", script or "")
  return folder:run((script and drive.lua .. " main.lua" or files.tycho) .. " <entries")
end

---@class drive.Options
---@field command string? by default the command alone
---@field env string? assignments to variables
---@field folder table? is the home, and the working folder
---@field status integer? the exit status that is expected, by default 0

---@param steps string[] by turns, a text to wait for and the keys to type then
---@param options? drive.Options
---@return string screen
function drive.terminal(steps, options)
  options = options or {}
  local scratch <close> = not options.folder and files.folder() or nil
  local words = { files.quote("exec " .. (options.command or files.tycho)) }
  for i, step in ipairs(steps) do
    words[i + 1] = files.quote(step)
  end
  local env = 'env -u XDG_STATE_HOME -u EDITRC HOME="$PWD" TERM=xterm NO_COLOR=1 '
    .. (options.env or "")
  local command = ("%s %s %s"):format(env, TYPIST, table.concat(words, " "))
  local screen, status = (options.folder or scratch):run(command)
  assert.equal(options.status or 0, status, screen)
  return (screen:gsub("\r", ""))
end

return drive
