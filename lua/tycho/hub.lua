-- The files of a model, from a folder or by name from the Hugging Face hub, through a cache.
local check = require "tycho.check"
local core = require "tycho.core"
require "tycho"

local DEFAULT_ENDPOINT, DEFAULT_TIMEOUT = "https://huggingface.co", 30
local YES = { ["1"] = true, on = true, yes = true, ["true"] = true }

---@param name string
---@return string? value nil if it is blank
local function setting(name) return (core.hub_setting(name) or ""):match "^%s*(.*%S)" end

---@param text string
---@return string
local function escape(text)
  return (text:gsub("[^A-Za-z0-9._~-]", function(c) return ("%%%02X"):format(c:byte()) end))
end

---Whether a path stays below the folder that it starts from.
---@param path any
---@return boolean
local function stays_inside(path)
  if type(path) ~= "string" or path:find "[\0-\31\\]" then return false end
  for part in (path .. "/"):gmatch "(.-)/" do
    if part == "" or part == "." or part == ".." then return false end
  end
  return true
end

---@param source string
---@return boolean
local function is_repository(source)
  local word = "[A-Za-z0-9_][A-Za-z0-9_.-]*"
  if #source > 200 or source:find "%-%-" or source:find "%.%." then return false end
  return (source:find("^" .. word .. "$") or source:find("^" .. word .. "/" .. word .. "$")) ~= nil
end

---@return string
local function cache_folder()
  local root, home = setting "XDG_CACHE_HOME", setting "HOME"
  if root and root:find "^/" then return root .. "/tycho/hub" end
  if not home then
    core.fail("PreconditionNotMet", "hub.file: there is no cache folder", "set XDG_CACHE_HOME")
  end
  return home .. "/.cache/tycho/hub"
end

---@return string endpoint, string? token, number timeout
local function connection()
  local endpoint, token = setting "HF_ENDPOINT" or DEFAULT_ENDPOINT, setting "HF_TOKEN"
  local is_url = endpoint:find "^https?://[^/?#%s]+[^?#%s]*$"
  check.that(
    is_url,
    "hub.file: HF_ENDPOINT",
    "a URL that begins with http:// or https://",
    endpoint
  )
  if token and token:find "[^!-~]" then
    check.refuse "hub.file: HF_TOKEN has a space or a character that no token has"
  end
  local given = setting "HF_HUB_DOWNLOAD_TIMEOUT"
  local timeout = tonumber(given or DEFAULT_TIMEOUT) or 0
  check.that(timeout > 0, "hub.file: HF_HUB_DOWNLOAD_TIMEOUT", "a number of seconds", given)
  return endpoint:gsub("/+$", ""), token, timeout
end

---@param repository string
---@param name string
---@param options { revision: string, progress: boolean }
---@return string path
local function from_hub(repository, name, options)
  local folder = cache_folder() .. "/" .. repository:gsub("/", "--")
  local revision = escape(options.revision)
  local path = ("%s/%s/%s"):format(folder, revision, name)
  if core.path_kind(path) == "file" then return path end
  if YES[(setting "HF_HUB_OFFLINE" or ""):lower()] then
    local message = "hub.file: %s of %s is not in the cache, and HF_HUB_OFFLINE is set"
    core.fail("NotFound", message:format(name, repository), "unset it, or put the file at " .. path)
  end
  local endpoint, token, timeout = connection()
  require "tycho.hub.fetch" {
    repository = repository,
    revision = options.revision,
    name = name,
    url = ("%s/%s/resolve/%s/%s"):format(
      endpoint,
      repository,
      revision,
      name:gsub("[^/]+", escape)
    ),
    token = token,
    timeout = timeout,
    progress = options.progress,
    scratch = folder .. "/.partial", -- no revision begins with a dot
    path = path,
  }
  return path
end

---The local path of a file of a model. A folder that exists goes before a name on the hub.
---@param source string a folder, or a name such as "openai-community/gpt2"
---@param name string
---@param options? { revision: string?, progress: boolean? }
---@return string path
local function file(source, name, options)
  local is_text = type(source) == "string" and source:find "^[^\0]+$"
  check.that(is_text, "hub.file: the model", "a name or a folder", source)
  check.that(stays_inside(name), "hub.file: the file", "a path inside the model's folder", name)
  local settings = check.options("hub.file", options, { revision = "main", progress = true })
  local revision = settings.revision
  local is_revision = stays_inside(revision) and not revision:find "^%."
  check.that(is_revision, "hub.file: revision", "a branch, a tag or a commit", revision)

  local kind = core.path_kind(source)
  if kind == "folder" then
    local path = source:gsub("/+$", "") .. "/" .. name
    if core.path_kind(path) == "file" then return path end
    core.fail("NotFound", ("hub.file: the folder %s has no file %s"):format(source, name))
  elseif kind then
    check.refuse("hub.file: %s is a file, not a model's folder", source)
  elseif not is_repository(source) then
    local message = ("hub.file: %s is neither a folder nor the name of a model"):format(source)
    core.fail("NotFound", message, "a name on the hub looks like openai-community/gpt2")
  end
  return from_hub(source, name, settings)
end

return { file = core.entry(file), json = core.read_json }
