local faults = require "spec.support.faults"
local files = require "spec.support.files"
local support = require "spec.files.support"
local ty = require "tycho"
local values = require "spec.support.values"

local load, refuses, fixture = support.load, support.refuses, support.fixture

local function expect(wanted, got)
  assert.equal(wanted.dtype, got.dtype)
  assert.same(wanted.shape, got.shape)
  values.expect(wanted.values, got)
end

local function check_model(case, path)
  if case.refused_all then
    return faults.says(
      faults.raises("Unimplemented", ty.load, path),
      table.unpack(case.refused_all)
    )
  end
  local feed = {}
  for name, x in pairs(case.feed) do
    feed[name] = ty.tensor(x.values, x.dtype):reshape(x.shape)
  end
  local got = ty.load(path):run(feed)
  for name, wanted in pairs(case.outputs) do
    assert.same({ wanted.dtype, wanted.shape }, { got[name].dtype, got[name].shape })
    local exact = ty.tensor(wanted.values, wanted.dtype):reshape(wanted.shape)
    assert.is_true(ty.allclose(got[name], exact, { rtol = 1e-5, atol = 1e-6 }), tostring(got[name]))
    got[name] = nil
  end
  assert.same({}, got)
end

describe("files from other programs:", function()
  for _, case in ipairs(dofile(support.DATA .. "expected.lua")) do
    local path = support.DATA .. case.file
    local read = case.file:find "%.csv$" and ty.read_csv or ty.load
    local is_refused = case.refused or case.refused_all
    it(case.file .. (is_refused and " is refused with its cause" or " is read"), function()
      if case.feed or case.refused_all then return check_model(case, path) end
      if case.refused then
        local ok, err = pcall(read, path)
        assert.is_false(ok)
        local cause, is_named = err.message:sub(select(2, err.message:find(path, 1, true))), false
        for _, word in ipairs(case.refused) do
          is_named = is_named or cause:lower():find(word, 1, true) ~= nil
        end
        return assert.is_true(is_named, err.message)
      end
      local got, columns = read(path)
      assert.same(case.columns, columns)
      if not case.tensors then return expect(case.tensor or case.csv, got) end
      for name, wanted in pairs(case.tensors) do
        expect(wanted, got[name])
        got[name] = nil
      end
      assert.same({}, got)
    end)
  end
end)

