local expect = require "spec.training.expect"
local files = require "spec.support.files"
local support = require "spec.files.support"
local ty = require "tycho"
local values = require "spec.support.values"

local has_images, absence = pcall(ty.load, support.DATA .. "rgb.png")
if not has_images and absence.kind == "Unimplemented" then
  it(
    "a build without images names the package",
    function() assert.matches("libstb%-dev", absence.hint) end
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

describe("images", function()
  it("are u8[height, width, channels], from a PNG of any kind", function()
    values.expect(rgb, ty.load(support.DATA .. "rgb.png"))
    values.expect(rgb, ty.load(support.DATA .. "palette.png"))
    assert.same({ { { 0 }, { 128 }, { 255 } } }, ty.load(support.DATA .. "grey16.png"):totable())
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
    local png, jpeg = support.fixture "rgb.png", support.fixture "ramp.jpg"
    for _, bytes in ipairs { png, jpeg } do
      for length = 1, #bytes - 1 do
        support.refuses("InvalidArgument", "cut off", bytes:sub(1, length))
      end
    end
    support.refuses("InvalidArgument", "CRC", png:sub(1, 49) .. "!" .. png:sub(51))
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
