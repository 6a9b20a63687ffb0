local expect = require "spec.training.expect"
local ty = require "tycho"

describe("rms_norm", function()
  local x = ty.tensor { { 1, 7 }, { -5, 5 } } -- the mean square of each row is 25

  it("divides each row by its root mean square, then scales", function()
    expect.elements({ 0.2, 1.4, -1, 1 }, ty.rms_norm(x), 1e-6)
    expect.elements({ 0.2, 2.1, -1, 1.5 }, ty.rms_norm(x, ty.tensor { 2, 3 }, { eps = 75 }), 1e-6)
  end)

  it("takes as many axes as the weight has", function()
    local y = ty.rms_norm(ty.tensor { { 0, 0 }, { 0, 6 } }, ty.ones { 2, 2 })
    expect.elements({ 0, 0, 0, 2 }, y, 1e-6)
  end)

  it("adds the machine epsilon of the dtype by default", function()
    expect.elements({ math.sqrt(2 / 3) }, ty.rms_norm(ty.tensor({ 2 ^ -11 }, "f32")), 1e-6)
    expect.elements({ math.sqrt(1 / 2) }, ty.rms_norm(ty.tensor({ 2 ^ -26 }, "f64")), 1e-12)
  end)

  it("refuses a weight of another shape, a scalar, and an eps with axes", function()
    local kind = "InvalidArgument"
    expect.refusal(
      kind,
      "the weight f32[3] does not match",
      function() x:rms_norm(ty.ones { 3 }) end
    )
    expect.refusal(kind, "has no axis to normalise", function() ty.tensor(1.0):rms_norm() end)
    expect.refusal(kind, "eps must be a number", function() x:rms_norm { eps = x } end)
  end)
end)
