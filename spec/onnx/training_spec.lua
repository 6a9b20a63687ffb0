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

  it("trains just the initializers that are listed", function()
    local function load(names)
      return wire.load(model, function(path) return ty.load(path, { trainable = names }) end)
    end
    expect.keys("half w", load({ "w", "half" }):variables())
    expect.refusal("NotFound", "no float initializer 'halt'", function() load { "halt" } end)
  end)

  it("has the parameters of the program that Tycho exported, and no others", function()
    local net = ty.nn.Sequential { ty.nn.LayerNorm(2), ty.nn.BatchNorm1d(2) }
    local gain, offsets = ty.param(ty.tensor(2.0)), ty.tensor { 0.25, 0.5 }
    net:eval()
    local prog = ty.program(
      function() return net[1](net(ty.data("x", { 1, 2 }))) * gain + offsets end
    )
    local folder <close> = files.folder()
    ty.save(folder.path .. "/own.onnx", prog)
    local counts = { [0] = 0, 0 }
    for _, weight in pairs(load_trainable(folder.path .. "/own.onnx"):variables()) do
      counts[weight.ndim] = counts[weight.ndim] + 1
    end
    assert.same({ [0] = 1, 4 }, counts)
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

local X = { wire.input("x", { 3, 2 }) }
local MATRIX, ONES, ZEROS =
  floats("w", { 2, 2 }, 1, 2, 3, 4), floats("ones", { 2 }, 1, 1), floats("zeros", { 2 }, 0, 0)

local function trains(names, model)
  model.inputs = X
  local prog, feed = wire.load(model, load_trainable), { x = { { 1, 2 }, { 3, 5 }, { -1, 0 } } }
  expect.keys(names, prog:variables())
  assert.is_true(ty.allclose(wire.load(model):run(feed).y, prog:run(feed).y))
  return prog, feed
end

local function named(name, text) return node(text) .. wire.field(3, name) end

describe("the weights of a model", function()
  it("are not its scales, eps, masks, statistics or tables of sines", function()
    local sines = { 0, 1, math.sin(1), math.cos(1), math.sin(2), math.cos(2) }
    trains("offset pos w", {
      node "a = Sub(x, centre)",
      node "b = Add(a, table)",
      node "c = Add(b, pos)",
      node "d = MatMul(c, w)",
      node "e = Add(d, offset)",
      node "f = Mul(e, scale)",
      node "g = Add(f, tiny)",
      node "h = Mul(g, lower)",
      node "i = Mul(h, running_var)",
      node "j = Add(i, hidden)",
      node "k = Add(j, open)",
      node "y = Softmax(k)",
      initializers = {
        MATRIX,
        floats("centre", { 2 }, 0.4, 0.5),
        floats("table", { 3, 2 }, table.unpack(sines)),
        floats("pos", { 3, 2 }, 0, 0, 0, 0, 0, 0),
        floats("offset", { 1 }, 0.5),
        floats("scale", { 1 }, 0.125),
        floats("tiny", { 1, 1 }, 1e-5),
        floats("lower", { 3, 2 }, 1, 0, 1, 1, 1, 1),
        floats("running_var", { 2 }, 2, 3),
        floats("hidden", { 3, 2 }, 0, -math.huge, 0, 0, 0, 0),
        floats("open", { 3, 2 }, 0, 0, 0, 0, 0, 0),
      },
    })
  end)

  it("are untied where one name stands for equal fresh ones, but not for its statistics", function()
    local prog, feed = trains("ones ones_2 zeros zeros_2", {
      node "a = LayerNormalization(x, ones, zeros)",
      node "y = BatchNormalization(a, ones, zeros, zeros, ones)",
      initializers = { ONES, ZEROS },
    })
    local weights = prog:variables()
    weights.zeros_2:assign(ty.tensor { 10.0, 20 })
    expect.elements({ 9, 21, 9, 21, 9, 21 }, prog:run(feed).y, 1e-3)
  end)

  it(
    "stay tied in a layer that is used twice",
    function()
      trains("w zeros", {
        node "a = Gemm(x, w, zeros)",
        node "y = Gemm(a, w, zeros)",
        initializers = { MATRIX, ZEROS },
      })
    end
  )

  it("are tied to a transposed copy", function()
    local prog, feed = trains("w", {
      node "a = MatMul(x, w)",
      node "y = MatMul(a, turned)",
      initializers = { MATRIX, floats("turned", { 2, 2 }, 1, 3, 2, 4) },
    })
    prog:variables().w:assign(ty.tensor { { 0.0, 2 }, { 0, 0 } })
    expect.elements({ 4, 0, 12, 0, -4, 0 }, prog:run(feed).y, 0)
  end)

  it("follow the Identity nodes of PyTorch's older exporter", function()
    local matrix = floats("onnx::MatMul_1", { 2, 2 }, 1, 2, 3, 4)
    trains("b.weight ones onnx::MatMul_1 onnx::MatMul_3", {
      node "b.weight = Identity(ones)",
      node "onnx::MatMul_2 = Identity(onnx::MatMul_1)",
      node "onnx::MatMul_3 = Identity(onnx::MatMul_1)",
      named("/a/Mul", "a = Mul(x, ones)"),
      named("/b/Mul", "b = Mul(a, b.weight)"),
      named("/tied/Mul", "c = Mul(b, ones)"),
      named("/f/MatMul", "d = MatMul(c, onnx::MatMul_1)"),
      named("/f_1/MatMul", "e = MatMul(d, onnx::MatMul_2)"),
      named("/copy/MatMul", "y = MatMul(e, onnx::MatMul_3)"),
      initializers = { ONES, matrix },
      producer = "pytorch",
    })
  end)

  it("follow the notes of torch.export", function()
    local function given(text, arguments)
      return node(text)
        .. wire.note(9, "pkg.torch.onnx.fx_node", ("%%y = call(%s)"):format(arguments))
    end
    local function folded(name, sources)
      return wire.field(1, name) .. wire.note(4, "pkg.onnxscript.optimizer.folded_from", sources)
    end
    local signature = {
      "p_a: PARAMETER target='ones'",
      "p_b: PARAMETER target='b.weight'",
      "p_f: PARAMETER target='f.weight'",
      "p_g: PARAMETER target='g.weight'",
      "p_t: PARAMETER target='temperature'",
      "b_k: BUFFER target='kept' persistent=True",
    }
    trains("b.weight ones temperature w w_2", {
      given("a = LayerNormalization(x, ones)", "%x, %p_a"),
      given("b = LayerNormalization(a, ones)", "%a, %p_b"),
      given("c = LayerNormalization(b, ones)", "%b"),
      given("d = MatMul(c, w)", "%c, %p_f"),
      given("e = MatMul(d, w)", "%d, %p_g"),
      given("f = MatMul(e, w)", "%e, %p_f"),
      given("g = Add(f, kept)", "%f, %b_k"),
      given("h = Add(g, part)", "%g, %part"),
      given("y = Mul(h, temperature)", "%h, %p_t"),
      initializers = {
        ONES,
        MATRIX,
        floats("kept", { 2 }, 3, 4),
        floats("part", { 2 }, 5, 6),
        floats("temperature", {}, 2),
      },
      declared = { folded("w", "['f.weight']"), folded("part", "['kept', 'val_1']") },
      notes = wire.note(
        16,
        "pkg.torch.export.ExportedProgram.graph_signature",
        table.concat(signature, "\n")
      ),
    })
  end)
end)
