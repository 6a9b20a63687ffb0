-- The cache that Tycho shares with huggingface_hub. In the folder of a model,
--
--   blobs/HASH             holds the bytes of a file,
--   snapshots/COMMIT/NAME  is a link to them, and
--   refs/REVISION          names the commit of a branch or a tag.
local core = require "tycho.core"
local settings = require "tycho.hub.settings"

local cache = {}

-- The commit that each ref has stood for so far. Another process may move the ref meanwhile.
---@type table<string, string>
local pinned = {}

---@param text string?
---@return string? commit
local function as_commit(text) return text and #text == 40 and text:match "^[0-9a-f]+$" or nil end

---@param path string
---@return boolean
local function is_file(path) return core.path_kind(path) == "file" end

---@param path string
---@return string? commit
local function read_ref(path)
  return is_file(path) and as_commit(core.read_text(path):match "%S+") or nil
end

---Waits while another process downloads the file. One that shows no progress is left behind, and
---the download then goes to a file of its own.
---@param request tycho.Request
---@param lock string
---@param partial string
local function take_turn(request, lock, partial)
  local seen, seen_at = nil, core.clock()
  while request.download:lock(lock) and core.clock() - seen_at < request.connection.timeout do
    request.download:pause()
    local _, size = core.path_kind(partial)
    if size ~= seen then
      seen, seen_at = size, core.clock()
    end
  end
end

---@param request tycho.Request
---@param file tycho.HubFile
---@param root string
---@param model string the name of its folder
local function store(request, file, root, model)
  local fetch = require "tycho.hub.fetch"
  local path = ("%s/%s/snapshots/%s/%s"):format(root, model, file.commit, request.name)
  local blob = ("%s/%s/blobs/%s"):format(root, model, file.hash)
  if is_file(path) then return end
  local partial = blob .. ".incomplete"
  take_turn(request, ("%s/.locks/%s/%s.lock"):format(root, model, file.hash), partial)
  if is_file(path) then return end
  if not (is_file(blob) and fetch.is_sound(file, blob)) then
    fetch.body(request, file, request.download:open(partial))
    request.download:keep(blob)
  end
  local _, depth = request.name:gsub("/", "")
  core.link_blob(blob, ("../"):rep(depth + 2) .. "blobs/" .. file.hash, path)
end

---A ref's commit may lack the file, or be gone. The ref can then move on, if it has not been used.
---@param request tycho.Request
---@param commit string?
---@param is_fixed boolean
---@return tycho.HubFile
local function find(request, commit, is_fixed)
  local fetch = require "tycho.hub.fetch"
  local file, response = fetch.describe(request, commit or request.revision)
  if not file and commit and not is_fixed then
    file, response = fetch.describe(request, request.revision)
  end
  return file or request:refuse(response)
end

---A file that is in the cache needs no request.
---@param repository string
---@param name string
---@param options { revision: string, progress: boolean }
---@return string path
function cache.file(repository, name, options)
  local root, model = settings.cache(), "models--" .. repository:gsub("/", "--")
  local snapshots = ("%s/%s/snapshots/"):format(root, model)
  local ref = ("%s/%s/refs/%s"):format(root, model, options.revision)
  if pinned[ref] and not core.path_kind(snapshots .. pinned[ref]) then pinned[ref] = nil end
  local fixed = as_commit(options.revision) or pinned[ref]
  local commit = fixed or read_ref(ref)
  if not (commit and is_file(snapshots .. commit .. "/" .. name)) then
    if settings.offline() then
      local message = "hub.file: %s of %s is not in the cache %s, and %s is set"
      local hint = "unset it, or give a folder with the model's files"
      core.fail("NotFound", message:format(name, repository, root, settings.offline()), hint)
    end
    local request <close> = require("tycho.hub.request").new(repository, name, options)
    local file = find(request, commit, fixed ~= nil)
    store(request, file, root, model)
    if file.commit ~= commit then
      core.make_folders_of(ref)
      core.write_atomically(ref, file.commit, "hub.file")
    end
    commit = file.commit
  end
  pinned[ref] = commit
  return snapshots .. commit .. "/" .. name
end

return cache
