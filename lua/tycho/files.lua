-- Loading files by their content, and saving them by their extension.
local check = require "tycho.check"
local core = require "tycho.core"
local state_dict = require "tycho.state_dict"
local tree = require "tycho.tree"

local files = {}

---What `ty.load` does with the formats that the core names but does not finish reading. The others
---give their tensors as they are.
---@type table<string, fun(path: string, tensors: table, metadata: table<string, string>): any>
local loaders = {
  tycho = function(...) return require("tycho.saved").load(...) end,
  onnx_tensor = function(path) return require("tycho.onnx").load_tensor(path) end,
  text = function(path)
    local message = ("load: %s: it is text, not a file of tensors"):format(path)
    core.fail("InvalidArgument", message, "read a table of numbers with ty.read_csv")
  end,
}

-- In the metadata of a state whose layers count from 0, so that any module can load it again. It
-- has a line for each prefix that they do so after, such as "0" or "encoder.0".
local BASE = "tycho.base"

---@param metadata table<string, string>
---@param tensors table<string, tycho.Tensor>
---@return table<string, string> metadata
function files.add_bases(metadata, tensors)
  local prefixes = tree.keys(state_dict.prefixes_from_0(tensors))
  if prefixes[1] then metadata[BASE] = table.concat(prefixes, "0\n") .. "0" end
  return metadata
end

-- Tycho's own kinds of safetensors file, by the `format` in their metadata.
local OWN_FORMATS = { tycho = "tycho", ["tycho-checkpoint"] = "checkpoint" }

---@class tycho.LoadOptions
---@field map? boolean whether safetensors stay in their file; by default only in the hub's cache
---@field indices? boolean whether an image gives the indices of its palette
---@field trainable? boolean|string[] for a model in ONNX

---@param call string for messages
---@param path string
---@param options? tycho.LoadOptions
---@return string format, any tensors, table<string, string> metadata
function files.read(call, path, options)
  options = options or {}
  local format, tensors, metadata = core.read_file(path, call, options.map, options.indices)
  local prefixes = {}
  for prefix in ((metadata[BASE] or "") .. "\n"):gmatch "([^\n]*)\n" do
    if prefix:sub(-1) == "0" then prefixes[prefix:sub(1, -2)] = true end
  end
  if next(prefixes) then state_dict.count_from_0(tensors, prefixes) end
  return OWN_FORMATS[metadata.format] or format, tensors, metadata
end

-- The options of `ty.load` for the formats that take more than `map`.
local LOAD_OPTIONS = {
  onnx = { trainable = check.ANY, map = false },
  png = { indices = false, map = false },
  jpeg = { indices = false, map = false },
}

---@call ty.load(path, { map?, indices = false, trainable? })
---Reads a file, whose format is told from its content: a tensor from `.npy`, IDX, PNG, JPEG and
---ONNX's `.pb`; tensors by name from `.npz`, `.safetensors` and an index of shards; a program from
---`.tycho` and `.onnx`. `map` leaves safetensors in their file, which must then not be rewritten.
---`indices` gives those of an image's palette. `trainable` makes parameters of an ONNX model's
---weights, or of those in a list of names.
---@example
---local stem = os.tmpname()
---ty.save(stem .. ".npz", { x = ty.eye(2) })
---print(ty.load(stem .. ".npz").x)
---os.remove(stem .. ".npz")
---os.remove(stem)
---@param path string
---@param options? { map: boolean?, indices: boolean?, trainable: (boolean|string[])? }
---@return any ...
function files.load(path, options)
  local format, tensors, metadata =
    files.read("load", path, type(options) == "table" and options or nil)
  options = check.options("load", options, LOAD_OPTIONS[format] or { map = false })
  if format == "onnx" then return require("tycho.onnx").load(path, options) end
  if not loaders[format] then return tensors end
  return (loaders[format](path, tensors, metadata))
end

---Nested tables give names with dots, and a module stands for its state.
---@param value any
---@return table<string, tycho.Tensor>
local function flatten(value)
  if type(value) ~= "table" then
    local message = "save: the value must be a table of tensors, or a module, not %s"
    local hint = core.role(value) and "give it a name, as in { x = x }, or save a .npy file"
      or core.is_program(value) and "a program is saved as a .tycho or an .onnx file"
      or nil
    core.fail("InvalidArgument", message:format(core.describe(value)), hint)
  end
  local tensors = {}
  local function add(leaf, name)
    if tree.is_module(leaf) then
      for path, tensor in pairs(leaf:state_dict()) do
        add(tensor, tree.join(name, path))
      end
      return
    end
    if not core.role(leaf) then
      local message = ("save: '%s' must be a tensor, not %s"):format(name, core.describe(leaf))
      core.fail("InvalidArgument", message, "ty.save_checkpoint takes optimizers and plain values")
    end
    if tensors[name] then check.refuse("save: two tensors have the name '%s'", name) end
    tensors[name] = leaf
  end
  tree.map("save", value, add, true)
  state_dict.bases[tensors] = state_dict.bases[value]
  return tensors
end

