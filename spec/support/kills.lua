-- Kills a process that saves one file again and again, and looks at what is left.
local files = require "spec.support.files"
local ty = require "tycho"

local kills = { FORMATS = { "x.safetensors", "x.npz", "x.tycho", "checkpoint" } }

local ELEMENTS = 1 << 18 -- of each of the two tensors

-- Each save is full of its own number, which is printed once it is done.
local SAVER = [[
  local ty = require "tycho"
  local name, elements = %q, %d
  local a, b = ty.state(ty.zeros { elements }):named "a", ty.state(ty.zeros { elements }):named "b"
  local value = name == "x.tycho" and ty.program(function() return a + b end) or { a = a, b = b }
  local save = name == "checkpoint" and ty.save_checkpoint or ty.save
  io.stdout:setvbuf "line"
  for number = 1, 2000 do
    a:assign(a + 1)
    b:assign(b + 1)
    save(name, value)
    print(number)
  end]]

-- It is stopped first, to see how much it has written. It does nothing more before it dies.
local KILL = [[sleep %f; kill -STOP $pid
  until grep -q '^State:.[TZ]' /proc/$pid/status; do sleep 0.001; done
  for file in /proc/$pid/fd/*; do
    case $(readlink $file) in "$(pwd -P)"/*) stat -L -c %%s $file ;; esac
  done
  kill -KILL $pid]]

---@param named? boolean as on a file system that has no files without a name
---@return string # variables for a command
function kills.environment(named)
  local library = files.tycho:gsub("[^/]*'$", "mortal.so'")
  -- LD_PRELOAD cannot hold a path with spaces.
  return ('LD_LIBRARY_PATH="$(dirname %s)" LD_PRELOAD=mortal.so %s'):format(
    library,
    named and "MORTAL_NAMED=1" or ""
  )
end

---@return integer # the number of the save that the file holds, which must be all of one save
local function number_in(path, name)
  local held = { a = ty.state(ty.zeros { ELEMENTS }), b = ty.state(ty.zeros { ELEMENTS }) }
  held = name == "checkpoint" and ty.load_checkpoint(path, held) or ty.load(path)
  if name == "x.tycho" then held = held:variables() end
  local all = ty.concat({ held.a, held.b }, 1)
  assert(all:numel() == 2 * ELEMENTS and all:min() == all:max(), name .. " is a mixture")
  return math.tointeger(all:min():item())
end

---@return string moment, string survivor
local function kill_one(folder, name, named)
  local command = ("cd %s && echo $$ && exec env %s %s -e %s"):format(
    files.quote(folder.path),
    named and kills.environment(true) or "",
    files.tycho,
    files.quote(SAVER:format(name, ELEMENTS))
  )
  local saver <close> = assert(io.popen(command))
  local pid, done = saver:read("n", "n")
  assert(done, "the first save failed")
  local written, status = folder:run(("pid=%d\n" .. KILL):format(pid, math.random() * 0.02))
  assert(status == 0, written)
  done = tonumber(saver:read("a"):match "(%d+)%s*$") or done

  local path = folder.path .. "/" .. name
  local number, size = number_in(path, name), tonumber(written)
  assert(number == done or number == done + 1, ("save %d is there after %d"):format(number, done))
  local moment = not size and "with no file open"
    or size < 8 * ELEMENTS and "with a part written"
    or "with the data written"
  return moment, number == done and "the old file" or "the new file"
end

---Raises an error if a file is ever not whole, or if temporary files pile up.
---@param count integer
---@param named? boolean as on a file system that has no files without a name
---@return table<string, integer> # how often each thing was seen
function kills.run(count, named)
  local folder <close> = files.folder()
  local seen = {}
  for i = 1, count do
    local name = kills.FORMATS[i % #kills.FORMATS + 1]
    folder:run("mkdir -p " .. name .. ".d")
    local own = setmetatable({ path = ("%s/%s.d"):format(folder.path, name) }, { __index = folder })
    local findings = { kill_one(own, name, named) }
    local _, entries = own:run("ls -A"):gsub("\n", "")
    assert(entries <= 2, "temporary files pile up beside " .. name)
    findings[3] = entries == 2 and "a temporary file" or nil
    for _, finding in ipairs(findings) do
      seen[finding] = (seen[finding] or 0) + 1
    end
  end
  return seen
end

return kills
