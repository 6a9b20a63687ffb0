-- Convolution and its gradients against plain loops, at sizes that cross the kernel's blocks.
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

local function pair(option, default)
  option = option or default
  return type(option) == "table" and option or { option, option }
end

-- The places of the window along one axis: for each, the offset that each tap reads, if any.
local function places_along(case, axis)
  local size, taps, places = case.x[2 + axis], case.w[2 + axis], {}
  local stride, dilation = pair(case.options.stride, 1)[axis], pair(case.options.dilation, 1)[axis]
  local padding = pair(case.options.padding, 0)[axis]
  for start = -padding, size + padding - 1 - (taps - 1) * dilation, stride do
    local offsets = {}
    for tap = 0, taps - 1 do
      local at = start + tap * dilation
      if at >= 0 and at < size then offsets[tap] = at end
    end
    places[#places + 1] = offsets
  end
  return places
end

-- Calls `term` with the positions in the image and the weight of each product in one window.
local function each_term(case, first_channel, filter, rows, columns, term)
  for channel = 0, case.w[2] - 1 do
    for i, row in pairs(rows) do
      for j, column in pairs(columns) do
        local in_image = ((first_channel + channel) * case.x[3] + row) * case.x[4] + column
        term(in_image + 1, ((filter * case.w[2] + channel) * case.w[3] + i) * case.w[4] + j + 1)
      end
    end
  end
end

-- Gives the output, and the gradients by the image and the weight of its dot product with `dy`.
local function by_loops(case, x, w, dy)
  local y, dx, dw = {}, values.flat(x:zeros_like()), values.flat(w:zeros_like())
  x, w, dy = values.flat(x), values.flat(w), values.flat(dy)
  local down, across, at = places_along(case, 1), places_along(case, 2), 0
  local function term(i, k)
    y[at], dx[i], dw[k] = y[at] + x[i] * w[k], dx[i] + dy[at] * w[k], dw[k] + dy[at] * x[i]
  end
  for plane = 0, case.x[1] * case.w[1] - 1 do
    local slab = plane // (case.w[1] // (case.options.groups or 1))
    for _, rows in ipairs(down) do
      for _, columns in ipairs(across) do
        at = at + 1
        y[at] = 0
        each_term(case, slab * case.w[2], plane % case.w[1], rows, columns, term)
      end
    end
  end
  return { y, dx, dw }
end

local function all_three(options)
  return function(x, w, dy)
    local y = ty.conv2d(x, w, options)
    return { y, table.unpack(ty.gradients((y * dy):sum(), { x, w })) }
  end
end

local function operands_of(case, dtype)
  math.randomseed(1)
  local y = { case.x[1], case.w[1], #places_along(case, 1), #places_along(case, 2) }
  return values.noise(case.x, dtype), values.noise(case.w, dtype), values.noise(y, dtype)
end

local CASES = {
  { "many places", x = { 2, 2, 23, 19 }, w = { 7, 2, 3, 3 }, options = { padding = 1 } },
  { "many channels", x = { 2, 50, 5, 4 }, w = { 5, 50, 3, 3 }, options = { padding = { 1, 0 } } },
  { "many filters", x = { 2, 2, 4, 5 }, w = { 200, 2, 2, 2 }, options = {} },
  { "many taps", x = { 1, 2, 17, 16 }, w = { 2, 2, 15, 14 }, options = { padding = 1 } },
  { "many images", x = { 70, 1, 4, 4 }, w = { 2, 1, 3, 3 }, options = {} },
  { "a long row", x = { 1, 1, 1, 900 }, w = { 3, 1, 1, 4 }, options = { stride = 2 } },
  { "one tap", x = { 2, 6, 15, 15 }, w = { 4, 3, 1, 1 }, options = { groups = 2 } },
  { "one tap and a stride", x = { 2, 3, 6, 5 }, w = { 4, 3, 1, 1 }, options = { stride = 2 } },
  { "one of everything", x = { 1, 1, 1, 1 }, w = { 1, 1, 1, 1 }, options = {} },
  { "one place", x = { 2, 3, 2, 2 }, w = { 4, 3, 2, 2 }, options = {} },
  { "a group a channel", x = { 2, 40, 6, 6 }, w = { 40, 1, 3, 3 }, options = { groups = 40 } },
  {
    "a group a channel, and every option",
    x = { 2, 19, 7, 150 },
    w = { 19, 1, 2, 3 },
    options = { stride = 2, padding = { 3, 1 }, dilation = { 2, 3 }, groups = 19 },
  },
  { "windows all in padding", x = { 1, 2, 2, 3 }, w = { 2, 2, 2, 2 }, options = { padding = 4 } },
  {
    "every option",
    x = { 2, 4, 40, 33 },
    w = { 6, 2, 3, 2 },
    options = { stride = { 2, 3 }, padding = { 3, 2 }, dilation = { 2, 5 }, groups = 2 },
  },
}

describe("conv2d", function()
  for _, case in ipairs(CASES) do
    it("and its gradients match plain loops with " .. case[1], function()
      local x, w, dy = operands_of(case, "f32")
      local wanted = by_loops(case, x, w, dy)
      ways.on_each_isa(function(isa)
        for dtype, tolerance in pairs { f32 = 1e-4, f64 = 1e-12 } do
          local got = ways.program(all_three(case.options), x:to(dtype), w:to(dtype), dy:to(dtype))
          for i = 1, 3 do
            values.expect(wanted[i], got[i], tolerance, ("result %d, %s, %s"):format(i, dtype, isa))
          end
        end
      end)
    end)
  end

  it("and its gradients have the same bits on any number of threads #threads", function()
    local case = { x = { 3, 24, 18, 18 }, w = { 60, 24, 3, 3 }, options = { padding = 1 } }
    for _, dtype in ipairs { "f32", "f64" } do
      local operands, first = { operands_of(case, dtype) }, nil
      for _, threads in ipairs { 1, 2, 5 } do
        local _ <close> = ty.config { threads = threads }
        local got = ways.program(all_three(case.options), table.unpack(operands))
        first = first or got
        for i = 1, 3 do
          assert.is_true(first[i]:tobytes() == got[i]:tobytes())
        end
      end
    end
  end)

  it("gives zeros or nothing for empty operands", function()
    for _, case in ipairs {
      { x = { 0, 2, 3, 3 }, w = { 2, 2, 2, 2 }, options = {} },
      { x = { 2, 0, 3, 3 }, w = { 2, 0, 2, 2 }, options = {} },
      { x = { 2, 2, 3, 3 }, w = { 0, 2, 2, 2 }, options = {} },
      { x = { 2, 2, 0, 3 }, w = { 2, 2, 2, 2 }, options = { padding = 1 } },
    } do
      local x, w, dy = operands_of(case, "f32")
      for _, way in ipairs(ways.programs) do
        local got = way.run(all_three(case.options), x, w, dy)
        for i, like in ipairs { dy, x, w } do
          values.expect(like:zeros_like(), got[i])
        end
      end
    end
  end)

  it("takes the largest stride and padding", function()
    local most = (1 << 31) - 1
    local y =
      ty.conv2d(ty.ones { 1, 1, 1 }, ty.ones { 1, 1, 1, 1 }, { stride = most, padding = most })
    values.expect({ 0, 0, 0, 0, 1, 0, 0, 0, 0 }, y)
  end)

  it("shows its pairs in a program", function()
    local program = ty.program(function()
      local x = ty.data("x", { "batch", 1, 8, 8 })
      return ty.conv2d(x, ty.ones { 2, 1, 3, 3 }, { stride = { 2, 1 } })
    end)
    assert.matches("stride=[2, 1] : f32[batch, 2, 3, 6]", tostring(program), 1, true)
    for _, op in ipairs(program:ops()) do
      if op.name == "convolve" then assert.same({ 2, 1 }, op.attrs.stride) end
    end
  end)
end)