local jpeg = {
  options = { quality = 90 },
  save = function(path, image, options)
    local quality = math.tointeger(options.quality)
    local fits = quality and quality >= 1 and quality <= 100
    check.that(fits, "save: quality", "a whole number from 1 to 100", options.quality)
    core.write_file(path, "jpeg", image, quality)
  end,
}

---@param path string
---@param program any
---@param options { dropout: boolean }
local function save_onnx(path, program, options)
  if not core.is_program(program) then
    local message = ("save: %s: the value must be a program, not %s"):format(
      path,
      core.describe(program)
    )
    core.fail("InvalidArgument", message, "build one with ty.program, on inputs from ty.data")
  end
  require("tycho.onnx").save(path, program, options)
end

---What `ty.save` does for each extension, and the options that it takes there.
---@type table<string, { options: table?, save: fun(path: string, value: any, options: table) }>
local savers = {
  safetensors = {
    options = { metadata = {} },
    save = function(path, value, options)
      local tensors, metadata = flatten(value), {}
      for key, text in pairs(options.metadata) do
        metadata[key] = text
      end
      core.write_file(path, "safetensors", tensors, files.add_bases(metadata, tensors))
    end,
  },
  npz = {
    save = function(path, value)
      local tensors = flatten(value)
      core.write_file(path, "npz", tensors, files.add_bases({}, tensors))
    end,
  },
  npy = { save = function(path, tensor) core.write_file(path, "npy", tensor) end },
  png = { save = function(path, image) core.write_file(path, "png", image) end },
  jpg = jpeg,
  jpeg = jpeg,
  tycho = { options = { strip = false }, save = function(...) require("tycho.saved").save(...) end },
  -- An export never has source text.
  onnx = { options = { strip = false, dropout = false }, save = save_onnx },
}

---`string.lower` follows the locale.
---@param letter string
---@return string
local function lower(letter) return string.char(letter:byte() + 32) end

---@call ty.save(path, value, { metadata?, quality = 90, strip = false, dropout = false })
---Writes in the format of the extension: a tensor as `.npy`, `.png` or `.jpg`; a table of them or a
---module as `.safetensors` or `.npz`; a program as `.tycho` or `.onnx`. A failure leaves an older
---file whole. `strip` leaves the script's text out of a program. An ONNX model has no dropout,
---unless `dropout` keeps it.
---@example
---local stem = os.tmpname()
---ty.save(stem .. ".npz", { x = ty.eye(2) })
---print(ty.load(stem .. ".npz").x)
---os.remove(stem .. ".npz")
---os.remove(stem)
---@param path string
---@param value any
---@param options? { metadata: table?, quality: number?, strip: boolean?, dropout: boolean? }
function files.save(path, value, options)
  check.that(type(path) == "string", "save: the path, which comes first,", "a string", path)
  local extension = (path:match "%.([^./]*)$" or ""):gsub("[A-Z]", lower)
  local saver = savers[extension]
  if not saver then
    local known = table.concat(tree.keys(savers), ", .")
    local message = ("save: %s: the extension must be one of .%s"):format(path, known)
    core.fail("InvalidArgument", message, check.nearest(extension, savers))
  end
  saver.save(path, value, check.options("save", options, saver.options or {}))
end

---@call ty.read_csv(path, { columns?, dtype = "f32", header?, total?, empty_rows?, delimiter?,
---  decimal? })
---A `[rows, columns]` tensor, and the names of the columns. `NA` and an empty cell are NaN. With
---`dtype = "string"`, the columns as lists of strings.
---@example
---local path = os.tmpname()
---io.open(path, "w"):write("day,mm\n1,12.5\n2,NA\n"):close()
---print(ty.read_csv(path, { columns = { "mm" } }))
---os.remove(path)
---@param path string
---@param options? { columns: (string|integer)[]?, dtype: tycho.Dtype?, header: boolean?,
---  total: boolean?, empty_rows: boolean?, delimiter: string?, decimal: string? }
---@return tycho.Tensor
---@return string[]
function files.read_csv(path, options)
  local any = check.ANY
  local defaults = {
    columns = any,
    dtype = "f32",
    header = any,
    delimiter = any,
    decimal = any,
    total = any,
    empty_rows = any,
  }
  local given = check.options("read_csv", options, defaults)
  local function optional(name, holds, wanted)
    check.that(given[name] == nil or holds, "read_csv: " .. name, wanted, given[name])
    return given[name]
  end
  local function answer(name) return optional(name, type(given[name]) == "boolean", "true or false") end
  local is_delimiter = type(given.delimiter) == "string"
    and given.delimiter:find '^[^"\r\n\0\128-\255]$'
  local values, names = core.read_csv(
    path,
    optional("columns", type(given.columns) == "table", "a list of names or positions"),
    given.dtype,
    answer "header",
    optional("delimiter", is_delimiter, 'one character, such as ";" or "\\t"'),
    optional("decimal", given.decimal == "." or given.decimal == ",", '"." or ","'),
    answer "total",
    answer "empty_rows"
  )
  for i, name in ipairs(given.dtype == "string" and names or {}) do
    values[name] = values[name] or values[i]
  end
  return values, names
end

return files
