-- The files of a model, from a folder or by name from the Hugging Face hub, through a cache.
local cache = require "tycho.hub.cache"
local check = require "tycho.check"
local core = require "tycho.core"
require "tycho"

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

---The files that one needs beside it: the shards of an index, or the data of an ONNX model.
---@param path string
---@return string[] names from the folder of that file
local function companions(path)
  local set = {}
  if path:find "%.onnx$" then
    for location in core.onnx_locations(path):gmatch "[^\n]+" do
      set[location] = true
    end
  elseif path:find "%.index%.[^/]*json$" then
    local is_json, index = pcall(core.read_json, path)
    if not is_json and index.kind ~= "InvalidArgument" then error(index, 0) end
    local map = type(index) == "table" and index.weight_map
    for _, shard in pairs(type(map) == "table" and map or {}) do
      set[tostring(shard)] = true
    end
  end
  local names = {}
  for name in pairs(set) do
    names[#names + 1] = name
  end
  table.sort(names)
  return names
end

---@param repository string
---@param name string
---@param options { revision: string, progress: boolean }
---@return string path
local function from_hub(repository, name, options)
  local path = cache.file(repository, name, options)
  for _, given in ipairs(companions(path)) do
    local relative = given:gsub("^%./", "")
    if not stays_inside(relative) then
      check.refuse(
        "hub.file: %s of %s needs %s, which is outside its folder",
        name,
        repository,
        given
      )
    end
    cache.file(repository, (name:match "^.*/" or "") .. relative, options)
  end
  return path
end

---@call ty.hub.file(model, name, { revision = "main", progress = true })
---The local path of a model's file. `model` is a folder, or else a name on the Hugging Face hub,
---whose file is downloaded once. A folder that exists goes before such a name.
---@example
---local path = os.tmpname()
---local folder, name = path:match "(.*)/(.*)" -- or "openai-community/gpt2", "config.json"
---print(ty.hub.file(folder, name))
---os.remove(path)
---@param source string
---@param name string
---@param options? { revision: string?, progress: boolean? }
---@return string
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
