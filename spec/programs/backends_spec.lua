-- Lowering to oneDNN. Eager calls, which never use it, give the expected values.
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local ty = require "tycho"
local values = require "spec.support.values"

local nn = ty.nn
local INF, NAN = math.huge, 0 / 0

local function lower(prog) return prog:lower { backend = "onednn" } end

local is_there, absence = pcall(lower, ty.program(function() end))
if not is_there then assert(absence.kind == "Unimplemented", tostring(absence)) end
local it_has = is_there and it or pending

---How many ops of this name oneDNN computes.
local function taken(prog, name)
  return select(2, tostring(prog):gsub("= " .. name .. "%([^\n]*<onednn, f32>", ""))
end

local function transfers(prog) return faults.ops_named(prog, "transfer") end

---Lowers `fn` of `x`, with a symbolic batch, and compares its results with those of an eager call.
local function agree(fn, x, tolerance)
  local shape = x.shape
  shape[1] = "batch"
  local lowered = lower(ty.program(function() return fn(ty.data("x", shape, x.dtype)) end))
  assert.is_true(lowered:verify())
  local got = { lowered:run { x = x } }
  for i, wanted in ipairs { fn(x) } do
    values.expect(wanted, got[i], tolerance or 1e-4, "result " .. i)
  end
  return lowered
end

local function weight(out, channels, size)
  size = size or 3
  return ty.randn { out, channels, size, size } / (size * math.sqrt(channels))
end

local function conv(x, w, bias) return ty.conv2d(x, w, bias, { padding = 1 }) end

before_each(function() ty.seed(1) end)