describe("ty.load", function()
  local whole = { "mixed.safetensors", "f32_fortran.npy", "deflated.npz", "zip64.npz" }

  it("says that a file is cut off, wherever that is", function()
    for _, name in ipairs(whole) do
      local bytes = fixture(name)
      for length = 1, #bytes - 1 do
        refuses("InvalidArgument", "cut off", bytes:sub(1, length))
      end
    end
  end)

  it("reads or refuses a file with any one byte changed", function()
    for _, name in ipairs(whole) do
      local bytes = fixture(name)
      for at = 1, #bytes do
        local changed = bytes:sub(1, at - 1)
          .. string.char(bytes:byte(at) ~ 0x81)
          .. bytes:sub(at + 1)
        local ok, err = pcall(load, changed)
        assert.is_true(ok or err.kind ~= nil and err.kind ~= "Internal", tostring(err))
      end
    end
  end)

  it("names other kinds of file", function()
    for text, bytes in pairs {
      ["Python pickle"] = "\x80\4\x95\16\0\0\0\0\0\0\0",
      HDF5 = "\x89HDF\r\n\x1A\n\0\0",
      GGUF = "GGUF\3\0\0\0\1\0",
      WebP = "RIFF\16\0\0\0WEBPVP8 ",
      HTML = "\xEF\xBB\xBF\n  <HTML><body>",
      ["ty.read_csv"] = "a,b\n1,2\n",
      ["no weight_map"] = '{ "model_type": "gpt2" }',
      ["format is unknown"] = ("\1\2\3"):rep(9),
      ["holds 'x.txt'"] = fixture("stored.npz"):gsub("%.npy", ".txt"),
    } do
      refuses("InvalidArgument", text, bytes)
    end
  end)

  it("names the caller's line, and refuses a device", function()
    local err = faults.raises("InvalidArgument", function() return ty.load "/dev/zero" end)
    faults.says(err, "load: /dev/zero: it is a device")
    faults.at(err, 'ty.load "/dev/zero"')
    faults.says(faults.raises("InvalidArgument", ty.load, 3), "the path must be")
  end)

  it("gives values that outlast their file being overwritten or emptied", function()
    local folder <close> = files.folder()
    local w = ty.param(ty.ones { 200, 200 })
    local prog = ty.program(function() return { y = ty.data("x", {}) * w } end)
    local function run(loaded) return loaded:run({ x = 1 }).y end
    local function field(loaded) return loaded.w end
    for name, case in pairs {
      ["x.safetensors"] = { { w = w }, field },
      ["x.npz"] = { { w = w }, field },
      ["x.npy"] = { w, ty.detach },
      ["x.tycho"] = { prog, run },
      ["x.onnx"] = { prog, run },
    } do
      local path = folder.path .. "/" .. name
      ty.save(path, case[1])
      local loaded = ty.load(path)
      for _, bytes in ipairs { ("\0"):rep(1 << 18), "" } do
        folder:write(name, bytes)
        assert.equal(40000, case[2](loaded):sum():item(), name)
      end
    end
  end)

  it("reads a pipe", function()
    local command = 'cat %si64.npy | %s -e \'print(#require("tycho").load "/dev/stdin")\''
    assert.equal("5\n", (files.run(command:format(support.DATA, files.tycho))))
  end)

  it("tells ONNX's tensors from its models, whichever field comes first", function()
    assert.same({ { 123 }, { 34 } }, load('\8\2\8\1\x10\2\x4A\2{"'):totable())
    assert.equal(1.0, load("\x10\1\x4A\4\0\0\x80\x3F"):item())
    assert.same({ { 97 }, { 98 } }, load("\n\2\2\1\x10\2\x4A\2ab"):totable())
    assert.same(
      { { name = "x", shape = { 2, 3, 2 }, dtype = "f32" } },
      load(fixture "softmax_13.onnx"):inputs()
    )
  end)

  it("runs an ONNX model that ty.save wrote", function()
    local folder <close> = files.folder()
    local w = ty.param(ty.tensor { 2.0, -3.0 })
    ty.save(
      folder.path .. "/m.onnx",
      ty.program(function() return { y = (ty.data("x", { "n", 2 }) * w):relu() } end)
    )
    local y = ty.load(folder.path .. "/m.onnx"):run({ x = { { 1, 1 }, { -1, -2 } } }).y
    assert.same({ { 2, 0 }, { 0, 6 } }, y:totable())
  end)
end)

