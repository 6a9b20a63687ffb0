local expect = require "spec.training.expect"
local files = require "spec.support.files"
local ty = require "tycho"
local wire = require "spec.onnx.wire"

local floats, node = wire.floats, wire.node

local function load_trainable(path) return ty.load(path, { trainable = true }) end

describe("a model that is loaded to be trained", function()
  local model = {
    node "turned = Transpose(w)",
    node "h = MatMul(x, turned)",
    node "shared = Identity(var)",
    node "normal = BatchNormalization(h, scale, bias, mean, shared)",
    node "y = Mul(normal, half)",
    inputs = { wire.input("x", { "n", 2 }) },
    initializers = {
      floats("w", { 1, 2 }, 1, 2),
      floats("scale", { 1 }, 4),
      floats("bias", { 1 }, 0),
      floats("mean", { 1 }, 1),
      floats("var", { 1 }, 4),
      floats("half", {}, 0.5),
    },
  }

  it("has its weights as parameters, but not its statistics or its scalars", function()
    expect.keys("bias scale w", wire.load(model, load_trainable):variables())
    expect.keys("", wire.load(model, ty.load):variables())
  end)

  it("takes a step, and is saved with its new weights", function()
    local prog, feed = wire.load(model, load_trainable), { x = { { 3, 4 } } }
    local weights = prog:variables()
    local grads = ty.grad(function() return prog(feed).y end)(weights)
    expect.elements({ 3, 4 }, grads.w, 1e-4) -- y is (x . w - 1) / 2 * scale / 2 + bias / 2
    expect.elements({ 2.5 }, grads.scale, 1e-4)
    ty.optim.SGD(weights, { lr = 1 }):step(grads)
    local folder <close> = files.folder()
    ty.save(folder.path .. "/new.onnx", prog)
    local wanted = (3 * -2 + 4 * -2 - 1) / 2 * 1.5 / 2 - 0.5 / 2
    expect.elements({ wanted }, ty.load(folder.path .. "/new.onnx"):run(feed).y, 1e-3)
  end)

  it("must be one from ONNX", function()
    local folder <close> = files.folder()
    ty.save(folder.path .. "/x.npy", ty.ones { 1 })
    expect.refusal(
      "InvalidArgument",
      "unknown option 'trainable'",
      function() ty.load(folder.path .. "/x.npy", { trainable = true }) end
    )
  end)
end)
