local expect = require "spec.training.expect"
local files = require "spec.support.files"
local support = require "spec.files.support"
local ty = require "tycho"
local values = require "spec.support.values"

local has_images, absence = pcall(ty.load, support.DATA .. "rgb.png")
if not has_images and absence.kind == "Unimplemented" then
  it(
    "a build without images names the package",
    function() assert.matches("libpng%-dev", absence.hint) end
  )
  return
end

-- The files were written by Pillow, from these.
local rgb = ((values.counting { 2, 3, 3 } - 1) * 10):to "u8"
local ramp = values.generate({ 16, 24, 3 }, "u8", function(i)
  local pixel = (i - 1) // 3
  return ({ pixel % 24 * 8, pixel // 24 * 12, 100 })[(i - 1) % 3 + 1]
end)

local function distance(a, b)
  assert.same(a.shape, b.shape)
  return (a:to "i32" - b:to "i32"):abs():max():item()
end

local GREY, PALETTE = 0, 3

local function chunk(kind, data)
  local crc = 0xFFFFFFFF
  for byte in (kind .. data):gmatch "." do
    crc = crc ~ byte:byte()
    for _ = 1, 8 do
      crc = crc >> 1 ~ (crc & 1) * 0xEDB88320
    end
  end
  return (">I4"):pack(#data) .. kind .. data .. (">I4"):pack(crc ~ 0xFFFFFFFF)
end

---A PNG of one row, without compression.
local function png(width, bits, kind, row, chunks)
  local data, sum, sum_of_sums = "\0" .. row, 1, 0
  for byte in data:gmatch "." do
    sum, sum_of_sums = sum + byte:byte(), sum_of_sums + sum + byte:byte()
  end
  local stream = "\x78\1\1" .. ("<I2i2"):pack(#data, ~#data) .. data
  return "\x89PNG\r\n\x1A\n"
    .. chunk("IHDR", (">I4I4BBxxx"):pack(width, 1, bits, kind))
    .. (chunks or "")
    .. chunk("IDAT", stream .. (">I2I2"):pack(sum_of_sums, sum))
    .. chunk("IEND", "")
end

local function pixels(bytes, options)
  return support.with_file(bytes, ty.load, options):flatten():totable()
end

describe("images", function()
  it("are u8[height, width, channels], from a PNG of any kind", function()
    values.expect(rgb, ty.load(support.DATA .. "rgb.png"))
    values.expect(rgb, ty.load(support.DATA .. "palette.png"))
  end)

  it("keep 16 bits, as i32", function()
    local folder <close> = files.folder()
    local levels = ty.tensor({ { { 0 }, { 1 }, { 300 }, { 65535 } } }, "i32")
    values.expect(levels, support.load(png(4, 16, GREY, (">I2I2I2I2"):pack(0, 1, 300, 65535))))
    for channels = 1, 4 do
      local image = ty.randint(0, 65535, { 5, 7, channels }, "i32")
      ty.save(folder.path .. "/x.png", image)
      values.expect(image, ty.load(folder.path .. "/x.png"))
    end
  end)

  it("stay grey, with fewer bits scaled to 255 and a transparent level as alpha", function()
    assert.same({ 0, 85, 170, 255 }, pixels(png(4, 2, GREY, "\x1B")))
    assert.same({ 0, 1, 2, 3 }, pixels(png(4, 2, GREY, "\x1B"), { indices = true }))
    assert.same({ 255, 255, 0, 0 }, pixels(png(2, 1, GREY, "\x80", chunk("tRNS", "\0\0"))))
    local folder <close> = files.folder()
    local grey = ty.full({ 9, 9, 1 }, 100, "u8")
    ty.save(folder.path .. "/x.jpg", grey)
    assert.is_true(distance(grey, ty.load(folder.path .. "/x.jpg")) <= 1)
  end)

  it("give the colours of a palette, or its indices", function()
    local palette = chunk("PLTE", "\1\2\3\4\5\6")
    assert.same({ 4, 5, 6, 1, 2, 3 }, pixels(png(2, 4, PALETTE, "\x10", palette)))
    local clear = png(2, 4, PALETTE, "\x10", palette .. chunk("tRNS", "\9"))
    assert.same({ 4, 5, 6, 255, 1, 2, 3, 9 }, pixels(clear))
    assert.same({ 1, 0 }, pixels(clear, { indices = true }))
    support.refuses("InvalidArgument", "index 2", png(2, 4, PALETTE, "\x12", palette))
    support.refuses(
      "InvalidArgument",
      "no palette",
      support.fixture "rgb.png",
      ty.load,
      { indices = true }
    )
  end)

  it("are turned as their EXIF says", function()
    local folder <close> = files.folder()
    for _, name in ipairs { "x.png", "x.jpg" } do
      ty.save(folder.path .. "/" .. name, ramp)
      local bytes, x = files.read(folder.path .. "/" .. name), ty.load(folder.path .. "/" .. name)
      local t = x:transpose(1, 2)
      for orientation, upright in ipairs {
        x,
        x:flip(2),
        x:flip(1):flip(2),
        x:flip(1),
        t,
        t:flip(2),
        t:flip(1):flip(2),
        t:flip(1),
        x,
      } do
        local order = orientation % 2 == 0 and "<" or ">"
        local exif = (order == "<" and "II" or "MM")
          .. (order .. "I2I4I2I2I2I4I2I2I4"):pack(42, 8, 1, 0x112, 3, 1, orientation, 0, 0)
        local segment = "\xFF\xE1" .. (">I2"):pack(#exif + 8) .. "Exif\0\0" .. exif
        for _, at in ipairs(name == "x.png" and { 33, #bytes - 12 } or { 2 }) do
          local added = name == "x.png" and chunk("eXIf", exif) or segment
          values.expect(upright, support.load(bytes:sub(1, at) .. added .. bytes:sub(at + 1)))
        end
      end
    end
  end)

  it("are RGB from a JPEG of inks", function()
    -- Pillow wrote it with cyan 0, magenta 255, yellow 102 and black 51.
    local colour = ty.tensor({ 204, 0, 122 }, "u8"):expand { 8, 8, 3 }
    assert.is_true(distance(colour, ty.load(support.DATA .. "cmyk.jpg")) <= 2)
  end)

  it(
    "are read from a progressive JPEG",
    function() assert.is_true(distance(ramp, ty.load(support.DATA .. "ramp.jpg")) <= 4) end
  )

  it("keep every bit in a PNG", function()
    local folder <close> = files.folder()
    local path = folder.path .. "/x.png"
    for channels = 1, 4 do
      local image = values.strided(ty.randint(0, 255, { 5, 7, channels }, "u8"))
      ty.save(path, image)
      values.expect(image, ty.load(path))
    end
    ty.save(path, rgb[1])
    values.expect(rgb[1]:unsqueeze(3), ty.load(path))
  end)

  it("come closer in a JPEG of higher quality", function()
    local folder <close> = files.folder()
    ty.save(folder.path .. "/fine.jpeg", ramp, { quality = 100 })
    ty.save(folder.path .. "/coarse.jpg", ramp, { quality = 5 })
    assert.is_true(distance(ramp, ty.load(folder.path .. "/fine.jpeg")) <= 3)
    assert.is_true(distance(ramp, ty.load(folder.path .. "/coarse.jpg")) > 10)
  end)

  it("are refused if they are cut off, damaged or too large", function()
    local picture, jpeg = support.fixture "rgb.png", support.fixture "ramp.jpg"
    for _, bytes in ipairs { picture, jpeg } do
      for length = 1, #bytes - 1 do
        support.refuses("InvalidArgument", "cut off", bytes:sub(1, length))
      end
    end
    support.refuses("InvalidArgument", "damaged", picture:sub(1, 49) .. "!" .. picture:sub(51))
    support.refuses("InvalidArgument", "damaged", png(3, 8, GREY, "ab"))
    support.refuses("ResourceExhausted", "over the limit", png(1 << 30, 8, GREY, "ab"))
    support.refuses("InvalidArgument", "damaged", jpeg:sub(1, -6) .. "\xFF\xD9")
    local function changed(marker, offset, text)
      local at = jpeg:find(marker, 1, true) + offset
      return jpeg:sub(1, at - 1) .. text .. jpeg:sub(at + #text)
    end
    support.refuses("ResourceExhausted", "over the limit", changed("\xFF\xC2", 5, "\xF0\0\xF0\0"))
    support.refuses("InvalidArgument", "cut off", changed("\xFF\xC2", 5, "\x20\0\x20\0"))
    support.refuses("InvalidArgument", "damaged", changed("\xFF\xC4", 19, "\255\255"))
  end)

  it("must be saved as u8 with the channels last", function()
    local folder <close> = files.folder()
    for text, arguments in pairs {
      ["must be u8"] = { "/x.png", ty.zeros { 2, 2 } },
      ["permute { 2, 3, 1 }"] = { "/x.png", ramp:permute { 3, 1, 2 } },
      ["cannot hold 65536"] = { "/x.png", ty.full({ 2, 2 }, 65536, "i32") },
      ["not i32[2, 2]"] = { "/x.jpg", ty.zeros({ 2, 2 }, "i32") },
      ["with a pixel"] = { "/x.png", ty.zeros({ 0, 2 }, "u8") },
      ["alpha"] = { "/x.jpg", ty.zeros({ 2, 2, 4 }, "u8") },
      ["from 1 to 100"] = { "/x.jpg", ramp, { quality = 0.9 } },
    } do
      local name, image, options = table.unpack(arguments)
      expect.refusal(
        "InvalidArgument",
        text,
        function() ty.save(folder.path .. name, image, options) end
      )
    end
  end)
end)
