-- From a tensor to pixels of a size that fits.
local check = require "tycho.check"
local core = require "tycho.core"
local series = require "tycho.plot.series"
local ty = require "tycho"

local image = {}

---@class tycho.Image
---@field levels tycho.Tensor `[height, width, channels]`, from 0 to 1; NaN where not finite
---@field height integer
---@field width integer
---@field low number the value that is black
---@field high number
---@field missing integer how many values are not finite

---@param pixels any
---@return tycho.Tensor
local function channels_last(pixels)
  local x, shape = series.dense(pixels), pixels.shape
  check.that(x:numel() > 0, "plot.image: the image", "at least one pixel", pixels)
  if #shape == 2 then return x:unsqueeze(3) end
  if #shape == 3 and (shape[1] == 1 or shape[1] == 3) then return x:permute { 2, 3, 1 } end
  local fits = #shape == 3 and (shape[3] == 1 or shape[3] == 3)
  local wanted = "[height, width], or have 1 or 3 channels first or last"
  if fits then return x end
  local message = ("plot.image: the image must be %s, not %s"):format(wanted, core.describe(pixels))
  local hint = #shape == 3 and "to show a batch side by side, pass x:transpose(1, 2):flatten(2)"
  return core.fail("InvalidArgument", message, hint or nil)
end

---@param pixels any
---@param range? number[]
---@return tycho.Image
function image.read(pixels, range)
  if type(pixels) == "table" then pixels = ty.tensor(pixels, "f64") end
  check.that(core.role(pixels), "plot.image: the image", "a tensor or nested lists", pixels)
  local x = channels_last(pixels)
  local finite = x:isfinite()
  local low, high =
    ty.where(finite, x, math.huge):min():item(), ty.where(finite, x, -math.huge):max():item()
  if range then
    low, high = range[1], range[2]
  elseif pixels.dtype == "u8" then
    low, high = 0, 255
  elseif low > high or x.shape[3] == 3 and low >= 0 and high <= 1 then
    low, high = 0, 1
  end
  local half_span = high / 2 - low / 2
  local levels = half_span > 0 and ((x / 2 - low / 2) / half_span):clamp(0, 1)
    or x:zeros_like() + 0.5
  return {
    levels = ty.where(finite, levels, 0 / 0):to "f32",
    height = x.shape[1],
    width = x.shape[2],
    low = low,
    high = high,
    missing = x:numel() - finite:sum():item(),
  }
end

---Averages along an axis when it shrinks, and repeats when it grows.
---@param x tycho.Tensor with three axes
---@param size integer
---@return tycho.Tensor # with its first two axes swapped, ready for the other one
local function resize_first(x, size)
  local old = #x
  if size >= old then return x:take(1, ty.range(0, size - 1) * old // size + 1):transpose(1, 2) end
  local target = ty.range(0, old - 1) * size // old + 1
  local sums = ty.zeros({ size, x.shape[2], x.shape[3] }):index_add(1, target, x)
  local counts = ty.zeros({ size }):index_add(1, target, ty.ones { old })
  return (sums / counts:reshape { size, 1, 1 }):transpose(1, 2)
end

local MAGENTA = { 255, 0, 255 }

---Red, green and blue bytes, row by row. A pixel with a value that is not finite is magenta.
---@param picture tycho.Image
---@param height integer
---@param width integer
---@return string bytes, string missing a byte for each pixel, which is 1 for those
function image.bytes(picture, height, width)
  local levels = resize_first(resize_first(picture.levels, height), width)
  local missing = levels:isnan():any(3, { keepdims = true })
  local bytes = ty.where(missing, ty.tensor(MAGENTA, "f32"), (levels * 255):round())
  return bytes:to("u8"):tobytes(), missing:to("u8"):tobytes()
end

return image
