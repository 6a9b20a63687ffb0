-- ONNX's files, for `ty.load` and `ty.save`.
local core = require "tycho.core"
local faults = require "tycho.onnx.faults"
local types = require "tycho.onnx.types"

local onnx = {}

---@param path string of a model
---@param options? { trainable: boolean? }
---@return userdata program it returns a table keyed by the names of the model's outputs
function onnx.load(path, options)
  local is_trainable = options and options.trainable
  local model = faults.within("load: " .. path, core.onnx_read, "ModelProto", path)
  return faults.within("load: " .. path, require "tycho.onnx.import", model, path, is_trainable)
end

---@param path string of a TensorProto
---@return tycho.Tensor
function onnx.load_tensor(path)
  local function read() return types.tensor(core.onnx_read("TensorProto", path)) end
  return faults.within("load: " .. path, read)
end

---@param path string
---@param prog userdata
function onnx.save(path, prog)
  local function encode() return core.onnx_encode("ModelProto", require "tycho.onnx.export"(prog)) end
  core.write_atomically(path, faults.within("save: " .. path, encode))
end

return onnx
