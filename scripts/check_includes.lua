-- Checks what the C files named on the command line include. A folder of src may include from
-- itself, from those above it and from include/, by a path from the root, and only the binding sees
-- Lua. A backend sees itself and src up to the runtime, nothing else sees it, and only the registry
-- names it. The public headers see nothing of the inside, and a plug-in or a sample sees only them
-- and itself.

local LAYERS = {
  "src/base",
  "src/tensor",
  "src/runtime",
  "src/ir",
  "src/build",
  "src/ops",
  "src/grad",
  "src/passes",
  "src/lower",
  "src/exec",
  "src/jit",
  "src/formats",
  "src/api",
  "src/lua",
  "src/cli",
}
local RUNTIME = 3 -- the last layer that a backend sees
local REGISTRY = "kernels/registry.c"
local OUTSIDE = { "^(include)/", "^(plugins/[^/]+)/", "^(samples/[^/]+)/" }
local LUA_HEADERS = { ["lua.h"] = true, ["lauxlib.h"] = true, ["lualib.h"] = true }

---@return string? folder the layer, the backend or the outside folder that holds the path
---@return integer? rank the position in LAYERS of the last layer that it sees
local function home_of(path)
  if path == REGISTRY then return REGISTRY, RUNTIME end
  if path:find "^kernels/[^/]+/" then return path:match "^kernels/[^/]+", RUNTIME end
  for rank, layer in ipairs(LAYERS) do
    if path:sub(1, #layer + 1) == layer .. "/" then return layer, rank end
  end
  for _, pattern in ipairs(OUTSIDE) do
    if path:find(pattern) then return path:match(pattern) end
  end
end

local function exists(path)
  local file <close> = io.open(path)
  return file ~= nil
end

local function sees_lua(home)
  return home == "src/lua" or home == "src/cli" or home:find "^samples/" ~= nil
end

---@return string? fault what is wrong with `path` including `target`
local function judge(path, target, quoted)
  local home, rank = home_of(path)
  local other, other_rank = home_of(target)
  local is_beside = quoted and not other and exists(path:match ".*/" .. target)
  if target:find "%.%./" or target:find "^%.?/" or (rank and is_beside) then
    return "write the path from the root of the repository"
  elseif rank and other and other ~= home and other:find "^kernels/" then
    return ("%s may not include from %s; use an interface in src/runtime"):format(home, other)
  elseif rank and other_rank then
    if other_rank <= rank then return nil end
    return ("%s may not include from %s, which is below it"):format(home, other)
  elseif other and other ~= home and other ~= "include" or not other and exists(target) then
    return ("%s may not include from %s"):format(home, other or target:match "^[^/]*")
  elseif LUA_HEADERS[target:match "[^/]*$"] and not sees_lua(home) then
    return "only src/lua, src/cli and samples may include Lua's headers"
  end
end

local faults = 0

local function report(...)
  print(string.format(...))
  faults = faults + 1
end

local function check(path)
  if not home_of(path) then return report("%s: its folder is not listed in %s", path, arg[0]) end
  local number = 0
  for line in io.lines(path) do
    number = number + 1
    local opening, target = line:match '^%s*#%s*include%s*(["<])([^">]+)'
    local fault = target and judge(path, target, opening == '"')
    if fault then report("%s:%d: %s: %s", path, number, target, fault) end
    if path ~= REGISTRY and line:find "extern%s+const%s+ty_backend%s+%a" then
      report("%s:%d: only %s may name a backend", path, number, REGISTRY)
    end
  end
end

for _, path in ipairs(arg) do
  check(path)
end
os.exit(faults == 0)
