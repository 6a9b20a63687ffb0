-- One download from the hub: its redirects, its progress, and what each way of failing means.
local core = require "tycho.core"

local MAX_REDIRECTS, KIB, LEAST_FOR_A_BAR = 10, 1024, 1 << 20

---@class tycho.Fetch
---@field repository string
---@field revision string
---@field name string
---@field url string
---@field token string?
---@field timeout number seconds of silence
---@field progress boolean
---@field scratch string
---@field path string

---@class tycho.Response
---@field complete boolean
---@field received integer
---@field status integer
---@field headers string
---@field redirect string?
---@field failure string?

---@param job tycho.Fetch
---@param kind string
---@param cause string
---@param hint? string
local function fail(job, kind, cause, hint)
  core.fail(kind, ("hub.file: %s of %s: %s"):format(job.name, job.repository, cause), hint)
end

---The scheme, host and port as they are written, so that two spellings count as two hosts.
---@param url string
---@return string?
local function origin_of(url) return url:match "^https?://[^/?#]+" end

---For messages, so without a password.
---@param url string
---@return string
local function host_of(url) return (url:match "//([^/?#]+)":gsub(".*@", "")) end

---@param response tycho.Response
---@param name string a pattern in lower case
---@return string value in lower case; empty if there is none
local function header(response, name)
  return response.headers:lower():match("\n" .. name .. ":[ \t]*([^\r\n]*)") or ""
end

---@param response tycho.Response
---@param name string
---@return integer?
local function size_in(response, name)
  return math.tointeger(tonumber(header(response, name):match "^%d+"))
end

---A bar that appears once the file is known to be large.
local Meter = {}
Meter.__index = Meter

function Meter:update(response)
  if self.wanted and response.status == 200 and response.received > 0 then
    local size = size_in(response, "content%-length") or 0
    self.wanted, self.shown = false, 0
    local file = core.allows "terminal" and core.standard_stream("stderr", "hub.file")
    if size < LEAST_FOR_A_BAR or not core.is_open_file(file) then return end
    self.bar = require "tycho.progress"(size // KIB, { label = self.label, file = file })
  end
  if not self.bar then return end
  for _ = self.shown + 1, response.received // KIB do
    self.bar:step "KiB"
  end
  self.shown = response.received // KIB
end

function Meter:__close()
  if self.bar then self.bar:close() end
end

---@param job tycho.Fetch
---@param download any
---@param url string
---@return tycho.Response
local function get(job, download, url)
  download:request(url, origin_of(url) == origin_of(job.url) and job.token or nil)
  local meter <close> = setmetatable({ wanted = job.progress, label = job.name }, Meter)
  local heard, heard_at = 0, core.clock()
  while true do
    local response = download:step()
    meter:update(response)
    if response.complete then return response end
    local bytes = #response.headers + response.received
    if bytes > heard then
      heard, heard_at = bytes, core.clock()
    elseif core.clock() - heard_at > job.timeout then
      local cause = ("%s sent nothing for %s seconds"):format(host_of(url), job.timeout)
      fail(job, "External", cause, "try again, or raise HF_HUB_DOWNLOAD_TIMEOUT")
    end
  end
end

---@param job tycho.Fetch
---@param response tycho.Response
---@param url string
local function refuse_status(job, response, url)
  local status, code = response.status, header(response, "x%-error%-code")
  local answer = ("(HTTP %d from %s)"):format(status, host_of(url))
  if status == 0 then
    local cause = ("cannot reach %s: %s"):format(host_of(url), response.failure)
    fail(
      job,
      "External",
      cause,
      "check the network and HF_ENDPOINT, or give a folder with the files"
    )
  elseif status == 401 or status == 403 then
    local hint = job.token and "check the name, and that HF_TOKEN is valid and has access to it"
      or "check the name; a private or gated model needs HF_TOKEN"
    local cause = code == "gatedrepo" and "the model is gated "
      or "the model does not exist, or access is denied "
    fail(job, "PreconditionNotMet", cause .. answer, hint)
  elseif status == 404 then
    local causes = {
      reponotfound = "there is no such model ",
      revisionnotfound = ("the model has no revision '%s' "):format(job.revision),
      entrynotfound = "the model has no such file ",
    }
    fail(job, "NotFound", (causes[code] or "there is no such model, revision or file ") .. answer)
  end
  local hint = (status == 429 or status >= 500) and "try again later" or nil
  fail(job, "External", "the request failed " .. answer, hint)
end

---@param job tycho.Fetch
---@param response tycho.Response
---@param size integer? what the hub said before it redirected
local function check_body(job, response, size)
  size = size or size_in(response, "content%-length")
  if response.failure or size and response.received < size then
    local cause = ("the download was cut off after %d%s bytes%s"):format(
      response.received,
      size and " of " .. size or "",
      response.failure and ": " .. response.failure or ""
    )
    fail(job, "External", cause, "try again")
  elseif size and response.received > size then
    fail(job, "External", ("%d bytes came for a file of %d"):format(response.received, size))
  elseif header(response, "content%-type"):find "^text/html" and not job.name:find "%.html?$" then
    fail(job, "External", "an HTML page came instead", "check HF_ENDPOINT and the network's login")
  end
  local framed = header(response, "transfer%-encoding"):find "chunked"
    or not response.headers:find "^HTTP/1"
  if not size and not framed then
    fail(job, "External", "the server gave no length, so the file may be cut off")
  end
end

---@param job tycho.Fetch
return function(job)
  local download <close> = core.download(job.scratch, job.name:find "%.safetensors$" ~= nil)
  local url, size = job.url, nil
  for _ = 0, MAX_REDIRECTS do
    local response = get(job, download, url)
    size = size or size_in(response, "x%-linked%-size")
    if response.status == 200 then
      check_body(job, response, size)
      return download:keep(job.path)
    end
    local target = response.redirect
    if not target then return refuse_status(job, response, url) end
    if not origin_of(target) or url:find "^https" and not target:find "^https" then
      local cause = ("refusing a redirect from %s to %s"):format(
        url:match "^%a+",
        target:match "^%a*"
      )
      fail(job, "External", cause)
    end
    url = target
  end
  fail(job, "External", ("there were more than %d redirects"):format(MAX_REDIRECTS))
end
