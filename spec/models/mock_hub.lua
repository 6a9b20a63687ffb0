-- A hub on 127.0.0.1 (spec/c/mock_hub.c), and processes that know of no other.
local files = require "spec.support.files"

local SERVER = files.tycho:gsub("tycho'$", "mock_hub'")
local UNSET = ([[HF_HOME HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_HUB_OFFLINE TRANSFORMERS_OFFLINE
  HF_TOKEN HUGGING_FACE_HUB_TOKEN HF_TOKEN_PATH
  HF_HUB_DISABLE_IMPLICIT_TOKEN]]):gsub("%s*(%S+)", " -u %1")

local Hub = { COMMIT = ("c1"):rep(20), MODEL = "cache/huggingface/hub/models--me--tiny" }
Hub.__index = Hub

function Hub:__close()
  self.server:close()
  files.run("rm -rf " .. files.quote(self.folder.path))
end

---@class tycho.MockResponse
---@field status integer?
---@field body string?
---@field length integer|false?
---@field [integer] string its headers

---It has the length of its body, unless `length` is another or false.
---@param response tycho.MockResponse
---@return string
local function spell(response)
  local body = response.body or ""
  local lines = { ("HTTP/1.1 %d Mock"):format(response.status or 200), "Connection: close" }
  table.move(response, 1, #response, #lines + 1, lines)
  if response.length ~= false then
    lines[#lines + 1] = "Content-Length: " .. (response.length or #body)
  end
  return table.concat(lines, "\r\n") .. "\r\n\r\n" .. body
end

local function file_for(request) return (request:gsub(" ", ""):gsub("/", "_")) end

---Sets the response to a request such as "GET /a/b".
---@param request string
---@param response tycho.MockResponse
function Hub:serve(request, response) self.folder:write(file_for(request), spell(response)) end

---Sets responses that go before the usual one, once each.
---@param request string
---@param ... tycho.MockResponse
function Hub:serve_first(request, ...)
  for i, response in ipairs { ... } do
    self.folder:write(file_for(request) .. "." .. i, spell(response))
  end
end

---Makes a file of me/tiny known under a commit and under a revision, by default "main".
---@param name string as in a URL
---@param body string
---@param how? { commit: string?, revision: string?, lfs: boolean? }
---@return string hash
function Hub:publish(name, body, how)
  how = how or {}
  local commit = how.commit or Hub.COMMIT
  self.folder:write("body", how.lfs and body or ("blob %d\0"):format(#body) .. body)
  local hash = self.folder:run(how.lfs and "sha256sum body" or "sha1sum body"):match "%x+"
  local response = { body = body, ('ETag: "%s"'):format(hash), "X-Repo-Commit: " .. commit }
  if how.lfs then
    local stored = { body = body, ('ETag: "%s"'):format(("0"):rep(64)) }
    self:serve("GET /store/" .. hash, stored)
    self:serve("HEAD /store/" .. hash, stored)
    response = {
      status = 302,
      "X-Repo-Commit: " .. commit,
      ('X-Linked-Etag: "%s"'):format(hash),
      "X-Linked-Size: " .. #body,
      ("Location: %s/store/%s"):format(self.other_url, hash),
    }
  end
  for _, revision in ipairs { commit, how.revision or "main" } do
    for _, method in ipairs { "HEAD", "GET" } do
      self:serve(("%s /me/tiny/resolve/%s/%s"):format(method, revision, name), response)
    end
  end
  return hash
end

---Keeps the connection open after the response to a request, for what is written to a pipe.
---@return string pipe as a word of the shell
function Hub:hold(request)
  local pipe = files.quote(file_for(request) .. ".rest")
  self.folder:run("mkfifo " .. pipe)
  return pipe
end

---A shell command that runs Lua with `ty`, and prints the kind and the text of an error.
---@param code string
---@param environment? string such as "HF_TOKEN=x"
function Hub:command(code, environment)
  local script = 'local ty = require "tycho" local ok, err = pcall(function() %s end) '
    .. "if not ok then print(err.kind, err.message or err, err.hint) end"
  return ("env %s no_proxy='*' HF_HUB_DOWNLOAD_TIMEOUT=20 HF_ENDPOINT=%s "):format(UNSET, self.url)
    .. ('XDG_CACHE_HOME="$PWD/cache" %s %s -e %s'):format(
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

---@return string paths of every file and link of me/tiny in the cache, one a line
function Hub:cached()
  return (self.folder:run("cd " .. Hub.MODEL .. " 2>/dev/null && find * ! -type d | sort"))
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
