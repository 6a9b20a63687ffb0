-- A hub on 127.0.0.1 (spec/c/mock_hub.c), and processes that know of no other.
local files = require "spec.support.files"

local SERVER = files.tycho:gsub("tycho'$", "mock_hub'")

local Hub = {}
Hub.__index = Hub

function Hub:__close()
  self.server:close()
  files.run("rm -rf " .. files.quote(self.folder.path))
end

---Sets the response to a path. It has the length of its body, unless `length` is another or false.
---@param path string
---@param response { status: integer?, body: string?, length: integer|false?, [integer]: string }
function Hub:serve(path, response)
  local body = response.body or ""
  local lines = { ("HTTP/1.1 %d Mock"):format(response.status or 200), "Connection: close" }
  table.move(response, 1, #response, #lines + 1, lines)
  if response.length ~= false then
    lines[#lines + 1] = "Content-Length: " .. (response.length or #body)
  end
  self.folder:write(path:gsub("/", "_"), table.concat(lines, "\r\n") .. "\r\n\r\n" .. body)
end

---Keeps the connection open after the response to a path, for what is written to a pipe.
---@return string pipe as a word of the shell
function Hub:hold(path)
  local pipe = files.quote(path:gsub("/", "_") .. ".rest")
  self.folder:run("mkfifo " .. pipe)
  return pipe
end

---A shell command that runs Lua with `ty`, and prints the kind and the text of an error.
---@param code string
---@param environment? string such as "HF_TOKEN=x"
function Hub:command(code, environment)
  local script = 'local ty = require "tycho" local ok, err = pcall(function() %s end) '
    .. "if not ok then print(err.kind, err.message or err, err.hint) end"
  return ("env -u HF_TOKEN -u HF_HUB_OFFLINE no_proxy='*' HF_HUB_DOWNLOAD_TIMEOUT=20 HF_ENDPOINT=%s "):format(
    self.url
  ) .. ('XDG_CACHE_HOME="$PWD/cache" %s %s -e %s'):format(
    environment or "",
    files.tycho,
    files.quote(script:format(code))
  )
end

---@return string output
function Hub:lua(code, environment) return (self.folder:run(self:command(code, environment))) end

---@return string[] requests their heads, in order
function Hub:requests()
  local requests = {}
  for request in self.folder:run("cat log 2>/dev/null"):gmatch "(.-\r\n)\r\n" do
    requests[#requests + 1] = request
  end
  return requests
end

---@return string paths of every file in the cache, one a line
function Hub:cached()
  return (self.folder:run "cd cache/tycho/hub 2>/dev/null && find . -type f | sort")
end

---To be held in a `<close>` variable. `other_url` is the same server on another port.
return function()
  local folder = files.folder()
  folder:run "mkfifo ports"
  local server = io.popen(("cd %s && exec %s >ports"):format(files.quote(folder.path), SERVER), "w")
  local port, other = files.read(folder.path .. "/ports"):match "(%d+)\n(%d+)"
  local host = "http://127.0.0.1:"
  return setmetatable(
    { folder = folder, server = server, url = host .. port, other_url = host .. other },
    Hub
  )
end
