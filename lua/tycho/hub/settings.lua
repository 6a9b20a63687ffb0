-- The hub's settings, from the variables and the files that huggingface_hub reads.
local check = require "tycho.check"
local core = require "tycho.core"

local settings = {}

local DEFAULT_ENDPOINT, DEFAULT_TIMEOUT = "https://huggingface.co", 30
local YES = { ["1"] = true, on = true, yes = true, ["true"] = true }

---@param text string?
---@return string? trimmed nil if it is blank
local function trim(text)
  local first = text and text:find "%S"
  return text and first and text:match(".*%S", first)
end

---@param name string
---@return string?
local function variable(name) return trim(core.hub_setting(name)) end

---@param name string
---@return boolean
local function is_on(name) return YES[(variable(name) or ""):lower()] or false end

---@param name string
---@param below? string
---@return string?
local function path_in(name, below)
  local path, home = variable(name), variable "HOME"
  if path and home and (path .. "/"):find "^~/" then path = home .. path:sub(2) end
  return path and path:gsub("/+$", "") .. (below or "")
end

---@param name string
---@return string?
local function in_home(name)
  return path_in("HF_HOME", "/" .. name)
    or path_in("XDG_CACHE_HOME", "/huggingface/" .. name)
    or path_in("HOME", "/.cache/huggingface/" .. name)
end

---@return string folder
function settings.cache()
  return path_in "HF_HUB_CACHE"
    or path_in "HUGGINGFACE_HUB_CACHE"
    or in_home "hub"
    or core.fail("PreconditionNotMet", "hub.file: there is no cache folder", "set HF_HOME")
end

---@return string? name of the variable that forbids requests
function settings.offline()
  local name = variable "HF_HUB_OFFLINE" and "HF_HUB_OFFLINE" or "TRANSFORMERS_OFFLINE"
  return is_on(name) and name or nil
end

---@return string? token, string? source
local function find_token()
  if is_on "HF_HUB_DISABLE_IMPLICIT_TOKEN" then return nil end
  for _, name in ipairs { "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN" } do
    if variable(name) then return variable(name), name end
  end
  local path = path_in "HF_TOKEN_PATH" or in_home "token"
  if path and core.path_kind(path) == "file" then return trim(core.read_text(path)), path end
end

---@class tycho.Connection
---@field endpoint string
---@field token string?
---@field token_source string?
---@field timeout number seconds of silence

---@return tycho.Connection
function settings.connection()
  local endpoint, token, source = variable "HF_ENDPOINT" or DEFAULT_ENDPOINT, find_token()
  local is_url = endpoint:find "^https?://[^/?#%s]+[^?#%s]*$"
  local wanted = "a URL that begins with http:// or https://"
  check.that(is_url, "hub.file: HF_ENDPOINT", wanted, endpoint)
  if token and token:find "[^!-~]" then
    check.refuse("hub.file: %s has a space or a character that no token has", source)
  end
  local given = variable "HF_HUB_DOWNLOAD_TIMEOUT"
  local timeout = tonumber(given or DEFAULT_TIMEOUT) or 0
  check.that(timeout > 0, "hub.file: HF_HUB_DOWNLOAD_TIMEOUT", "a number of seconds", given)
  endpoint = endpoint:gsub("/+$", "")
  return { endpoint = endpoint, token = token, token_source = source, timeout = timeout }
end

return settings
