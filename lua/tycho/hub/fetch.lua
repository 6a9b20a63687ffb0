-- One file from the hub: first its commit and its hash, and then bytes that must have that hash.
local Request = require "tycho.hub.request"
local core = require "tycho.core"

local fetch, header = {}, Request.header

local KIB, LEAST_FOR_A_BAR = 1024, 1 << 20
local SHA1_DIGITS, SHA256_DIGITS = 40, 64

---@class tycho.HubFile
---@field commit string
---@field hash string SHA-256 for a file in Git LFS, and Git's SHA-1 for any other
---@field size integer?

---@param response tycho.Response
---@param name string
---@return integer?
local function size_in(response, name)
  return math.tointeger(tonumber(header(response, name):match "^%d+" or ""))
end

---@param response tycho.Response
---@param name string
---@return string?
local function hash_in(response, name)
  local hash = header(response, name):match '^w?/?"?(%x+)"?%s*$'
  return hash and (#hash == SHA1_DIGITS or #hash == SHA256_DIGITS) and hash or nil
end

---Adds what a response says of the file. The ETag of a redirect within the hub is not the file's.
---@param request tycho.Request
---@param file table
---@param response tycho.Response
---@return boolean is_known
local function learn(request, file, response)
  local is_file = response.status == 200
  if not response.complete or not (is_file or response.redirect) then return false end
  local commit = hash_in(response, "x-repo-commit")
  local is_last = is_file or commit and not request:is_endpoint(response.redirect)
  file.commit = file.commit or commit and #commit == SHA1_DIGITS and commit or nil
  file.hash = file.hash
    or hash_in(response, "x-linked-etag")
    or is_last and hash_in(response, "etag")
  file.size = file.size
    or size_in(response, "x-linked-size")
    or is_file and size_in(response, "content-length")
    or nil
  return file.commit and file.hash and (file.size or is_last) and true or false
end

---@param request tycho.Request
---@param revision string
---@return tycho.HubFile? file nil if the hub has none
---@return tycho.Response
function fetch.describe(request, revision)
  while true do
    local file = {}
    local response = request:send(revision, false, function(r) return learn(request, file, r) end)
    if response.status == 404 then return nil, response end
    if file.commit and file.hash and response.status ~= 0 and response.status < 400 then
      if #revision == SHA1_DIGITS and revision:find "^[0-9a-f]+$" and file.commit ~= revision then
        request:fail(
          "External",
          ("commit %s came in the place of %s"):format(file.commit, revision)
        )
      end
      return file, response
    elseif response.status == 200 and not response.failure then
      local is_page = header(response, "content-type"):find "^text/html"
      local cause = is_page and "an HTML page came instead"
        or ("the server gives no %s for it"):format(file.commit and "hash" or "commit")
      request:fail("External", cause, "check the network's login, and that HF_ENDPOINT is a hub")
    elseif not request:wait_after(response) then
      request:refuse(response)
    end
  end
end

---@param file tycho.HubFile
---@param path string
---@return boolean
function fetch.is_sound(file, path) return core.digest(path, #file.hash == SHA1_DIGITS) == file.hash end

---A bar for a large file, which appears with its first bytes.
local Meter = {}
Meter.__index = Meter

---@param bytes integer
function Meter:update(bytes)
  if self.wanted then
    self.wanted, self.shown = false, 0
    local stream = core.allows "terminal" and core.standard_stream("stderr", "hub.file")
    if self.size < LEAST_FOR_A_BAR or not core.is_open_file(stream) then return end
    self.bar = require "tycho.progress"(self.size // KIB, { label = self.label, file = stream })
  end
  if not self.bar then return end
  for done = self.shown + 1, math.min(bytes, self.size) // KIB do
    self.bar:step "KiB"
    self.shown = done
  end
end

function Meter:__close()
  if self.bar then self.bar:close() end
end

---@param response tycho.Response
---@return boolean
local function has_body(response) return response.status == 200 or response.status == 206 end

---@param request tycho.Request
---@param file tycho.HubFile
---@param response tycho.Response
local function give_up(request, file, response)
  if not has_body(response) then request:refuse(response) end
  local cause = ("the download was cut off after %d%s bytes%s"):format(
    request.download:size(),
    file.size and " of " .. file.size or "",
    response.failure and ": " .. response.failure or ""
  )
  request:fail("External", cause, "try again, and it goes on from there")
end

---Asks for what is missing, until the file has its size, or the server has no more.
---@param request tycho.Request
---@param file tycho.HubFile
local function receive(request, file)
  local download, size = request.download, file.size or math.maxinteger
  local meter <close> =
    setmetatable({ wanted = request.progress, label = request.name, size = file.size or 0 }, Meter)
  local function watch(response)
    if has_body(response) then meter:update(download:size()) end
    return download:size() > size
  end
  local furthest = download:size()
  request:note_progress()
  while download:size() < size do
    local response = request:send(file.commit, true, watch)
    local has_ended = has_body(response) and not response.failure and not file.size
    if has_ended or response.status == 416 or download:size() >= size then return end
    if download:size() > furthest then
      furthest = download:size()
      request:note_progress()
    elseif not request:wait_after(response) then
      give_up(request, file, response)
    end
  end
end

---Fills the file that the request's download has open. What an earlier attempt left there may be
---what is wrong, so a wrong hash gets one more try from the start.
---@param request tycho.Request
---@param file tycho.HubFile
---@param path string of that file
function fetch.body(request, file, path)
  for _ = 1, 2 do
    receive(request, file)
    if fetch.is_sound(file, path) then return end
    request.download:clear()
  end
  local kind = #file.hash == SHA1_DIGITS and "Git's SHA-1" or "SHA-256"
  local cause = ("what came does not have the hub's hash (%s %s)"):format(kind, file.hash)
  request:fail("External", cause, "try again, and check any proxy or mirror")
end

return fetch
