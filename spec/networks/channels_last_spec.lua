-- Networks that are compiled with their channels last. On small whole numbers f32 is exact, so the
-- results must equal those of f64, which has other kernels and keeps its layout.
local faults = require "spec.support.faults"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

local SEEDS = tonumber(os.getenv "RANDOM_PROGRAMS") or 60
local CHANNELS = { 1, 3, 8, 12, 16, 24, 40, 72, 136 }

local function pick(list) return list[math.random(#list)] end
local function whole(shape) return ty.randint(-1, 1, shape):to "f32" end

local function each_axis(x, choose)
  local list = {}
  for axis = 1, x.ndim - 2 do
    list[axis] = choose(x:size(axis + 2), axis)
  end
  return list
end

local function random_window(x)
  local dilation = each_axis(x, function() return pick { 1, 1, 1, 2, 5 } end)
  local taps = each_axis(x, function() return pick { 1, 2, 3, 3, x.ndim < 5 and 5 or 1 } end)
  local padding = each_axis(x, function(size, axis)
    local least = math.max((taps[axis] - 1) * dilation[axis] + 2 - size, 0) // 2
    return least + pick { 0, 0, 1, 3 }
  end)
  local stride = each_axis(x, function() return pick { 1, 1, 1, 2, 3 } end)
  return taps, { stride = stride, padding = padding, dilation = dilation }
end

local function random_groups(channels)
  local size = pick { channels, channels, channels, 1, 1, 2, 4, 8 }
  if size >= channels or channels % size ~= 0 then return 1, pick(CHANNELS) end
  return channels // size, channels // size * pick { size, size, size, 9 }
end

-- Each gives a layer for values like `x`, and the shapes of its parameters.
local layers = {}

function layers.convolution(x)
  local taps, options = random_window(x)
  local conv, groups, filters = ty[("conv%dd"):format(#taps)], random_groups(x:size(2))
  options.groups = groups
  local function layer(input, w, bias) return conv(input, w, bias, options):clamp(-2, 2) end
  return layer, { filters, x:size(2) // options.groups, table.unpack(taps) }, { filters }
end

function layers.padded(x)
  local convolution, w, bias = layers.convolution(x)
  local margins = each_axis(x, function() return { math.random(0, 2), math.random(0, 3) } end)
  margins = { { 0, 0 }, { 0, 0 }, table.unpack(margins) }
  return function(input, ...) return convolution(input:pad(margins), ...) end, w, bias
end

function layers.transposed(x)
  local taps, options = random_window(x)
  local conv, groups, filters = ty[("conv_transpose%dd"):format(#taps)], random_groups(x:size(2))
  options.groups = groups
  options.padding = each_axis(x, function(_, axis) return (taps[axis] - 1) // 2 end)
  if x:numel() > 4000 then options.stride = 1 end
  local function layer(input, w) return conv(input, w, nil, options):clamp(-2, 2) end
  return layer, { x:size(2), filters // options.groups, table.unpack(taps) }
end

function layers.largest(x)
  local size, stride, activate = pick { 2, 3 }, pick { 1, 2, 2, 3 }, pick { ty.relu, ty.neg }
  local pool = ty[("max_pool%dd"):format(x.ndim - 2)]
  return function(input) return pool(activate(input), size, { stride = stride, padding = 1 }) end
end

function layers.mean(x)
  local pool, axes = ty[("avg_pool%dd"):format(x.ndim - 2)], x.ndim - 2
  local options = { stride = pick { 1, 2 }, padding = 1 }
  return function(input) return pool(input, 2, options) * 2 ^ axes end
end

function layers.gate(x)
  local axes = each_axis(x, function(_, axis) return axis + 2 end)
  return function(input) return input * input:sum(axes, { keepdims = true }):clamp(-1, 1) end
end

function layers.excited(x)
  local gate, conv = layers.gate(x), ty[("conv%dd"):format(x.ndim - 2)]
  local ones = each_axis(x, function() return 1 end)
  local function layer(input, w) return conv(gate(input), w):clamp(-2, 2) end
  return layer, { pick { 8, 24 }, x:size(2), table.unpack(ones) }
end

function layers.join(x)
  local axis = math.random(2, x.ndim)
  return function(input) return ty.concat({ input:relu(), input }, axis) end
end

function layers.cut(x)
  local first = x:size(2) // 3 + 1
  return function(input) return input[{ {}, { first, -1 } }] end
end

function layers.shuffle(x)
  local groups = x:size(2) % 2 == 0 and 2 or 1
  local split = { x:size(1), groups, x:size(2) // groups, table.unpack(x.shape, 3) }
  local shape = x.shape
  return function(input) return input:reshape(split):transpose(2, 3):reshape(shape) end
end

function layers.skip(x) return ty.add, x.shape end

local KINDS = { "convolution", "convolution", "convolution", "transposed", "largest", "mean" }
table.move(
  { "gate", "join", "cut", "shuffle", "skip", "padded", "padded", "excited" },
  1,
  8,
  #KINDS + 1,
  KINDS
)

-- Gives a function of an image and parameters, with its gradients, and arguments for it.
local function random_network(seed)
  math.randomseed(seed)
  ty.seed(seed)
  local sizes = pick { { 150 }, { 9, 14 }, { 13, 7 }, { 1, 2 }, { 3, 5, 4 } }
  local x = whole { pick { 1, 2, 3 }, pick(CHANNELS), table.unpack(sizes) }
  local arguments, steps = { x }, {}
  for i = 1, 4 do
    local made = { layers[i % 3 == 1 and "convolution" or pick(KINDS)](x) }
    steps[i] = { layer = made[1], first = #arguments + 1, last = #arguments + #made - 1 }
    for k = 2, #made do
      arguments[#arguments + 1] = whole(made[k])
    end
    x = made[1](x, table.unpack(arguments, steps[i].first))
  end
  return function(...)
    local all, y = { ... }, ...
    for _, step in ipairs(steps) do
      y = step.layer(y, table.unpack(all, step.first, step.last))
    end
    if seed % 4 == 0 then return { y } end -- gradients keep values that would be fused away
    return { y, table.unpack(ty.gradients((y * y):sum(), all)) }
  end,
    arguments
end

local function in_dtype(list, dtype)
  return table.unpack(ty.map(function(x) return x:to(dtype) end, list))
end

local function two_layers(x, first, second)
  local y = ty.conv2d(x, first, nil, { padding = 1 }):relu()
  return ty.conv2d(y, second, nil, { padding = 1 })
end

local function program_of(fn, ...)
  local examples = { ... }
  return ty.program(function()
    local inputs = {}
    for i, example in ipairs(examples) do
      inputs[i] = ty.data("x" .. i, example.shape)
    end
    return fn(table.unpack(inputs))
  end)
end

describe("a network with its channels last", function()
  it("and its gradients equal those of f64, for random layers on each instruction set", function()
    for seed = 1, SEEDS do
      local network, arguments = random_network(seed)
      local wanted = ways.program(network, in_dtype(arguments, "f64"))
      ways.on_each_isa(function(isa)
        local run = ways.all[2 + (seed + #isa) % 3]
        local got = run.run(network, table.unpack(arguments))
        for i = 1, #wanted do
          local label = ("seed %d, result %d, %s, %s"):format(seed, i, isa, run.name)
          -- Some gradients grow beyond the whole numbers that f32 holds.
          local largest = wanted[i]:abs():max():item()
          local slack = largest > 2 ^ 18 and largest * 1e-5 or 0
          assert.all_close(wanted[i], got[i]:to "f64", { rtol = 0, atol = slack }, label)
        end
      end)
    end
  end)

  it("has the same bits on any number of threads #threads", function()
    for seed = 1, SEEDS // 2 do
      local network, arguments = random_network(seed)
      arguments = ty.map(function(x) return ty.randn(x.shape) / 4 end, arguments)
      local first
      for _, threads in ipairs { 1, 2, 7 } do
        local _ <close> = ty.config { threads = threads }
        local got = ways.program(network, table.unpack(arguments))
        first = first or got
        for i = 1, #got do
          assert.is_true(first[i]:tobytes() == got[i]:tobytes(), "seed " .. seed)
        end
      end
    end
  end)

  local x, first, second = whole { 2, 3, 6, 5 }, whole { 16, 3, 3, 3 }, whole { 24, 16, 3, 3 }
  local feed = { x1 = x, x2 = first, x3 = second }
  local wanted = two_layers(in_dtype({ x, first, second }, "f64")):to "f32"

  it("permutes only on the way in and out, unless the optimization is left out", function()
    local program = program_of(two_layers, x, first, second)
    local text = tostring(program:compiled())
    assert.equal(2, select(2, text:gsub("= convolve_last%(", "")))
    assert.equal(2, select(2, text:gsub("= permute%(", "")))
    local plain = program:optimize { without = { "channels_last" } }
    assert.is_nil(tostring(plain:compiled()):find "convolve_last")
    values.expect(wanted, plain:run(feed))
  end)

  local function padded_and_gated(image, a, b)
    local y = ty.conv2d(image:pad { { 0, 0 }, { 0, 0 }, { 0, 3 }, { 2, 1 } }, a)
    return ty.conv2d(
      y * y:sum({ 3, 4 }, { keepdims = true }),
      b[{ { 1, 8 }, {}, { 1, 1 }, { 1, 1 } }]
    )
  end
  local gated = padded_and_gated(in_dtype({ x, first, second }, "f64")):to "f32"

  it("pads, and multiplies by a gate, inside its convolutions", function()
    local program = program_of(padded_and_gated, x, first, second)
    local body = tostring(program:compiled()):match "^.-\n}"
    assert.is_nil(body:find "= concat%(" or body:find "= mul%(")
    values.expect(gated, program:run(feed))
  end)

  it("multiplies every group of a pointwise convolution by its gate", function()
    local image, mix = whole { 2, 32, 9, 9 }, whole { 32, 32, 1, 1 }
    for _, groups in ipairs { 2, 4, 8, 32 } do
      local weight = whole { 32, 32 // groups, 1, 1 }
      local function network(input, a, b)
        local y = ty.conv2d(input, a)
        return ty.conv2d(y * y:max({ 3, 4 }, { keepdims = true }), b, nil, { groups = groups })
      end
      local exact = network(in_dtype({ image, mix, weight }, "f64")):to "f32"
      ways.on_each_isa(
        function() values.expect(exact, ways.program(network, image, mix, weight)) end
      )
    end
  end)

  it("reads a mirrored image in a transposed convolution with a stride", function()
    local arguments = { whole { 1, 16, 2, 40 }, whole { 16, 16, 1, 1 }, whole { 16, 16, 4, 4 } }
    local function network(input, a, b)
      local mirrored = ty.conv2d(input, a)[{ {}, {}, {}, { -1, 1, step = -1 } }]
      return ty.conv_transpose2d(mirrored, b, nil, { stride = 2 })
    end
    local exact = network(in_dtype(arguments, "f64")):to "f32"
    values.expect(exact, ways.program(network, table.unpack(arguments)))
  end)

  local function scratch_path(extension)
    local stem = os.tmpname()
    finally(function()
      os.remove(stem .. extension)
      os.remove(stem)
    end)
    return stem .. extension
  end

  it("can be saved as it is compiled, and runs when it is loaded", function()
    local path = scratch_path ".tycho"
    ty.save(path, program_of(padded_and_gated, x, first, second):compiled())
    values.expect(gated, ty.load(path):run(feed))
  end)

  it("can be exported to ONNX after it is lowered or compiled #onnx", function()
    local path = scratch_path ".onnx"
    local program = program_of(
      function(...) return { y = padded_and_gated(...):max_pool2d(2) } end,
      x,
      first,
      second
    )
    for _, lowered in ipairs { program:lower(), program:compiled() } do
      ty.save(path, lowered)
      values.expect(gated:max_pool2d(2), ty.load(path):run(feed).y)
    end
  end)

  it("follows a weight that changes between runs", function()
    local weight = ty.param(second)
    local run = ways.compile(function(input) return two_layers(input, first, weight) end, { x })
    for factor = 1, 3 do
      weight:assign(second * factor)
      values.expect(wanted * factor, run(x))
      values.expect(wanted * factor, run(x))
    end
  end)

  it(
    "spreads a NaN of the weight over the padding, and keeps one of the image in its group",
    function()
      local weight = ty.param(ty.ones({ 16, 4, 3, 3 }):put({ 1, 1, 1, 1 }, 0 / 0))
      local dense = ty.param(ty.ones({ 8, 16, 3, 3 }):put({ 2, 1, 1, 1 }, 0 / 0))
      local function network(input, w, groups)
        local options = { padding = 9, dilation = 9, groups = groups }
        return ty.conv2d(input:max_pool2d(1), w, nil, options):isnan():sum { 1, 3, 4 }
      end
      local image = ty.ones { 1, 16, 4, 4 }
      local counts = ways.program(function(input) return network(input, dense, 1) end, image)
      assert.same({ 0, 16, 0, 0, 0, 0, 0, 0 }, counts:totable())
      image = image:put({ 1, 6, 2, 2 }, 0 / 0)
      counts = ways.program(function(input) return network(input, weight, 4) end, image)
      assert.same({ 16, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0 }, counts:totable())
    end
  )

  ---The fault must be the same after the program has been lowered or compiled.
  it("keeps a NaN of a transposed weight to the outputs that its tap reaches", function()
    for _, groups in ipairs { 1, 4, 16 } do
      local weight = ty.ones({ 16, 16 // groups, 3, 3 }):put({ 1, 1, 1, 1 }, 0 / 0)
      local function network(input, w)
        return ty.conv_transpose2d(input:max_pool2d(1), w, nil, { stride = 2, groups = groups })
      end
      local image = whole { 2, 16, 3, 4 }
      local exact = network(in_dtype({ image, weight }, "f64")):to "f32"
      assert.equal(2 * 3 * 4, exact:isnan():sum():item())
      values.expect(exact, network(image, weight))
      values.expect(exact, ways.program(network, image, weight))
    end
  end)

  local function failure(kind, tail, other)
    local program = ty.program(function()
      local y = two_layers(ty.data("x", { 2, 3, -1, -1 }), first, second)
      return tail(y, ty.data("other", { 2, 24, -1, -1 }))
    end)
    local inputs = { x = x, other = other or wanted }
    local err = faults.raises(kind, program.run, program, inputs)
    for _, again in ipairs { program:lower(), program:compiled():compiled() } do
      assert.equal(err.message, faults.raises(kind, again.run, again, inputs).message)
    end
    return err
  end

  it("names the line of a fault, with shapes and axes as the script has them", function()
    local narrow = ty.ones { 2, 24, 6, 4 }
    local err = failure("InvalidArgument", function(y, other) return (y + other):relu() end, narrow)
    faults.says(err, "f32[2, 24, 6, 5]", "f32[2, 24, 6, 4]")
    faults.at(err, "(y + other)")
    err = failure(
      "InvalidArgument",
      function(y, other) return ty.concat({ y, other }, 2) end,
      narrow
    )
    faults.says(err, "f32[2, 24, 6, 5]", "f32[2, 24, 6, 4]")
    err = failure("OutOfRange", function(y) return y[{ {}, {}, { 2, 9 } }] end)
    faults.says(err, "axis 3 of f32[2, 24, 6, 5]")
    faults.at(err, "{ 2, 9 }")
    err = failure("InvalidArgument", function(y) return y:conv2d(ty.ones { 8, 24, 7, 1 }) end)
    faults.says(err, "a window of size 7", "an axis of size 6")
    faults.at(err, "8, 24, 7, 1")
    err = failure("InvalidArgument", function(y) return y * ty.randn { 6, 4 } end)
    faults.says(err, "f32[2, 24, 6, 5] and f32[6, 4]")
  end)

  it("names the line at which a NaN begins", function()
    local _ <close> = ty.config { check_nan = true }
    local err = assert.fails_with({}, ways.program, function(input)
      local y = (ty.conv2d(input, first) - 100):sqrt()
      return ty.conv2d(y, second)
    end, x)
    faults.at(err, ":sqrt()")
  end)
end)
