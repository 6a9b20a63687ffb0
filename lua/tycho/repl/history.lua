-- The entries of earlier sessions, in the user's state folder. Each is added as it is typed, so a
-- session that is killed loses none, and several can be open at once. Failures are ignored.
local core = require "tycho.core"

local history = { SIZE = 1000 }

local ESCAPES = { ["\\"] = "\\\\", ["\n"] = "\\n" }
local UNESCAPES = { ["\\\\"] = "\\", ["\\n"] = "\n" }

---@return string?
local function find_folder()
  local state, home = os.getenv "XDG_STATE_HOME", os.getenv "HOME"
  if state and state:find "^/" then return state .. "/tycho" end
  return home and home ~= "" and home .. "/.local/state/tycho" or nil
end

---@param path string
---@param mode string
---@param text string
---@return boolean? written
local function write(path, mode, text)
  local file <close> = io.open(path, mode)
  return file and file:write(text) and file:flush() and true
end

---The latest entries, oldest first. A file that has grown to twice as many is cut down to them.
---@return string[]
function history.read()
  local folder, lines = find_folder(), {}
  local path = folder and folder .. "/history"
  local file <close> = path and io.open(path)
  for line in (file and file:read "a" or ""):gmatch "[^\n]+" do
    lines[#lines + 1] = line
  end
  local latest = table.move(lines, math.max(#lines - history.SIZE + 1, 1), #lines, 1, {})
  if
    #lines > 2 * history.SIZE and write(path .. ".new", "w", table.concat(latest, "\n") .. "\n")
  then
    os.rename(path .. ".new", path --[[@as string]])
  end
  for i, line in ipairs(latest) do
    latest[i] = line:gsub("\\.", UNESCAPES)
  end
  return latest
end

---@param entry string
function history.add(entry)
  local folder = find_folder()
  if not folder then return end
  for stop in folder:gmatch "/[^/]+()" do
    core.make_private_folder(folder:sub(1, stop - 1))
  end
  write(folder .. "/history", "a", entry:gsub("[\\\n]", ESCAPES) .. "\n")
end

return history
