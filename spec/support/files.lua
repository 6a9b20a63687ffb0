-- Scratch folders and child processes.
local files = {}

---@param word string
---@return string
function files.quote(word) return "'" .. word:gsub("'", "'\\''") .. "'" end

---Runs a shell command with nothing on its standard input.
---@param command string
---@return string output standard output and standard error together
---@return integer status
function files.run(command)
  local pipe = assert(io.popen(("{ %s\n} </dev/null 2>&1"):format(command)))
  local output = pipe:read "a"
  local _, how, code = pipe:close()
  return output, how == "signal" and 128 + code or code
end

local function first_line(command) return (files.run(command):match "[^\n]*") end

files.tycho_path = os.getenv "TYCHO_BIN" or "build/tycho"

---The command under test, as a word of the shell that works from any folder.
files.tycho = files.quote(first_line("realpath " .. files.quote(files.tycho_path)))

---@param path string
---@return string
function files.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

local Folder = {}
Folder.__index = Folder

function Folder:__close() files.run("rm -rf " .. files.quote(self.path)) end

---@return string path
function Folder:write(name, content)
  local path = self.path .. "/" .. name
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(content))
  return path
end

---`files.run`, inside the folder.
function Folder:run(command)
  return files.run(("cd %s && %s"):format(files.quote(self.path), command))
end

---An empty folder, which goes with the `<close>` variable that holds it.
function files.folder() return setmetatable({ path = first_line "mktemp -d" }, Folder) end

---The bytes of an IDX file. `format` is that of one element, for `string.pack`.
---@param code integer
---@param format string
---@param shape integer[]
---@param values number[]
---@return string
function files.idx(code, format, shape, values)
  local parts = { string.char(0, 0, code, #shape) }
  for _, size in ipairs(shape) do
    parts[#parts + 1] = string.pack(">I4", size)
  end
  for _, value in ipairs(values) do
    parts[#parts + 1] = string.pack(">" .. format, value)
  end
  return table.concat(parts)
end

return files
