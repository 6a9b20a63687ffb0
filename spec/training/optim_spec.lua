local expect = require "spec.training.expect"
local ty = require "tycho"

-- From PyTorch 2.16 in float64: w after each of three steps on `loss_of`, from `START`.
local START = { 1, -2, 0.5 }
local CASES = {
  {
    "SGD",
    "without momentum",
    { lr = 0.1 },
    { 0.745969769413, -1.758385316345, 0.212241743811 },
    { 0.523332807480, -1.563897712123, 0.029588931895 },
    { 0.332050410263, -1.408197796906, -0.082202868812 },
  },
  {
    "SGD",
    "with momentum",
    { lr = 0.1, momentum = 0.9 },
    { 0.745969769413, -1.758385316345, 0.212241743811 },
    { 0.294705599952, -1.346444496833, -0.229393498676 },
    { -0.266062042021, -0.863300757887, -0.632488265902 },
  },
  {
    "SGD",
    "with Nesterov's momentum",
    { lr = 0.1, momentum = 0.9, nesterov = true },
    { 0.517342561885, -1.540932101056, -0.046740686759 },
    { -0.050148041402, -1.058120467579, -0.434094444397 },
    { -0.560250520289, -0.651740676079, -0.552103732380 },
  },
  {
    "SGD",
    "with weight decay",
    { lr = 0.1, momentum = 0.9, weight_decay = 0.05 },
    { 0.740969769413, -1.748385316345, 0.209741743811 },
    { 0.282162328376, -1.320685943044, -0.234244564819 },
    { -0.284653207907, -0.821835574047, -0.636232189995 },
  },
  {
    "Adam",
    "by default",
    {},
    { 0.999000000004, -1.999000000004, 0.499000000003 },
    { 0.998000011927, -1.998000020695, 0.498000032108 },
    { 0.997000043700, -1.997000075838, 0.497000117697 },
  },
  {
    "Adam",
    "with other betas and eps",
    { lr = 0.1, betas = { 0.8, 0.9 }, eps = 0.01 },
    { 0.900392110378, -1.900412176207, 0.400346310444 },
    { 0.800961040578, -1.801168535422, 0.301315454561 },
    { 0.701844725240, -1.702542560933, 0.203489810242 },
  },
  {
    "Adam",
    "with weight decay",
    { lr = 0.1, weight_decay = 2.5 },
    { 0.900000000198, -1.900000000135, 0.400000000242 },
    { 0.800269751333, -1.800207696717, 0.300725071359 },
    { 0.701030888740, -1.700784262700, 0.202898041214 },
  },
}

local function curvature(w) return ty.tensor({ 1, 0.5, 2 }, w.dtype) end
local function loss_of(w) return (w * w * curvature(w) + w:sin()):sum() end

local STEPPERS = {
  eagerly = function(opt, w)
    return function() opt:step { w = 2 * w * curvature(w) + w:cos() } end
  end,
  ["in a program"] = function(opt, w)
    local prog = ty.program(function() opt:step(ty.gradients(loss_of(w), { w = w })) end)
    return function() prog:run() end
  end,
}

for _, case in ipairs(CASES) do
  describe(case[1] .. " " .. case[2], function()
    for _, how in ipairs { "eagerly", "in a program" } do
      it("takes PyTorch's steps " .. how, function()
        for dtype, tolerance in pairs { f32 = 1e-6, f64 = 1e-11 } do
          local w = ty.param(ty.tensor(START, dtype))
          local step = STEPPERS[how](ty.optim[case[1]]({ w = w }, case[3]), w)
          for i = 4, 6 do
            step()
            expect.elements(case[i], w, tolerance)
          end
        end
      end)
    end
  end)
end

describe("an optimizer", function()
  local one, w = ty.tensor(1.0), nil
  before_each(function() w = ty.param(ty.tensor(10.0)) end)

  it("follows a change of lr in eager steps", function()
    local opt = ty.optim.SGD(w, { lr = 1 })
    opt:step(one)
    opt.lr = opt.lr / 4
    opt:step(one)
    assert.equal(8.75, w:item())
  end)

  it("follows a variable lr in a program", function()
    local opt = ty.optim.SGD(w, { lr = ty.state(one) })
    local prog = ty.program(function() opt:step(one) end)
    prog:run()
    opt.lr:assign(opt.lr / 4)
    prog:run()
    assert.equal(8.75, w:item())
  end)

  it("shares its moments between eager steps and programs", function()
    local opt = ty.optim.SGD(w, { lr = 1, momentum = 0.5 })
    opt:step(one)
    ty.program(function() opt:step(one) end):run()
    opt:step(one)
    assert.equal(10 - 1 - 1.5 - 1.75, w:item())
  end)

  it("updates a parameter once though it is listed twice", function()
    local opt = ty.optim.SGD({ w, w }, { lr = 1 })
    ty.program(function() opt:step(ty.gradients(w * 3, { w, w })) end):run()
    assert.equal(7, w:item())
  end)

  it("refuses gradients that do not match its parameters, and changes nothing", function()
    local params = { alpha = w, weight = ty.param(one) }
    local opt = ty.optim.Adam(params, { lr = 1 })
    local function refuses(text, grads)
      expect.refusal("InvalidArgument", text, function() opt:step(grads) end)
    end
    refuses("the gradient of 'weight' is missing", { alpha = one })
    refuses("did you mean 'weight'", { alpha = one, wieght = one })
    refuses("no parameter 'extra'", { alpha = one, weight = one, extra = one })
    refuses("must be f32[], not f32[2]", { alpha = one, weight = ty.ones { 2 } })
    refuses("must be f32[], not f64[]", { alpha = one, weight = one:to "f64" })
    refuses("is the parameter itself", params)
    opt:step { alpha = one, weight = one }
    assert.near(9, w:item(), 1e-5) -- Adam's first step, and no later one, is lr long
  end)

  it("refuses bad parameters and options", function()
    local kind, SGD, Adam = "InvalidArgument", ty.optim.SGD, ty.optim.Adam
    expect.refusal(kind, "no parameters", function() SGD {} end)
    expect.refusal(kind, "made with ty.param", function() SGD { ty.state(one) } end)
    expect.refusal(kind, "SGD: lr", function() SGD(w, { lr = -1 }) end)
    expect.refusal(kind, "SGD: lr", function() SGD(w, { lr = false }) end)
    expect.refusal(kind, "needs a momentum", function() SGD(w, { nesterov = true }) end)
    expect.refusal(kind, "betas[2]", function() Adam(w, { betas = { 0.9, 1 } }) end)
    expect.refusal(kind, "unknown option 'momentum'", function() Adam(w, { momentum = 0.9 }) end)
    expect.refusal(kind, "opt:step(grads)", function() SGD(w).step(one) end)
  end)
end)
