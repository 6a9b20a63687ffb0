-- ONNX's files, for `ty.load` and `ty.save`.
local check = require "tycho.check"
local core = require "tycho.core"
local faults = require "tycho.onnx.faults"
local types = require "tycho.onnx.types"

local onnx = {}

---@param path string of a model
---@param options? { trainable: boolean|string[]? }
---@return userdata program it returns a table keyed by the names of the model's outputs
function onnx.load(path, options)
  local trainable = options and options.trainable or false
  local fits = type(trainable) == "boolean" or type(trainable) == "table" and #trainable > 0
  check.that(fits, "load: trainable", "a boolean or a list of names", trainable)
  local model = faults.within("load: " .. path, core.onnx_read, "ModelProto", path)
  return faults.within("load: " .. path, require "tycho.onnx.import", model, path, trainable)
end

---@param path string of a TensorProto
---@return tycho.Tensor
function onnx.load_tensor(path)
  local function read() return types.tensor(core.onnx_read("TensorProto", path)) end
  return faults.within("load: " .. path, read)
end

---@param path string
---@param prog userdata
---@param options? { dropout: boolean? }
function onnx.save(path, prog, options)
  local export, settings = require "tycho.onnx.export", { dropout = options and options.dropout }
  local function encode() return core.onnx_encode("ModelProto", export(prog, settings)) end
  core.write_atomically(path, faults.within("save: " .. path, encode))
end

return onnx
