local core = require "tycho.core"
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local support = require "spec.files.support"
local ty = require "tycho"
local values = require "spec.support.values"

local refuses, safetensors = support.refuses, support.safetensors

local function entry(name, dtype, shape, from, to)
  local format = '"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%d,%d]}'
  return format:format(name, dtype, shape, from, to)
end

local function file(data, ...) return safetensors("{" .. table.concat({ ... }, ",") .. "}", data) end

local function is_mapped(path)
  collectgarbage()
  collectgarbage()
  return files.read("/proc/self/maps"):find(path, 1, true) ~= nil
end

local function bytes_allocated(action)
  local before = ty.memory().allocated
  action()
  return ty.memory().allocated - before
end

describe("a large safetensors file", function()
  local folder, path, source
  before_each(function()
    folder, source = files.folder(), ty.nn.Linear(256, 256)
    path = folder.path .. "/m.safetensors"
    ty.save(path, source)
  end)
  after_each(function() folder:__close() end)

  it("goes into a module without a copy", function()
    local model = ty.nn.Linear(256, 256)
    assert.is_true(bytes_allocated(function() model:load_state_dict(ty.load(path)) end) < 4096)
    values.expect(source.weight, model.weight)
  end)

  it("stays mapped for as long as a view of it lives, also once it is deleted", function()
    local rows = { ty.load(path).weight[200] }
    os.remove(path)
    assert.is_true(is_mapped(path))
    values.expect(source.weight[200], rows[1])
    rows[1] = nil
    assert.is_false(is_mapped(path))
  end)

  it("is not changed by training, nor are other tensors from it", function()
    local bytes, model, held = files.read(path), ty.nn.Linear(256, 256), ty.load(path)
    model:load_state_dict { weight = ty.load(path).weight, bias = held.bias }
    local step = ty.program(function()
      model.weight:assign(model.weight + 1)
      model.bias:assign(model.bias + 1)
    end)
    collectgarbage()
    assert.is_true(bytes_allocated(function() step:run {} end) < 256 * 256) -- in place
    values.expect(source.weight + 1, model.weight)
    values.expect(source.bias + 1, model.bias)
    values.expect(source.bias, held.bias)
    values.expect(source.weight, held.weight)
    assert.is_true(bytes == files.read(path))
  end)

  it("can be saved over while its tensors are in use", function()
    local old = ty.load(path)
    ty.save(path, { weight = old.weight:transpose(1, 2), bias = old.bias })
    values.expect(source.weight, old.weight)
    values.expect(source.weight:transpose(1, 2), ty.load(path).weight)
  end)

  it("has its unaligned tensors copied", function()
    local header = "{" .. entry("w", "F32", "256,256", 0, 1 << 18) .. "}"
    header = header .. (" "):rep((1 - #header) % 4)
    local odd = folder:write("odd", safetensors(header, source.weight:tobytes()))
    local w = ty.load(odd).w
    assert.is_false(is_mapped(odd))
    values.expect(source.weight, w)
  end)

  it("gives any range of its bytes as a tensor", function()
    local bytes = files.read(path)
    local weight = core.map_file(path, #bytes - (1 << 18), { 256, 256 }, "f32")
    assert.is_true(is_mapped(path))
    values.expect(source.weight, weight)
    assert.is_true(core.map_file(path, 3):tobytes() == bytes:sub(4))
    assert.is_true(core.map_file(path, 3, { 2 }, "i64"):tobytes() == bytes:sub(4, 19))
    faults.says(faults.raises("InvalidArgument", core.map_file, path, #bytes, { 1 }), "cut off")
  end)
end)

describe("ty.load of safetensors", function()
  it("reads a file without tensors, and widens integers that have no dtype", function()
    assert.same({}, support.load(safetensors "{}"))
    local x = support.load(file(string.pack("<I2I2", 65535, 3), entry("x", "U16", "2", 0, 4))).x
    assert.same({ "i32", { 65535, 3 } }, { x.dtype, x:totable() })
  end)

  it("names the tensor that is inconsistent", function()
    local a = entry("a", "U8", "2", 0, 2)
    for text, bytes in pairs {
      ["'a' and 'b' overlap"] = file("123", a, entry("b", "U8", "2", 1, 3)),
      ["gap before the data of 'b'"] = file("1234", a, entry("b", "U8", "1", 3, 4)),
      ["'a': f32[2] takes 8 bytes"] = file("12", entry("a", "F32", "2", 0, 2)),
      ["'a': the size of its axis 2"] = file("", entry("a", "U8", "1,-1", 0, 0)),
      ["'a': its data_offsets are not a range"] = file("", entry("a", "U8", "", 1, 0)),
      ["'a': it has 9 axes"] = file("1", entry("a", "U8", "1,1,1,1,1,1,1,1,1", 0, 1)),
      ["'a': the header does not give"] = file("", '"a":3'),
      ["duplicate"] = file("12", a, a),
      ["too long"] = file("123", a),
      ["metadata 'n' is not a string"] = file("", '"__metadata__":{"n":1}'),
    } do
      refuses("InvalidArgument", text, bytes)
    end
    refuses("Unimplemented", "F8_E4M3", file("1", entry("a", "F8_E4M3", "", 0, 1)))
  end)

  it("refuses a header past the limits", function()
    for _, size in ipairs { 100000001, 1 << 40, math.maxinteger, -1 } do
      refuses("ResourceExhausted", "limit of 100 MB", string.pack("<i8", size) .. '{"a"')
    end
    refuses("ResourceExhausted", "limit of 32", file("", '"a":' .. ("["):rep(100000)))
    assert.same({}, support.load(file("", '"__metadata__":{"a":"\\"' .. ("["):rep(99) .. '"}')))
  end)

  it("names the shard that is at fault", function()
    local folder <close> = files.folder()
    folder:write("a", file("1", entry("x", "U8", "", 0, 1)))
    folder:write("pointer", support.fixture "pointer.safetensors")
    local function refused(kind, map)
      return faults.raises(kind, ty.load, folder:write("index", '{"weight_map":' .. map .. "}"))
    end
    faults.says(refused("NotFound", '{"x":"a","y":"b"}'), "index: the shard b: No such file")
    faults.says(refused("InvalidArgument", '{"x":"a","y":"a"}'), "the shard a lacks 'y'")
    faults.says(refused("InvalidArgument", '{"x":"pointer"}'), "shard pointer: it is a Git LFS")
    faults.says(refused("InvalidArgument", '{"x":"index"}'), "not a safetensors file")
    faults.says(refused("InvalidArgument", '{"x":"../a"}'), "outside the folder")
    faults.says(refused("InvalidArgument", '{"x":"/a"}'), "outside the folder")
  end)
end)
