local expect = require "spec.training.expect"
local files = require "spec.support.files"
local ty = require "tycho"

local function load(bytes)
  local folder <close> = files.folder()
  return ty.load(folder:write("data", bytes))
end

local function gzip(bytes)
  local folder <close> = files.folder()
  folder:write("data", bytes)
  return (folder:run "gzip -nc data")
end

local function refuses(text, bytes)
  local err = expect.refusal("InvalidArgument", text, function() load(bytes) end)
  assert.matches("^load: /.*/data: ", err.message)
end

describe("ty.load of IDX", function()
  local matrix = files.idx(0x08, "B", { 2, 3 }, { 1, 2, 3, 4, 5, 6 })

  for _, case in ipairs {
    { "unsigned bytes", 0x08, "B", "u8", { 0, 128, 255 } },
    { "signed bytes", 0x09, "b", "i8", { -128, -1, 127 } },
    { "16-bit integers", 0x0B, "i2", "i16", { -32768, 258, 32767 } },
    { "32-bit integers", 0x0C, "i4", "i32", { -2147483648, 16909060, 2147483647 } },
    { "floats", 0x0D, "f", "f32", { -1.5, 2 ^ -100, math.huge } },
    { "doubles", 0x0E, "d", "f64", { math.pi, -1e300, 0.1 } },
  } do
    local name, code, format, dtype, values = table.unpack(case)
    it(("reads %s as %s, gzipped or not"):format(name, dtype), function()
      local bytes = files.idx(code, format, { #values }, values)
      for _, x in ipairs { load(bytes), load(gzip(bytes)) } do
        assert.equal(dtype, x.dtype)
        assert.same(values, x:totable())
      end
    end)
  end

  it("reads rows, a scalar, and a tensor without elements", function()
    assert.same({ { 1, 2, 3 }, { 4, 5, 6 } }, load(matrix):totable())
    assert.equal(7, load(files.idx(0x08, "B", {}, { 7 })):totable())
    assert.same({ 0, 28 }, load(files.idx(0x08, "B", { 0, 28 }, {})).shape)
  end)

  it("refuses a file that is cut off at any byte", function()
    refuses("the file is empty", "")
    for length = 1, #matrix - 1 do
      refuses("cut off", matrix:sub(1, length))
    end
    local packed = gzip(matrix)
    for length = 1, #packed - 1 do
      refuses("cut off", packed:sub(1, length))
    end
  end)

  it("refuses a gzip stream whose checksum is wrong", function()
    local packed = gzip(matrix)
    refuses("damaged", packed:sub(1, -9) .. string.char(packed:byte(-8) ~ 1) .. packed:sub(-7))
  end)

  it("refuses data after the end", function()
    refuses("more data after the u8[2, 3]", matrix .. "\0")
    refuses("more data after the u8[2, 3]", gzip(matrix .. "\0"))
  end)

  it("refuses a header that asks for more than the file holds, without allocating", function()
    local bytes, before = files.idx(0x0E, "d", { 1 << 20, 1 << 10 }, {}), ty.memory().allocated
    refuses("cannot hold f64[1048576, 1024]", bytes)
    refuses("cannot hold f64[1048576, 1024]", gzip(bytes))
    assert.equal(before, ty.memory().allocated)
  end)

  it("refuses other kinds of file, and too many axes", function()
    refuses("HTML", "<!DOCTYPE html>")
    refuses("not an IDX file", gzip "a,b\n1,2\n")
    refuses("not an IDX file", files.idx(0x0A, "B", { 1 }, { 1 }))
    refuses("9 axes", files.idx(0x08, "B", { 1, 1, 1, 1, 1, 1, 1, 1, 1 }, { 1 }))
  end)

  it("names a file that is missing, and a folder", function()
    local folder <close> = files.folder()
    local missing = folder.path .. "/none"
    expect.refusal("NotFound", missing, function() ty.load(missing) end)
    expect.refusal("InvalidArgument", "it is a folder", function() ty.load(folder.path) end)
  end)
end)
