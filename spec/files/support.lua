-- Making files byte by byte, and checking how they are refused.
local assert = require "luassert"
local files = require "spec.support.files"
local ty = require "tycho"

local support = { DATA = "spec/data/files/" }

---@return string # the bytes of a file in the folder of data
function support.fixture(name) return files.read(support.DATA .. name) end

local scratch = os.tmpname()
os.remove(scratch)

---Calls `read(path, ...)` on a file with these bytes.
function support.with_file(bytes, read, ...)
  local file = assert(io.open(scratch, "wb"))
  file:write(bytes)
  file:close()
  local _ <close> = setmetatable({}, { __close = function() os.remove(scratch) end })
  return read(scratch, ...)
end

function support.load(bytes) return support.with_file(bytes, ty.load) end

---Checks that `read` refuses these bytes with this kind and text, and names the file.
---@return table error
function support.refuses(kind, text, bytes, read, ...)
  local ok, err = pcall(support.with_file, bytes, read or ty.load, ...)
  assert.is_false(ok, "there was no error")
  assert.matches(text, tostring(err), 1, true)
  assert.equal(kind, err.kind, tostring(err))
  assert.matches(scratch, err.message, 1, true)
  return err
end

---@param header string JSON
---@param data? string
function support.safetensors(header, data) return string.pack("<s8", header) .. (data or "") end

---@param header string a Python dictionary
---@param data? string
function support.npy(header, data)
  return "\x93NUMPY\1\0" .. string.pack("<s2", header) .. (data or "")
end

return support