describe("the choice of a backend", function()
  it("refuses an unknown one, and lists those there are", function()
    local prog = ty.program(function() end)
    local err = faults.raises("Unimplemented", prog.lower, prog, { backend = "mkl" })
    faults.says(err, "no backend 'mkl'", "'cpu' and 'onednn'")
  end)

  if not is_there then
    it("names the package that is missing", function() faults.says(absence, "libdnnl-dev") end)
  end

  it_has("stays with a program until it is lowered to another", function()
    local w = weight(16, 16)
    local prog = ty.program(function() return conv(ty.data("x", { 1, 16, 4, 4 }), w) end)
    for _, lowered in ipairs { lower(prog), lower(prog):compiled(), lower(lower(prog)) } do
      assert.equal(1, taken(lowered, "convolve"))
      assert.equal(2, #transfers(lowered))
    end
    for _, plain in ipairs { prog:compiled(), lower(prog):lower { backend = "cpu" } } do
      assert.not_matches("onednn", tostring(plain))
      assert.not_matches("nChw", tostring(plain))
    end
  end)
end)

describe("oneDNN", function()
  it_has("convolves and pools along one and three axes, and stays in its layout", function()
    for axes, shape in pairs { [1] = { 2, 16, 24 }, [3] = { 2, 16, 8, 9, 10 } } do
      local layers = {}
      for i, name in ipairs { "Conv", "MaxPool", "AvgPool" } do
        local class = nn[name .. axes .. "d"]
        layers[i] = i == 1 and class(16, 20, 3, { padding = 1 }) or class(2)
      end
      local model, x = nn.Sequential(layers), ty.randn(shape)
      local lowered = agree(model, x)
      for _, op in ipairs { "convolve", "max_pool", "avg_pool" } do
        assert.equal(1, taken(lowered, op), op)
      end
      assert.equal(2, #transfers(lowered))
      local gradients = ty.grad(
        function(p) return ty["conv" .. axes .. "d"](p[1], p[2]):sin():sum() end
      )
      lowered = agree(
        function(a) return table.unpack(gradients { a, layers[1].weight }) end,
        x,
        1e-3
      )
      assert.equal(1, taken(lowered, "convolve_to_weight"))
    end
  end)

  it_has("convolves, with both gradients", function()
    for _, case in ipairs {
      { { 2, 16, 9, 8 }, { 32, 16, 3, 3 }, { padding = 1 } },
      { { 3, 19, 7, 10 }, { 21, 19, 3, 2 }, { stride = { 2, 1 }, padding = { 1, 0 } } },
      { { 2, 32, 6, 6 }, { 32, 16, 3, 3 }, { groups = 2 } },
      { { 2, 16, 6, 6 }, { 16, 1, 3, 3 }, { groups = 16, padding = 1 } },
      { { 2, 16, 5, 5 }, { 48, 16, 1, 1 }, {} },
      { { 2, 128, 6, 6 }, { 128, 128, 3, 3 }, { padding = 1 } }, -- is cut by images and channels
    } do
      local w = ty.randn(case[2]) / 16
      local function y_of(t) return ty.conv2d(t[1], t[2], nil, case[3]) end
      local lowered = agree(function(x)
        local both = ty.grad(function(t) return y_of(t):sin():sum() end) { x, w }
        return y_of { x, w }, both[1], both[2]
      end, ty.randn(case[1]))
      assert.is_true(taken(lowered, "convolve") > 0)
      if not case[3].stride then -- which oneDNN has a kernel for on some processors only
        assert.equal(1, taken(lowered, "convolve_to_image"))
        assert.equal(1, taken(lowered, "convolve_to_weight"))
      end
    end
  end)

  it_has("pools plain and blocked images as the CPU does", function()
    local w = weight(11, 3)
    for _, options in ipairs {
      {},
      { stride = 2, padding = 1 },
      { stride = { 2, 3 }, ceil_mode = true },
    } do
      local lowered = agree(function(x)
        local y = conv(x, w)
        local inner = { stride = options.stride, padding = 1, count_include_pad = false }
        return x:max_pool2d(3, options),
          y:max_pool2d(3, options),
          y:avg_pool2d(3, options),
          x:avg_pool2d(3, inner)
      end, ty.randn { 2, 3, 8, 10 })
      assert.same({ 2, 2 }, { taken(lowered, "max_pool"), taken(lowered, "avg_pool") })
    end
  end)

  it_has("multiplies matrices of any strides, in batches too", function()
    local w, stack = ty.param(ty.randn { 300, 7 }), ty.randn { 2, 1, 7, 3 }
    local lowered = agree(
      function(x)
        return x:matmul(w:transpose(1, 2)),
          x:transpose(1, 2):matmul(x),
          x[{ { 1, 6 } }]:reshape({ 3, 2, 7 }):matmul(stack),
          x:flip(2):matmul(stack[1][1])
      end,
      ty.randn { 259, 7 }
    )
    assert.equal(4, taken(lowered, "matmul"))
  end)

  it_has("leaves other dtypes and settings to the CPU's kernels", function()
    local w = weight(16, 16)
    local wide = agree(
      function(x) return conv(x, w:to "f64"):max_pool2d(2):matmul(x[1][1][{ { 1, 2 } }]) end,
      ty.randn({ 1, 16, 4, 4 }, "f64"),
      0
    )
    assert.not_matches("onednn", tostring(wide))
    local odd = agree(function(x)
      local y = conv(x, w)
      return y:max_pool2d(2, { dilation = 2 }),
        y:avg_pool2d(3, { stride = 2, padding = 1, ceil_mode = true })
    end, ty.randn { 1, 16, 6, 6 })
    assert.same(
      { 1, 0, 0 },
      { taken(odd, "convolve"), taken(odd, "max_pool"), taken(odd, "avg_pool") }
    )
  end)

  it_has("treats NaN, infinities and huge numbers as the CPU does", function()
    local first, second = weight(11, 3):abs(), weight(5, 11):abs()
    local function network(x)
      local y = conv(x, first)
      return x:max_pool2d(2), x:avg_pool2d(2), y:relu():max_pool2d(2), conv(y, second)
    end
    for _, odd in ipairs { NAN, INF, -INF } do
      agree(network, ty.randn({ 2, 3, 8, 8 }):put({ 2, 1, { 1, 2 }, { 1, 2 } }, odd))
      agree(network, ty.randn({ 2, 3, 8, 8 }):put({ 2, 3, 8, 7 }, odd))
      local w = first:put({ 1, 1, 1, 1 }, odd) -- it meets the padding
      agree(function(x) return conv(x, w) end, ty.rand { 1, 3, 4, 4 })
    end
    agree(function(x) return x:avg_pool2d(2) end, ty.full({ 1, 1, 2, 2 }, 3e38))
  end)

  it_has("takes batches and images of any size, empty ones too", function()
    local w, b = weight(9, 3), ty.randn { 9 }
    local function network(x) return conv(x, w, b):relu():max_pool2d(2, { padding = 1 }) end
    local lowered =
      lower(ty.program(function() return network(ty.data("x", { "n", 3, "h", "w" })) end))
    assert.equal(1, taken(lowered, "convolve"))
    for _, shape in ipairs { { 1, 3, 1, 1 }, { 7, 3, 5, 20 }, { 0, 3, 4, 4 }, { 1, 3, 2, 9 } } do
      local x = ty.randn(shape)
      values.expect(network(x), lowered:run { x = x }, 1e-5)
    end
  end)

  it_has("takes sizes that depend on data", function()
    local w = weight(9, 16)
    local lowered = agree(
      function(x) return conv(x[x:sum({ 2, 3, 4 }):gt(0)]:transpose(3, 4), w):relu():avg_pool2d(2) end,
      ty.rand { 3, 16, 4, 6 } * ty.tensor({ 1, -1, 1 }):reshape { 3, 1, 1, 1 }
    )
    assert.equal(1, taken(lowered, "convolve"))
  end)

  it_has("sees a new value of a weight", function()
    local layer, x = nn.Conv2d(16, 16, 3), ty.randn { 1, 16, 3, 3 }
    local lowered = lower(ty.program(function() return layer(ty.data("x", x.shape)) end))
    local double = ty.program(function() layer.weight:assign(layer.weight * 2) end)
    for _ = 1, 3 do
      values.expect(layer(x), lowered:run { x = x }, 1e-4)
      double:run()
    end
  end)

  it_has("gives the same bits on any number of threads #threads", function()
    local model = nn.Sequential {
      nn.Conv2d(32, 128, 3),
      ty.relu,
      nn.AvgPool2d(2),
      nn.Flatten(),
      nn.Linear(128 * 25, 300),
    }
    local x, first = ty.randn { 4, 32, 12, 12 }, nil
    local lowered = lower(ty.program(function()
      local y = model(ty.data("x", x.shape))
      return y, ty.gradients(y:sin():sum(), model)["1.weight"]
    end))
    for _, threads in ipairs { 1, 2, 5 } do
      local _ <close> = ty.config { threads = threads }
      local y, gradient = lowered:run { x = x }
      first = first or y:tobytes() .. gradient:tobytes()
      assert.is_true(first == y:tobytes() .. gradient:tobytes())
    end
  end)

  it_has(
    "loads on first use, does the work, reorders a weight once, and starts no thread",
    function()
      local folder <close> = files.folder()
      folder:write(
        "run.lua",
        [[
      local ty = require "tycho"
      local function own(name) return io.open("/proc/self/" .. name):read "a" end
      local w, m = ty.param(ty.randn { 32, 32, 3, 3 }), ty.randn { 10, 64 }
      local prog = ty.program(function()
        return ty.data("x", { 4, 32, 22, 22 }):conv2d(w):max_pool2d(2):matmul(m)
      end)
      local feed = { x = ty.randn { 4, 32, 22, 22 } }
      prog:run(feed)
      print("loaded: " .. tostring(own("maps"):find "libdnnl" ~= nil))
      local lowered = prog:lower { backend = "onednn" }
      lowered:run(feed)
      print "again"
      lowered:run(feed)
      print(own("status"):match "Threads:%s*%d+")
    ]]
      )
      local output = folder:run( -- when it is verbose, oneDNN starts OpenCL's drivers to list them
        "OCL_ICD_VENDORS=none.icd ONEDNN_VERBOSE=1 OMP_NUM_THREADS=4 TYCHO_THREADS=1 "
          .. files.tycho
          .. " run.lua"
      )
      local first, second = output:match "^(.*)again(.*)$"
      faults.says(first, "loaded: false", "exec,cpu,reorder")
      faults.says(second, "exec,cpu,convolution", "exec,cpu,pooling", "exec,cpu,matmul")
      assert.not_matches("reorder", second)
      assert.matches("Threads:%s*1\n", second)
    end
  )

  it_has("is named in a failure, with the user's line", function()
    local w = weight(16, 16)
    local lowered = lower(ty.program(function()
      local y = ty.data("x", { 1, 16, "h", "w" }):conv2d(w)
      return y:conv2d(w):relu() -- the second
    end))
    local err =
      faults.raises("InvalidArgument", lowered.run, lowered, { x = ty.ones { 1, 16, 4, 4 } })
    faults.at(err, "the second")
    faults.says(err, "does not fit", "convolve <onednn, f32>")
    local x = ty.randn { 1, 16, 5, 5 }
    values.expect(x:conv2d(w):conv2d(w):relu(), lowered:run { x = x }, 1e-4)
  end)
end)

describe("transfers", function()
  it_has("stand only at the ends of a chain, with the origin of the op that they serve", function()
    local w, b = weight(20, 20), ty.randn { 20 }
    local lowered = agree(function(x)
      local y = x:conv2d(w, b, { padding = 1 }):relu() -- in
      y = conv(y:max_pool2d(2), w, b) + y:avg_pool2d(2)
      return y:conv2d(w, nil, { padding = 1 }) -- out
    end, ty.randn { 2, 20, 6, 6 })
    local made = transfers(lowered)
    assert.equal(2, #made)
    faults.at(made[1], "-- in")
    faults.at(made[2], "-- out")
    assert.matches("f32%[batch, 20, 3, 3%]{nChw%d+c}", tostring(lowered))
  end)

  it_has("are made once for all who need them", function()
    local a, b = weight(16, 16), weight(16, 16)
    local lowered = agree(function(x)
      local y = conv(x, a) + conv(x, b) + x
      return y:sum(), y:tanh(), y
    end, ty.randn { 2, 16, 4, 4 })
    assert.equal(2, #transfers(lowered))
    assert.equal(2, #transfers(lowered)[1].origins - 1) -- two convolutions and the sum with x
  end)

  it_has("round a narrow dtype after each call, without leaving the layout", function()
    for dtype, tolerance in pairs { f16 = 2e-3, bf16 = 2e-2 } do
      local w = weight(12, 16):to(dtype)
      local lowered = agree(
        function(x) return conv(x, w):relu():max_pool2d(2) end,
        ty.randn({ 2, 16, 4, 4 }):to(dtype),
        tolerance
      )
      assert.same(
        { 1, 1, 2 },
        { taken(lowered, "convolve"), taken(lowered, "max_pool"), #transfers(lowered) }
      )
    end
  end)

  it_has("are not made for a tuple that only passes values on", function()
    local w = weight(16, 16)
    local lowered = agree(
      function(x) return conv(ty.tuple({ x, conv(x, w) }):pick(2), w) end,
      ty.randn { 1, 16, 4, 4 }
    )
    assert.equal(2, #transfers(lowered))
    local x = ty.randn { 1, 16, 4, 4 }
    local whole =
      lower(ty.program(function() return ty.tuple { conv(ty.data("x", x.shape), w) } end))
    values.expect(conv(x, w), whole:run({ x = x }):pick(1), 1e-4)
  end)

  it_has("adapt named values that are fetched, fed or returned", function()
    local w, x = weight(20, 20), ty.randn { 2, 20, 4, 4 }
    local lowered = lower(ty.program(function()
      local hidden = conv(ty.data("x", { "n", 20, 4, 4 }), w):named "hidden"
      return conv(hidden, w):named "y"
    end))
    assert.equal("y", lowered:outputs()[1].name)
    local got = lowered:run({ x = x }, { fetch = { "hidden", "y" } })
    values.expect(conv(x, w), got.hidden, 1e-4)
    values.expect(conv(conv(x, w), w), got.y, 1e-4)
    values.expect(conv(x, w), lowered:run { hidden = x }, 1e-4)
  end)

  it_has("make plain what is stored in variables", function()
    local w, x = weight(20, 20), ty.randn { 1, 20, 4, 4 }
    local a, b = ty.state(x), ty.state(x)
    lower(ty.program(function()
      a:assign(conv(a, w))
      b:assign(conv(a, w))
    end)):run()
    values.expect(conv(x, w), a:detach(), 1e-4)
    values.expect(conv(conv(x, w), w), b:detach(), 1e-4)
  end)

  it_has("stay outside a loop that carries or captures blocked images", function()
    local w, v = weight(20, 20), weight(20, 20)
    local lowered = agree(function(x)
      local _, y = ty.while_loop(
        function(i) return i:lt(3) end,
        function(i, h) return i + 1, (conv(h, w) + conv(x, v) + h):relu() end,
        0,
        x
      )
      return y
    end, ty.randn { 2, 20, 4, 4 })
    assert.equal(2, taken(lowered, "convolve"))
    assert.equal(2, #transfers(lowered))
    for _, op in ipairs(faults.ops_named(lowered, "while")[1].blocks[2]) do
      assert.not_equal("transfer", op.name)
    end
  end)

  it_has("stay outside a loop that wants blocked images plain, or in both layouts", function()
    local w = weight(20, 20)
    local lowered = agree(function(x)
      local y = conv(x, w)
      local _, a, b = ty.while_loop(
        function(i) return i:lt(3) end,
        function(i, a, b) return i + 1, a:tanh() * y, conv(b, w) + y end,
        0,
        conv(y, w),
        y
      )
      return a, b
    end, ty.randn { 2, 20, 4, 4 })
    for _, op in ipairs(faults.ops_named(lowered, "while")[1].blocks[2]) do
      assert.not_equal("transfer", op.name)
    end
  end)

  it_has("are made inside a loop that needs both layouts, and in its gradient", function()
    local w = weight(20, 20)
    agree(
      ty.grad(function(x)
        local _, y = ty.while_loop(
          function(i) return i:lt(2) end,
          function(i, h) return i + 1, conv(h:tanh(), w) + conv(h, w) end,
          0,
          x
        )
        return y:sin():sum()
      end),
      ty.randn { 2, 20, 4, 4 }
    )
  end)

  it_has("are not made around branches that keep the layout", function()
    local w = weight(20, 20)
    for _, sign in ipairs { 1, -1 } do
      local lowered = agree(function(x)
        local y = conv(x, w)
        local chosen = ty.cond(
          x:sum():gt(0),
          function() return conv(y, w) end,
          function() return y:max_pool2d(1) end
        )
        return conv(chosen, w)
      end, ty.rand { 1, 20, 4, 4 } * sign)
      assert.equal(2, #transfers(lowered))
    end
  end)
end)
