-- Files that are large enough for threads to share them.
local expect = require "spec.training.expect"
local files = require "spec.support.files"
local support = require "spec.files.support"
local ty = require "tycho"
local wire = require "spec.onnx.wire"

local ROWS = 30000

-- Runs the case on 1 and on 3 threads.
local function on_threads(name, case)
  for _, threads in ipairs { 1, 3 } do
    it(("%s, on %d #threads"):format(name, threads), function()
      local _ <close> = ty.config { threads = threads }
      local folder <close> = files.folder()
      case(folder)
    end)
  end
end

local function same_bits(expected, actual)
  assert.same({ expected.dtype, expected.shape }, { actual.dtype, actual.shape })
  assert.is_true(expected:tobytes() == actual:tobytes())
end

describe("a long CSV file", function()
  -- Row i of the data is line i + 1, unless `changes` has other text for it.
  local function read(folder, changes, options, format)
    local lines = { (format or ""):find ";" and "n;x" or "n,x" }
    for i = 1, ROWS do
      lines[i + 1] = changes[i] or (format or "%d,%d.25"):format(i, i)
    end
    return ty.read_csv(folder:write("t.csv", table.concat(lines, "\n")), options)
  end
  local numbers = ty.range(1, ROWS):to "f32"
  local rows = ty.stack({ numbers, numbers + 0.25 }, 2)

  on_threads("keeps its rows in order, past gaps and comments", function(folder)
    local changes = { [ROWS] = ("%d,%d.25\nTotal,1"):format(ROWS, ROWS) }
    for i = 1, ROWS - 1, 7 do
      changes[i] = ("%d, %d.25\r\n\n# a note"):format(i, i)
    end
    same_bits(rows, (read(folder, changes, { total = true })))
  end)

  on_threads("takes its decimal mark from a late row", function(folder)
    local x = read(folder, { [ROWS] = "1;2.5" }, nil, "%d;1.250")
    assert.same({ 1.25, 2.5 }, { x[{ 1, 2 }]:item(), x[{ ROWS, 2 }]:item() })
  end)

  on_threads("has cells of many lines", function(folder)
    local options = { dtype = "string", header = true, delimiter = "," }
    local columns = read(folder, {}, options, '%d,"é\n1,2\n""%d"""')
    assert.equal(ROWS, #columns.x)
    for i = 1, ROWS, 997 do
      assert.same({ tostring(i), ('é\n1,2\n"%d"'):format(i) }, { columns.n[i], columns.x[i] })
    end
  end)

  on_threads("names its first fault by its row", function(folder)
    for text, changes in pairs {
      ["row 20001 has 3 columns"] = { [20000] = "1,2,3", [29000] = "1" },
      ["row 25001 has 1 column"] = { [25000] = "1" },
      ["row 15001, column 2 ('x'): 'a' is text"] = { [9] = "1,1e99", [15000] = "1,a" },
      ["row 15001, column 2 ('x'): '1e99' is too large"] = { [15000] = "1,1e99" },
      ["row 29001, column 2 ('x'): '1,5' has a decimal comma"] = { [29000] = '1,"1,5"' },
      ["row 28001, column 1: its quote is never closed"] = { [28000] = '"1,2' },
      ["row 27001 may be a gap"] = { [27000] = "," },
    } do
      expect.refusal("InvalidArgument", text, function() read(folder, changes) end)
    end
  end)

  on_threads("gives the nearest double to a number of any length", function(folder)
    local x = ty.randn({ ROWS }, "f64") * 10 ^ ty.randint(-9, 9, { ROWS }):to "f64"
    local texts = { "9007199254740993.0", "9007199254740993.001", "0.5000000000000000555" }
    for i, value in ipairs(x:totable()) do
      texts[i] = texts[i] or ("%%.%de"):format(i % 21):format(value)
    end
    local path = folder:write("t.csv", table.concat(texts, "\n"))
    for i, row in ipairs(ty.read_csv(path, { dtype = "f64", decimal = "." }):totable()) do
      if row[1] ~= tonumber(texts[i]) then error(texts[i]) end
    end
  end)
end)

describe("many tensors and a large one", function()
  local tensors = { large = ty.rand { 7000003 }, mask = ty.rand({ 700001 }):gt(0.5) }
  for i = 1, 20 do
    tensors["t" .. i] = ty.rand { i, 10007 }
  end

  for _, name in ipairs { "t.safetensors", "t.npz" } do
    on_threads("come back from " .. name, function(folder)
      ty.save(folder.path .. "/" .. name, { large = tensors.large * 2 })
      ty.save(folder.path .. "/" .. name, tensors)
      local loaded = ty.load(folder.path .. "/" .. name)
      for key, x in pairs(tensors) do
        same_bits(x, loaded[key])
      end
    end)
  end

  on_threads("come back from ONNX, as raw data and as packed or single floats", function()
    local x = tensors.t20
    local bytes = x:tobytes()
    local floats = wire.field(4, bytes:sub(1, 400))
      .. wire.varint(4 << 3 | 5)
      .. bytes:sub(401, 404)
      .. wire.field(4, bytes:sub(405))
    local results = wire
      .load({
        outputs = { "raw", "floats" },
        initializers = {
          wire.tensor("raw", wire.FLOAT, x.shape, wire.field(9, bytes)),
          wire.tensor("floats", wire.FLOAT, x.shape, floats),
        },
      })
      :run {}
    same_bits(x, results.raw)
    same_bits(x, results.floats)
  end)
end)

describe("a large image", function()
  if not pcall(ty.load, support.DATA .. "rgb.png") then return end
  local waves = ty.range(1, 701):reshape { 701, 1, 1 } * ty.range(1, 3)
    + ty.range(1, 643):reshape { 643, 1 }
  local photo = ((waves / 40):sin() * 100 + 128):to "u8"

  local function saved(folder, name, image, options)
    ty.save(folder.path .. "/" .. name, image, options)
    return ty.load(folder.path .. "/" .. name), files.read(folder.path .. "/" .. name)
  end

  on_threads("comes back from a PNG", function(folder)
    local noise, deep = ty.randint(0, 255, { 400, 333, 4 }, "u8"), photo:to "i32" * 257
    for _, image in ipairs { photo, noise, deep, photo[{ {}, {}, { 1, 1 } }] } do
      same_bits(image, (saved(folder, "x.png", image)))
    end
  end)

  on_threads("comes back from a JPEG without seams", function(folder)
    for _, quality in ipairs { 90, 100 } do
      local loaded = saved(folder, "x.jpg", photo, { quality = quality })
      assert.is_true((loaded:to "f32" - photo):abs():max():item() <= 16)
    end
  end)

  on_threads("is refused if a JPEG is cut off", function(folder)
    local _, bytes = saved(folder, "x.jpg", photo)
    support.refuses("InvalidArgument", "cut off", bytes:sub(1, #bytes * 9 // 10))
  end)

  it("has the same bytes and pixels on any number of threads #threads", function()
    local folder <close> = files.folder()
    for _, name in ipairs { "x.png", "x.jpg" } do
      local _ <close> = ty.config { threads = 1 }
      local pixels, bytes = saved(folder, name, photo)
      ty.config { threads = 3 }
      local other_pixels, other_bytes = saved(folder, name, photo)
      same_bits(pixels, other_pixels)
      assert.is_true(bytes == other_bytes)
    end
  end)
end)
