-- `resample` and `nms`, against their definitions in simpler ops and in plain Lua.
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

describe("resample", function()
  -- One axis as a product with a matrix.
  local function by_matrix(x, axis, starts, weights)
    local size = x:size(axis)
    local indices = (starts:unsqueeze(2) + ty.range(0, weights:size(2) - 1)):clamp(1, size)
    local matrix = ty.zeros({ #starts, size }, x.dtype):scatter_add(2, indices, weights)
    return x:transpose(axis, -1):matmul(matrix:transpose()):transpose(axis, -1)
  end

  for _, case in ipairs {
    { "the last two axes", { 3, 19, 23 }, 2, { 41, 2, 50, 2 } },
    { "axes before the channels", { 2, 9, 11, 21 }, 2, { 5, 4, 17, 4 } },
    { "three axes", { 6, 7, 8 }, 1, { 90, 2, 13, 3, 35, 4 } },
    { "one axis, with more taps than elements", { 4, 3, 2 }, 2, { 7, 5 } },
  } do
    local name, shape, axis, sizes = table.unpack(case)
    it("sums neighbours along " .. name .. " #threads", function()
      local x, taps = values.noise(shape, "f64", -1, 1), {}
      for i = 1, #sizes, 2 do
        taps[i] = ty.randint(-3, shape[axis + i // 2] + 2, { sizes[i] })
        if name ~= "three axes" then taps[i] = taps[i]:sort() end
        taps[i + 1] = values.noise({ sizes[i], sizes[i + 1] }, "f64", -1, 1)
      end
      local function resampled(v) return v:resample(axis, taps) end
      local function defined(v)
        for i = 1, #taps, 2 do
          v = by_matrix(v, axis + i // 2, taps[i], taps[i + 1])
        end
        return v
      end
      local function gradient(fn)
        return ty.grad(function(v) return fn(v):sin():sum() end)
      end
      for _, way in ipairs(ways.all) do
        values.expect(defined(x), way.run(resampled, x), 1e-12, way.name)
      end
      values.expect(ways.jit(gradient(defined), x), ways.dynamic(gradient(resampled), x), 1e-10)
      local first = resampled(x:to "f32")
      values.expect(defined(x):to "f32", first, 1e-5)
      ways.on_each_isa(function()
        local _ <close> = ty.config { threads = 3 }
        assert.is_true(first:tobytes() == resampled(x:to "f32"):tobytes())
      end)
    end)
  end

  it("gives the zeros of a long row the same signs on any number of threads #threads", function()
    local count, results = 300000, {}
    local x, taps = ty.randn { count // 2 }, { ty.range(1, count) // 2, ty.zeros { count, 2 } }
    for i, threads in ipairs { 1, 3 } do
      local _ <close> = ty.config { threads = threads }
      results[i] = x:resample(1, taps):tobytes()
    end
    assert.is_true(results[1] == results[2])
  end)

  it("and `take` give the same between convolutions, which keep their channels last", function()
    local x, weight = ty.randn { 2, 16, 5, 7 }, ty.randn { 16, 16, 3, 3 } / 12
    for _, mode in ipairs { "nearest", "bilinear" } do
      local function network(v)
        v = v:conv2d(weight):relu():interpolate { size = { 7, 4 }, mode = mode }
        return v:conv2d(weight)
      end
      for _, way in ipairs(ways.programs) do
        values.expect(network(x), way.run(network, x), 1e-4, mode)
      end
    end
  end)

  it("hides an element behind a weight of 0, and takes any start", function()
    local x, weights = ty.tensor { 1, math.huge, 5 }, ty.tensor { { 2.0, 0 }, { 1, 1 }, { 1, 1 } }
    local starts = ty.tensor { 1, math.mininteger, math.maxinteger }
    assert.same({ 0, 0, 0 }, ty.ones({ 0 }):resample(1, { starts, weights }):totable())
    assert.same({ 2, 2, 10 }, x:resample(1, { starts, weights }):totable())
    assert.same(
      { 2, 2, 10 },
      values.flat(x:unsqueeze(2):expand({ 3, 2 }):resample(1, { starts, weights })[{ {}, 2 }])
    )
  end)

  it("refuses taps that do not fit, and a gradient with respect to the weights", function()
    local x, starts, weights = ty.ones { 3 }, ty.tensor { 1, 2 }, ty.ones { 2, 2 }
    for message, fn in pairs {
      ["starts and weights for some of the axes"] = function() x:resample(1, { starts }) end,
      ["not i64[2] and f32[3, 2]"] = function() x:resample(1, { starts, ty.ones { 3, 2 } }) end,
      ["the weights have no gradient"] = function()
        ty.grad(function(w) return x:resample(1, { starts, w }):sum() end)(weights)
      end,
    } do
      assert.error_matches(fn, message, 1, true)
    end
  end)
end)

describe("nms", function()
  local function overlap(a, b)
    local function shared(i) return math.max(math.min(a[i + 2], b[i + 2]) - math.max(a[i], b[i]), 0) end
    local function area(box) return (box[3] - box[1]) * (box[4] - box[2]) end
    return shared(1) * shared(2) / (area(a) + area(b) - shared(1) * shared(2))
  end

  local function defined(boxes, scores, most)
    local rows = {}
    for image, classes in ipairs(scores) do
      for class, own in ipairs(classes) do
        local kept = {}
        for score = 9, 3, -1 do
          for i, box in ipairs(boxes[image]) do
            local stays = own[i] == score and #kept < most
            for _, other in ipairs(kept) do
              stays = stays and overlap(box, other) <= 0.25
            end
            if stays then
              kept[#kept + 1], rows[#rows + 1] = box, { image, class, i }
            end
          end
        end
      end
    end
    return rows
  end

  it("keeps the best boxes that do not overlap, and the first of equals #threads", function()
    ty.seed(3)
    local low, scores = ty.randint(0, 60, { 2, 300, 2 }), ty.randint(0, 9, { 2, 3, 300 })
    local boxes = ty.concat({ low, low + ty.randint(1, 12, low.shape) }, 3)
    for _, most in ipairs { 1, 20, math.maxinteger } do
      local wanted = ty.tensor(defined(boxes:totable(), scores:totable(), most))
      local function suppress(b, s) return ty.nms(b, s, most, 0.25, 2) end
      for _, way in ipairs(ways.all) do
        values.expect(wanted, way.run(suppress, boxes, scores), 0, way.name)
      end
      ways.on_each_isa(
        function(isa) values.expect(wanted, suppress(boxes:flip(3), scores), 0, isa) end
      )
    end
  end)

  it("keeps nothing of no boxes, of NaN scores, or if none is wanted", function()
    local boxes = ty.ones { 1, 2, 4 }
    assert.same({ 0, 3 }, ty.nms(ty.ones { 1, 0, 4 }, ty.ones { 1, 2, 0 }, 5, 0.5, 0).shape)
    assert.same({ 0, 3 }, ty.nms(boxes, ty.full({ 1, 1, 2 }, 0 / 0), 5, 0.5, 0).shape)
    assert.same({ 0, 3 }, ty.nms(boxes, ty.ones { 1, 1, 2 }, 0, 0.5, 0).shape)
  end)

  it("names its line and the shapes that do not match", function()
    local function call() ty.nms(ty.ones { 1, 2, 4 }, ty.ones { 1, 1, 3 }, 5, 0.5, 0) end
    assert.error_matches(call, "vision_spec.lua:%d+: .*not f32%[1, 2, 4%] and f32%[1, 1, 3%]")
  end)
end)
