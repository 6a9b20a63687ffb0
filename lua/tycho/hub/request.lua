-- The requests for one file: redirects, the token, retries, and what each way of failing means.
local core = require "tycho.core"
local settings = require "tycho.hub.settings"

local MAX_REDIRECTS = 10
-- These count from the last progress. A server that is busy gets more retries than a broken link.
local BUSY_RETRIES, BROKEN_RETRIES, FIRST_WAIT, MOST_WAITING = 5, 2, 0.25, 120

---@class tycho.Response
---@field complete boolean
---@field received integer
---@field status integer
---@field headers string
---@field redirect string?
---@field failure string?
---@field retry_after integer
---@field url string

---@class tycho.Request
---@field repository string
---@field revision string
---@field name string
---@field progress boolean
---@field connection tycho.Connection
---@field download any
---@field retries integer
---@field waited number
local Request = {}
Request.__index = Request

---@param repository string
---@param name string
---@param options { revision: string, progress: boolean }
---@return tycho.Request request to be closed
function Request.new(repository, name, options)
  return setmetatable({
    repository = repository,
    revision = options.revision,
    name = name,
    progress = options.progress,
    connection = settings.connection(),
    download = core.download(),
    retries = 0,
    waited = 0,
  }, Request)
end

function Request:__close() local _ <close> = self.download end

---@param kind string
---@param cause string
---@param hint? string
---@return any never
function Request:fail(kind, cause, hint)
  local message = ("hub.file: %s of %s: %s"):format(self.name, self.repository, cause)
  return core.fail(kind, message, hint)
end

---The scheme, host and port as they are written, so that two spellings count as two hosts.
---@param url string
---@return string?
local function origin_of(url) return url:match "^https?://[^/?#]+" end

---For messages, so without a password.
---@param url string
---@return string
local function host_of(url) return (url:match "//([^/?#]+)":gsub(".*@", "")) end

---@param text string
---@return string
local function escape(text)
  return (text:gsub("[^A-Za-z0-9._~-]", function(c) return ("%%%02X"):format(c:byte()) end))
end

---@param response tycho.Response
---@param name string in lower case
---@return string value in lower case; empty if there is none
function Request.header(response, name)
  local pattern = "\n" .. name:gsub("-", "%%-") .. ":[ \t]*([^\r\n]*)"
  return response.headers:lower():match(pattern) or ""
end

---@param url string
---@return boolean
function Request:is_endpoint(url) return origin_of(url) == origin_of(self.connection.endpoint) end

---@param url string
---@param wants_body boolean
---@param watch fun(response: tycho.Response): boolean?
---@return tycho.Response response, boolean? is_enough
function Request:exchange(url, wants_body, watch)
  self.download:request(url, self:is_endpoint(url) and self.connection.token or nil, wants_body)
  local heard, heard_at, timeout = 0, core.clock(), self.connection.timeout
  while true do
    local response = self.download:step()
    response.url = url
    local is_enough = watch(response)
    if is_enough or response.complete then return response, is_enough end
    local bytes = #response.headers + response.received
    if bytes > heard then
      heard, heard_at = bytes, core.clock()
    elseif core.clock() - heard_at > timeout then
      response.failure = ("%s sent nothing for %s seconds"):format(host_of(url), timeout)
      return response
    end
  end
end

---Asks for the file once, and follows redirects. `watch` sees each step, and may end it with true.
---@param revision string
---@param wants_body boolean
---@param watch fun(response: tycho.Response): boolean?
---@return tycho.Response
function Request:send(revision, wants_body, watch)
  local path = escape(revision) .. "/" .. self.name:gsub("[^/]+", escape)
  local url = ("%s/%s/resolve/%s"):format(self.connection.endpoint, self.repository, path)
  for _ = 0, MAX_REDIRECTS do
    local response, is_enough = self:exchange(url, wants_body, watch)
    local target = response.redirect
    if is_enough or not target then return response end
    if not origin_of(target) or url:find "^https" and not target:find "^https" then
      local from, to = url:match "^%a+", target:match "^%a*"
      self:fail("External", ("refusing a redirect from %s to %s"):format(from, to))
    end
    url = target
  end
  return self:fail("External", ("there were more than %d redirects"):format(MAX_REDIRECTS))
end

---@param response tycho.Response
---@return boolean
local function is_busy(response) return response.status == 429 or response.status >= 500 end

---@param response tycho.Response
---@return number? seconds that the server asks for
local function asked_wait(response)
  if Request.header(response, "retry-after") ~= "" then return math.max(response.retry_after, 0) end
  local limit = response.status == 429 and Request.header(response, "ratelimit") or ""
  return tonumber(limit:match ";%s*t=(%d+)" or "")
end

function Request:note_progress()
  self.retries, self.waited = 0, 0
end

---Waits before another attempt, unless that is of no use, or there have been enough.
---@param response tycho.Response
---@return boolean should_retry
function Request:wait_after(response)
  local is_broken = response.status < 300
  local most = is_busy(response) and BUSY_RETRIES or is_broken and BROKEN_RETRIES or 0
  local seconds = asked_wait(response) or FIRST_WAIT * 2 ^ self.retries
  if self.retries >= most or self.waited + seconds > MOST_WAITING then return false end
  self.retries, self.waited = self.retries + 1, self.waited + seconds
  local resume_at = core.clock() + seconds
  while core.clock() < resume_at do
    self.download:pause()
  end
  return true
end

---@param response tycho.Response
---@return string cause, string? hint
function Request:explain_absence(response)
  local code = Request.header(response, "x-error-code")
  local commit = response.url:match "/resolve/(%x+)/"
  if code == "reponotfound" then return "there is no such model" end
  if commit and commit ~= self.revision then
    return ("it is not in commit %s, which the model's other files are from"):format(commit),
      ("for a newer commit, delete refs/%s in the model's folder of the cache, and run again"):format(
        self.revision
      )
  end
  if code == "revisionnotfound" then
    return ("the model has no revision '%s'"):format(self.revision)
  end
  return code == "entrynotfound" and "the model has no such file"
    or "there is no such model, revision or file"
end

---@param response tycho.Response one that has not brought what was asked for
---@return any never
function Request:refuse(response)
  local status, host = response.status, host_of(response.url)
  local answer = (" (HTTP %d from %s)"):format(status, host)
  if status == 0 then
    local hint = "check the network and HF_ENDPOINT, or give a folder with the files"
    self:fail("External", ("cannot reach %s: %s"):format(host, response.failure), hint)
  elseif status == 401 or status == 403 then
    local source = self.connection.token and self.connection.token_source
    local hint = source and ("check the name, and that the token in %s has access"):format(source)
      or "check the name; a private or gated model needs HF_TOKEN"
    local is_gated = Request.header(response, "x-error-code") == "gatedrepo"
    local cause = is_gated and "the model is gated"
      or "the model does not exist, or access is denied"
    self:fail("PreconditionNotMet", cause .. answer, hint)
  elseif status == 404 then
    local cause, hint = self:explain_absence(response)
    self:fail("NotFound", cause .. answer, hint)
  end
  local seconds = asked_wait(response) or 0
  local hint = seconds > 0 and ("try again in %.0f seconds"):format(seconds) or "try again later"
  return self:fail("External", "the request failed" .. answer, is_busy(response) and hint or nil)
end

return Request
