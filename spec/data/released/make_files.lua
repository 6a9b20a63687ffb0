-- How the release made the program and tensor files here, from this folder: never make them again.
local ty = require "tycho"

local w, calls = ty.param(ty.tensor { 2.0, 3.0 }), ty.state(ty.tensor(0))
local power = ty.program(function()
  local x, n = ty.data("x", { 2 }), ty.data("n", {}, "i64")
  local function goes_on(i) return i:lt(n) end
  local _, y = ty.while_loop(goes_on, function(i, z) return i + 1, z * w end, ty.tensor(0), x)
  calls:assign(calls + 1)
  local picked = y:take(1, ty.data("at", { 1 }, "i64")) -- the line that fails
  return { y = y, slope = ty.gradients(y:sum(), w), picked = picked, calls = calls + 0 }
end)
power:run { x = { 1, 1 }, n = 1, at = { 1 } }
ty.save("loop.tycho", power)

local rows = ty.param(ty.range(1, 12):to("f32"):reshape { 6, 2 })
local lookup = ty.program(function()
  local picked = rows:take(1, ty.data("ids", { "n" }, "i64"))
  return { y = (picked - 4):relu():sum(2) }
end)
ty.save("lookup.onnx", lookup)

local tensors = { empty = ty.zeros { 0, 2 }, nested = { scalar = ty.tensor(-7) } }
for dtype in ("bool i8 u8 i32 i64 f16 f32 f64"):gmatch "%S+" do
  tensors[dtype] = ty.tensor({ { 0, 1, 2 }, { 3, 4, 5 } }):to(dtype)
end
ty.save("tensors.npz", tensors)
tensors.bf16 = tensors.f32:to "bf16"
ty.save("tensors.safetensors", tensors, { metadata = { by = "the release" } })
ty.save("picture.png", tensors.u8)
