-- Checks that the C files named on the command line include only from their own room and from
-- those above it, that they do so by a path from the root, and that only the binding sees Lua.

local ROOMS = {
  "src/base",
  "src/tensor",
  "kernels",
  "src/ir",
  "src/ops",
  "src/grad",
  "src/passes",
  "src/lower",
  "src/exec",
  "src/trace",
  "src/formats",
  "src/api",
  "src/lua",
  "src/cli",
}
local SEES_LUA = { ["src/lua"] = true, ["src/cli"] = true }
local LUA_HEADERS = { ["lua.h"] = true, ["lauxlib.h"] = true, ["lualib.h"] = true }

---@return integer? rank the position in ROOMS of the room that holds the path
local function rank_of(path)
  for rank, room in ipairs(ROOMS) do
    if path:sub(1, #room + 1) == room .. "/" then return rank end
  end
end

local function exists(path)
  local file <close> = io.open(path)
  return file ~= nil
end

---@return string? fault what is wrong with `path` including `target`
local function judge(path, target, quoted)
  local own, other = rank_of(path), rank_of(target)
  if target:find("%.%./") or (quoted and not other and exists(path:match(".*/") .. target)) then
    return "write the path from the root of the repository"
  elseif other and other > own then
    return ("%s may not include from %s, which is below it"):format(ROOMS[own], ROOMS[other])
  elseif not other and LUA_HEADERS[target:match("[^/]*$")] and not SEES_LUA[ROOMS[own]] then
    return "only src/lua and src/cli may include Lua's headers"
  end
end

local faults = 0

local function report(...)
  print(string.format(...))
  faults = faults + 1
end

local function check(path)
  if not rank_of(path) then return report("%s: its folder is not a room in %s", path, arg[0]) end
  local number = 0
  for line in io.lines(path) do
    number = number + 1
    local opening, target = line:match('^%s*#%s*include%s*(["<])([^">]+)')
    local fault = target and judge(path, target, opening == '"')
    if fault then report("%s:%d: %s: %s", path, number, target, fault) end
  end
end

for _, path in ipairs(arg) do
  check(path)
end
os.exit(faults == 0)
