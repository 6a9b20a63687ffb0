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

  local function map(name) return ty.load(name, { map = true }) end

  it("is read once, and goes into a module without another copy", function()
    local model = ty.nn.Linear(256, 256)
    local bytes = bytes_allocated(function() model:load_state_dict(ty.load(path)) end)
    assert.is_true(bytes < 1.1 * (1 << 18))
    assert.is_false(is_mapped(path))
    values.expect(source.weight, model.weight)
  end)

  it("is mapped unasked only in a repository of the hub's cache", function()
    folder:run "mkdir -p hub/models--a--b/blobs && cp m.safetensors hub/models--a--b/blobs/1"
    folder:run "ln -s hub/models--a--b/blobs/1 link && cp m.safetensors hub/mine"
    local function maps(setting, arguments)
      local code = [[local held = require("tycho").load(%s)
        print(io.open("/proc/self/maps"):read("a"):find("/hub/", 1, true) ~= nil)]]
      local command = "env -u HF_HUB_CACHE -u HUGGINGFACE_HUB_CACHE %s %s -e %s"
      return folder:run(command:format(setting, files.tycho, files.quote(code:format(arguments))))
        == "true\n"
    end
    assert.is_true(maps("HF_HOME=.", "'link'"))
    assert.is_true(maps("HF_HUB_CACHE=hub", "'link'"))
    assert.is_false(maps("HF_HOME=.", "'link', { map = false }"))
    assert.is_false(maps("HF_HOME=.", "'hub/mine'"))
    assert.is_false(maps("HF_HOME=elsewhere", "'link'"))
  end)

  it("goes into a module without any copy if it is mapped", function()
    local model = ty.nn.Linear(256, 256)
    assert.is_true(bytes_allocated(function() model:load_state_dict(map(path)) end) < 4096)
    values.expect(source.weight, model.weight)
  end)

  it("stays mapped for as long as a view of it lives, also once it is deleted", function()
    local rows = { map(path).weight[200] }
    os.remove(path)
    assert.is_true(is_mapped(path))
    values.expect(source.weight[200], rows[1])
    rows[1] = nil
    assert.is_false(is_mapped(path))
  end)

  it("is not changed by training, nor are other tensors from it", function()
    local bytes, model, held = files.read(path), ty.nn.Linear(256, 256), map(path)
    model:load_state_dict { weight = map(path).weight, bias = held.bias }
    local step = ty.program(function()
      model.weight:assign(model.weight + 1)
      model.bias:assign(model.bias + 1)
    end)
    collectgarbage()
    step:run {}
    values.expect(source.weight + 1, model.weight)
    values.expect(source.bias + 1, model.bias)
    values.expect(source.bias, held.bias)
    values.expect(source.weight, held.weight)
    assert.is_true(bytes == files.read(path))
  end)

  it("keeps the values of a tensor whose pages left when it was converted", function()
    local weight = map(path).weight
    values.expect(source.weight:to "f64", weight:to "f64")
    values.expect(source.weight, weight)
  end)

  it("can be saved over while its tensors are in use", function()
    local old = map(path)
    ty.save(path, { weight = old.weight:transpose(1, 2), bias = old.bias })
    values.expect(source.weight, old.weight)
    values.expect(source.weight:transpose(1, 2), ty.load(path).weight)
  end)

  it("has its unaligned tensors copied", function()
    local header = "{" .. entry("w", "F32", "256,256", 0, 1 << 18) .. "}"
    header = header .. (" "):rep((1 - #header) % 4)
    local odd = folder:write("odd", safetensors(header, source.weight:tobytes()))
    local w = map(odd).w
    assert.is_false(is_mapped(odd))
    values.expect(source.weight, w)
  end)
end)

describe("ty.load of safetensors", function()
  it("reads a file without tensors, and one of 16-bit integers", function()
    assert.same({}, support.load(safetensors "{}"))
    local x = support.load(file(string.pack("<I2I2", 65535, 3), entry("x", "U16", "2", 0, 4))).x
    assert.same({ "u16", { 65535, 3 } }, { x.dtype, x:totable() })
  end)

  it("names the tensor that is inconsistent", function()
    local a = entry("a", "U8", "2", 0, 2)
    for text, bytes in pairs {
      ["'a' and 'b' overlap"] = file("123", a, entry("b", "U8", "2", 1, 3)),
      ["gap before the data of 'b'"] = file("1234", a, entry("b", "U8", "1", 3, 4)),
      ["'a': f32[2] takes 8 bytes"] = file("12", entry("a", "F32", "2", 0, 2)),
      ["'a': the size of its axis 2"] = file("", entry("a", "U8", "1,-1", 0, 0)),
      ["'a': its data_offsets are not a range"] = file("", entry("a", "U8", "", 1, 0)),
      ["'a': the header does not give"] = file("", '"a":3'),
      ["duplicate"] = file("12", a, a),
      ["too long"] = file("123", a),
      ["metadata 'n' is not a string"] = file("", '"__metadata__":{"n":1}'),
    } do
      refuses("InvalidArgument", text, bytes)
    end
  end)

  it("reads the tensors beside those that it cannot hold, also through an index", function()
    local folder <close> = files.folder()
    local shard = folder:write(
      "a",
      file(
        "123" .. ("\255"):rep(8),
        entry("small", "F8_E4M3", "", 0, 1),
        entry("deep", "U8", "1,1,1,1,1,1,1,1,1", 1, 2),
        entry("x", "U8", "", 2, 3),
        entry("complex", "C64", "", 3, 11)
      )
    )
    local index = '{"weight_map":{"small":"a","deep":"a","x":"a","complex":"a"}}'
    for _, path in ipairs { shard, folder:write("index", index) } do
      local got = ty.load(path)
      assert.equal(("3"):byte(), got.x:item())
      faults.says(
        faults.raises("Unimplemented", function() return got.small + 1 end),
        "'small'",
        "F8_E4M3"
      )
      faults.says(faults.raises("InvalidArgument", function() return got.deep.shape end), "9 axes")
      faults.says(faults.raises("InvalidArgument", ty.exp, got.complex), "'complex'", "C64")
    end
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
