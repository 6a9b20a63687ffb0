-- The options of the ops on images, against values and gradients that PyTorch computed.
local cases = require "spec.data.images"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local TOLERANCE = { f64 = 1e-10, f32 = 2e-5 }

local function inputs_of(case, dtype)
  local inputs, wanted = {}, {}
  for n, shape in ipairs(case.shapes) do
    if shape then
      inputs[#inputs + 1] = values.generate(
        shape,
        dtype,
        function(i) return math.sin(i * i + n) end
      )
      wanted[#inputs] = case.grads[n] or nil
    end
  end
  return inputs, wanted
end

local function function_of(case)
  return function(...)
    local given, arguments = { ... }, {}
    for n, shape in ipairs(case.shapes) do
      arguments[n] = shape and table.remove(given, 1) or nil
    end
    local count = #case.shapes + #case.others + 1
    table.move(case.others, 1, #case.others, #case.shapes + 1, arguments)
    arguments[count] = next(case.options) and case.options
    return ty[case.op](table.unpack(arguments, 1, count))
  end
end

local function check(case, dtype)
  local fn, inputs, wanted = function_of(case), inputs_of(case, dtype)
  for _, way in ipairs(ways.all) do
    local y = way.run(fn, table.unpack(inputs))
    assert.has_shape(case.shape, y)
    values.expect(case.y, y, TOLERANCE[dtype], way.name)
  end
  local function gradients(...) return ty.gradients(fn(...):sin():sum(), { ... }) end
  for _, way in ipairs(ways.programs) do
    local found = way.run(gradients, table.unpack(inputs))
    for i, gradient in pairs(wanted) do
      values.expect(gradient, found[i], TOLERANCE[dtype], ("by input %d, %s"):format(i, way.name))
    end
  end
end

describe("as in PyTorch,", function()
  for number, case in ipairs(cases) do
    it(("%s gives the values and gradients of case %d"):format(case.op, number), function()
      ways.on_each_isa(function()
        check(case, "f64")
        check(case, "f32")
      end)
    end)
  end
end)

describe("a bad call of an op on images", function()
  local scope = { ty = ty, z = function(...) return ty.zeros { ... } end }
  scope.x, scope.w = scope.z(2, 4, 5, 5), scope.z(6, 4, 3, 3)

  for _, refusal in ipairs {
    { "z(5, 5):conv2d(w)", "x must be [batch, channels, height, width]" },
    { "x:conv2d(z(6, 4, 3))", "the weight must be" },
    { "z(2, 5, 5, 4):conv2d(w)", "has 5 channels, but the weight f32[6, 4, 3, 3] needs 4" },
    { "x:conv2d(w, z(1))", "the bias f32[1]" },
    { "x:conv2d(w:to 'f64')", "different float dtypes" },
    { "x:conv2d(w, { groups = 4 })", "does not divide into 4 groups" },
    { "x:conv2d(w, { groups = 0 })", "groups must be" },
    { "x:conv2d(w, { stride = 0 })", "stride must be at least 1" },
    { "x:conv2d(w, { stride = 1.5 })", "whole number" },
    { "x:conv2d(w, { stride = { 1, 1, 1 } })", "a number or a pair" },
    { "x:conv2d(w, { stride = 1 << 31 })", "2^31 or more" },
    { "x:conv2d(w, { padding = { 1, -1 } })", "negative" },
    { "x:conv2d(w, { dilation = 0 })", "dilation must be at least 1" },
    { "x:conv2d(w, { dilation = 3 })", "does not fit in an axis of size 5" },
    { "x:conv2d(z(6, 4, 0, 3))", "the size of the window" },
    { "x:conv2d(z(0, 4, 1 << 40, 1), { dilation = 1 << 30 })", "does not fit" },
    { "x:conv2d(w, { padding = (1 << 31) - 1 })", "too large", "ResourceExhausted" },
    { "z(4, 5):conv1d(z(6, 3, 2))", "f32[4, 5] has 4 channels" },
    { "z(4, 5):conv1d(z(6, 4, 2), { padding = -1 })", "padding must not be negative" },
    { "z(4, 5):conv1d(z(6, 4, 2), { stride = { 1, 1 } })", "a number, not a list of 2" },
    { "z(5, 5, 5):conv3d(z(1, 5, 1, 1, 1))", "x must be [batch, channels, depth, height, width]" },
    { "x:conv3d(w)", "the weight must be [out, in / groups, depth, height, width]" },
    { "x:conv_transpose3d(z(2, 1, 1, 1, 1), { padding = 3 })", "depth of the result would be -2" },
    { "x:max_pool3d { 2, 2 }", "size must be a number or a list of 3, not a list of 2" },
    { "x:max_pool2d(2, { stride = {} })", "not a list of 0" },
    { "x:avg_pool1d(2)", "x must be [batch, channels, length]" },
    { "x:adaptive_avg_pool2d { 2, 0 }", "size must be at least 1" },
    { "z(2, 0):adaptive_max_pool1d(1)", "empty" },
    { "x:conv_transpose2d(w)", "needs 6" },
    { "x:conv_transpose2d(z(4, 1, 1, 1), { padding = 3 })", "height of the result would be -1" },
    { "x:conv_transpose2d(z(4, 1, 1, 1), { output_padding = 1 })", "less than the stride" },
    {
      "z(0, 1, 1 << 40, 1):conv_transpose2d(z(1, 1, 1, 1), { stride = 1 << 30 })",
      "overflows",
      "ResourceExhausted",
    },
    { "x:max_pool2d()", "(size) is missing" },
    { "x:max_pool2d(0)", "the size of the window" },
    { "x:max_pool2d(6)", "does not fit" },
    { "x:max_pool2d(2, { stride = 0 })", "stride must be at least 1" },
    { "x:max_pool2d(2, { padding = 2 })", "at most half" },
    { "x:max_pool2d(2, { padding = 1, dilation = 6 })", "step over" },
    { "z(5, 5):avg_pool2d(2)", "x must be" },
    { "z(1, 0, 5):avg_pool2d(2, { padding = 1 })", "empty" },
    { "x:interpolate()", "either size or a scale_factor" },
    { "x:interpolate { size = 2, scale_factor = 2 }", "either size or a scale_factor" },
    { "x:interpolate { scale_factor = 0 / 0 }", "finite" },
    { "x:interpolate { scale_factor = 1e300 }", "too large", "ResourceExhausted" },
    { "x:interpolate { size = 2, mode = 'cubic' }", "'cubic'" },
    { "x:interpolate { size = 2, align_corners = true }", "bilinear" },
    { "z(4):batch_norm()", "x must be" },
    { "x:batch_norm(z(4))", "both mean and var" },
    { "x:batch_norm(nil, nil, z(5))", "the weight f32[5]" },
  } do
    it("is refused: " .. refusal[1], function()
      local call = assert(load("return " .. refusal[1], "=call", "t", scope))
      assert.fails_with({ kind = refusal[3] or "InvalidArgument", text = refusal[2] }, call)
    end)
  end

  it("is refused when run, if its sizes are known only then", function()
    local run = ways.compile(ty.conv2d, { scope.x, scope.w, scope.z(6) }, true)
    assert.error_matches(function() run(scope.z(1, 4, 2, 5), scope.w, scope.z(6)) end, "not fit")
    assert.error_matches(function() run(scope.z(1, 3, 5, 5), scope.w, scope.z(6)) end, "channels")
    assert.error_matches(function() run(scope.x, scope.w, scope.z(1)) end, "f32%[1%]")
  end)
end)
