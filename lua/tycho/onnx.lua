-- ONNX's files, for `ty.load` and `ty.save`.
local core = require "tycho.core"
local faults = require "tycho.onnx.faults"
local types = require "tycho.onnx.types"

local onnx = {}

---@param path string
---@param bytes string
local function write_atomically(path, bytes)
  local temporary = path .. ".part"
  local file, cause = io.open(temporary, "wb")
  local done ---@type any
  if file then
    done, cause = file:write(bytes)
    if done then
      done, cause = file:close()
    end
    if done then
      done, cause = os.rename(temporary, path)
    end
  end
  if done then return end
  os.remove(temporary)
  core.fail("External", ("save: %s: %s"):format(path, cause))
end

---@param path string of a model
---@return userdata program it returns a table keyed by the names of the model's outputs
function onnx.load(path)
  local model = faults.within("load: " .. path, core.onnx_read, "ModelProto", path)
  return faults.within("load: " .. path, require "tycho.onnx.import", model, path)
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
  write_atomically(path, faults.within("save: " .. path, encode))
end

return onnx