describe("ty.load of NumPy's files", function()
  local function npy(descr, shape, data)
    local header = "{'descr': %s, 'fortran_order': False, 'shape': %s, }"
    return support.npy(header:format(descr, shape), data)
  end

  it("reads integers of every width, in either byte order", function()
    for _, case in ipairs {
      { "'<i2'", "<i2i2", "i16", { -32768, 258 } },
      { "'>u2'", ">I2I2", "u16", { 65535, 258 } },
      { "'<u4'", "<I4I4", "u32", { 4294967295, 1 } },
      { "'<u8'", "<i8i8", "u64", { math.maxinteger, 1 } },
      { "'>f8'", ">dd", "f64", { -math.pi, 1e300 } },
    } do
      local descr, format, dtype, numbers = table.unpack(case)
      local x = load(npy(descr, "(2L,)", string.pack(format, table.unpack(numbers))))
      expect({ dtype = dtype, shape = { 2 }, values = numbers }, x)
    end
  end)

  it(
    "makes any byte but 0 true",
    function() assert.equal(2, load(npy("'|b1'", "(3,)", "\0\7\255")):sum():item()) end
  )

  it("reads three axes in Fortran's order", function()
    local header = '{"shape": (2, 1, 3), "fortran_order": True, "descr": "|u1"}'
    local x = load(support.npy(header, "\1\2\3\4\5\6"))
    assert.same({ { { 1, 3, 5 } }, { { 2, 4, 6 } } }, x:totable())
  end)

  it("refuses what a tensor cannot hold, and a damaged header", function()
    refuses("Unimplemented", "records", npy("[('a', '<f4')]", "(1,)"))
    refuses("Unimplemented", "strings", npy("'<U5'", "(1,)"))
    refuses("Unimplemented", "version 4", "\x93NUMPY\4\0\0\0\0\0")
    refuses("InvalidArgument", "8 axes", npy("'|u1'", "(1,1,1,1,1,1,1,1,1)"))
    refuses("InvalidArgument", "a valid shape", npy("'|u1'", "(-1,)"))
    refuses("InvalidArgument", "lacks one of", support.npy "{'descr': '|u1'}")
    refuses("InvalidArgument", "more data", npy("'|u1'", "(1,)", "ab"))
  end)

  it("refuses sizes past the file or the limits before it allocates", function()
    local before = ty.memory().allocated
    refuses("InvalidArgument", "cannot hold f64[1000000000]", npy("'<f8'", "(1000000000,)"))
    refuses("ResourceExhausted", "overflows", npy("'<f8'", "(99999999999, 99999999999)"))
    refuses("ResourceExhausted", "over the limit of 1 MiB", "\x93NUMPY\2\0\0\0\0\127{")
    local member = string.pack(
      "<c4c6I2c8I4I4I2I2c14",
      "PK\1\2",
      "",
      8,
      "",
      0,
      0xFFFFFFFF,
      5,
      12,
      ""
    ) .. string.pack("<c5I2I2I8", "x.npy", 1, 8, 17 << 30)
    local last = string.pack("<c4c6I2I4I4I2", "PK\5\6", "", 1, #member, 30, 0)
    refuses(
      "ResourceExhausted",
      "over the limit of 16 GiB",
      ("c30"):pack "PK\3\4" .. member .. last
    )
    assert.equal(before, ty.memory().allocated)
  end)

  it("reads the numbers of an archive that also holds strings, objects and records", function()
    local path = support.DATA .. "with_strings.npz"
    local got, layer = ty.load(path), ty.nn.Linear(2, 1, { bias = false })
    assert.same({ { 1, 2 } }, got.weight:totable())
    local err = faults.raises("Unimplemented", function() return got.names:sum() end)
    faults.says(err, "the entry 'names' of " .. path, "strings")
    faults.at(err, "got.names:sum()")
    faults.says(faults.raises("InvalidArgument", function() return #got.objects end), "pickled")
    faults.says(faults.raises("Unimplemented", function() return -got.records end), "records")

    local _, unexpected = layer:load_state_dict(got, { strict = false })
    assert.same({ "names", "objects", "records" }, unexpected)
    assert.same({ { 1, 2 } }, layer.weight:totable())
    faults.says(
      faults.raises("InvalidArgument", layer.load_state_dict, layer, { weight = got.names }),
      "strings"
    )
    faults.says(faults.raises("InvalidArgument", ty.save, "x.npz", got), "unreadable entry")
    local listing, status = files.run(files.tycho .. " inspect " .. path)
    assert.equal(0, status)
    assert.matches("names +unreadable: it holds strings.*weight +f32%[1, 2%]", listing)
  end)

  it("finds a changed byte in an archive", function()
    local bytes = fixture "stored.npz"
    local at = bytes:find("PK\1\2", 1, true) - 1
    refuses(
      "InvalidArgument",
      "'y': it is damaged",
      bytes:sub(1, at - 1) .. "!" .. bytes:sub(at + 1)
    )
  end)
end)
