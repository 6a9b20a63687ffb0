local faults = require "spec.support.faults"
local files = require "spec.support.files"
local onnx = require "tycho.onnx"
local ty = require "tycho"
local values = require "spec.support.values"
local wire = require "spec.onnx.wire"

local field, input, node = wire.field, wire.input, wire.node
local X = { input("x", { "n" }) }

local function refuses(kind, model, ...)
  local err = faults.raises(kind, wire.load, model)
  assert.matches("^load: /.*/model%.onnx: ", err.message)
  faults.says(err.message, ...)
  return err
end

describe("an imported model", function()
  local affine = {
    node "scaled = Mul(x, w)",
    node "y = Tanh(scaled)",
    node "copy = Identity(y)",
    inputs = { input("x", { "batch", 2 }), input("w", { 2 }) },
    initializers = { wire.floats("w", { 2 }, 2, 0), wire.tensor("unused", 8, {}, field(6, "text")) },
    outputs = { "y", "copy", "w", "x" },
  }

  it(
    "takes no feed for an initializer that is listed as an input",
    function()
      assert.same({ { name = "x", shape = { -1, 2 }, dtype = "f32" } }, wire.load(affine):inputs())
    end
  )

  it("gives its outputs by name, for any batch", function()
    local prog = wire.load(affine)
    local out = prog:run { x = { { 0.5, 3 } } }
    values.expect({ 0.761594, 0 }, out.y, 1e-6)
    values.expect(out.y, out.copy)
    assert.same({ { 2, 0 }, { { 0.5, 3 } } }, { out.w:totable(), out.x:totable() })
    assert.same({ 5, 2 }, prog:run({ x = ty.ones { 5, 2 } }).y.shape)
  end)

  it("is fused, and its inner values can be fetched", function()
    local prog = wire.load(affine)
    assert.equal(1, #faults.ops_named(prog:compiled(), "fused"))
    assert.same(
      { { 8, 0 } },
      prog:run({ x = { { 4, 4 } } }, { fetch = { "scaled" } }).scaled:totable()
    )
  end)

  it("ties sizes that have one name, but not those called '?'", function()
    local function model(size)
      return wire.load {
        node "y = Concat(a, b)" .. field(5, wire.int("axis", 0)),
        inputs = { input("a", { size }), input("b", { size }) },
      }
    end
    local feed, tied = { a = { 1 }, b = { 2, 3 } }, model "n"
    faults.raises("InvalidArgument", tied.run, tied, feed)
    assert.same({ 1, 2, 3 }, model("?"):run(feed).y:totable())
  end)

  it("keeps no tensor of a shape in the program", function()
    local prog = wire.load {
      node "shape = Shape(x)",
      node "n = Gather(shape, zero)",
      node "rows = Unsqueeze(n, axes)",
      node("new = Concat(rows, open)", wire.int("axis", 0)),
      node "y = Reshape(x, new)",
      inputs = { input("x", { "batch", 2, 3 }) },
      initializers = {
        wire.integers("zero", {}, { 0 }),
        wire.integers("axes", { 1 }, { 0 }),
        wire.integers("open", { 1 }, { -1 }),
      },
    }
    local names = ty.map(function(op) return op.name end, prog:ops())
    assert.same({ "input", "size", "reshape", "yield" }, names)
    faults.says(prog, "f32[batch, 6]")
  end)

  it("computes what follows from constants once, but leaves what is large to the run", function()
    local function model(size)
      return wire.load {
        node "zeros = ConstantOfShape(shape)",
        node "y = Exp(zeros)",
        initializers = { wire.integers("shape", { 1 }, { size }) },
      }
    end
    assert.equal(0, #faults.ops_named(model(3), "exp"))
    assert.same({ 1, 1, 1 }, model(3):run().y:totable())
    local before = ty.memory().allocated
    assert.equal(1, #faults.ops_named(model(1 << 28), "exp"))
    assert.is_true(ty.memory().allocated - before < 1 << 20)
  end)

  it("does not fail for a constant in a branch that is not taken", function()
    local prog = wire.load {
      node(
        "y = If(c)",
        wire.subgraph("then_branch", { node "y = Div(one, zero)" }),
        wire.subgraph("else_branch", { node "y = Neg(one)" })
      ),
      inputs = { input("c", {}, wire.BOOL) },
      initializers = { wire.integers("one", {}, { 1 }), wire.integers("zero", {}, { 0 }) },
    }
    assert.equal(-1, prog:run({ c = false }).y:item())
    local err = faults.raises("InvalidArgument", prog.run, prog, { c = true })
    faults.says(err, "division by zero", "model.onnx:2 in Div node", "model.onnx:1 in If node")
  end)

  it("makes a sparse initializer dense", function()
    local sparse = field(1, wire.floats("y", { 2 }, 5, 7))
      .. field(2, wire.integers("", { 2, 2 }, { 0, 1, 1, 0 }))
      .. field(3, { 2, 2 })
    assert.same({ { 0, 5 }, { 7, 0 } }, wire.load({ sparse = { sparse } }):run().y:totable())
  end)

  it("draws afresh on each run", function()
    local prog = wire.load {
      node "y = RandomUniformLike(x)",
      node "z = Bernoulli(y)",
      inputs = X,
      outputs = { "y", "z" },
    }
    local feed = { x = ty.zeros { 4000 } }
    local out = prog:run(feed)
    values.expect({ 0.5, 0.5 }, ty.stack { out.y:mean(), out.z:mean() }, 0.03)
    assert.is_false(out.y == prog:run(feed).y)
  end)

  it("can be loaded while a program is built", function()
    local inner
    local outer = ty.program(function()
      inner = wire.load(affine)
      return ty.data("x", {}) + 1
    end)
    assert.equal(3, outer:run({ x = 2 }):item())
    assert.same({ 2, 0 }, inner:run({ x = { { 0, 0 } } }).w:totable())
  end)
end)

describe("an error in a model", function()
  it("names the node when it runs, with ONNX's indices", function()
    local prog = wire.load {
      node "twice = Add(x, x)",
      node "y = Gather(twice, at)",
      inputs = { X[1], input("at", { 1 }, wire.INT64) },
    }
    local err = faults.raises("OutOfRange", prog.run, prog, { x = { 1, 2 }, at = { -3 } })
    faults.says(
      err,
      "model.onnx:2: ",
      "index -3",
      "0..1",
      "y = Gather(twice, at)",
      "in Gather node 'make_y'"
    )
    assert.equal("make_y", err.layer)
  end)

  it("names the node, and the line of the call, when it is loaded", function()
    local model = { node "y = MatMul(x, x)", inputs = { input("x", { 2, 3 }) } }
    local err = refuses("InvalidArgument", model, "node 1 'make_y' (MatMul)", "inner sizes differ")
    faults.at(err, "onnx.load")
  end)

  it("lists all unsupported ops at once, those in branches too", function()
    local branch = { node "y = Inner(x)" }
    refuses("Unimplemented", {
      node "a = StringSplit(x)",
      node "b = com.example.Relu(a)",
      node("y = If(b)", wire.subgraph("then_branch", branch)),
      inputs = X,
    }, "Inner (node 4 'make_y'), StringSplit (node 1 'make_a'), com.example.Relu (node 2 'make_b')")
  end)

  for _, case in ipairs {
    { "Unimplemented", "opset 23", { node "y = Relu(x)", opset = 23 } },
    {
      "Unimplemented",
      "Add of opset 6",
      { node("y = Add(x, x)", wire.int("broadcast", 1)), opset = 6 },
    },
    {
      "Unimplemented",
      "input 'x': Tycho has no dtype for complex64",
      { inputs = { input("x", {}, 14) } },
    },
    { "Unimplemented", "no dtype for string", { node("y = Cast(x)", wire.int("to", 8)) } },
    { "Unimplemented", "only at run time", { node "y = Squeeze(x)" } },
    {
      "InvalidArgument",
      "nothing before it defines 'z'",
      { node "y = Relu(z)", node "z = Relu(y)" },
    },
    { "InvalidArgument", "output 'y': nothing before it defines 'y'", {} },
    { "InvalidArgument", "'y' is defined twice", { node "y = Relu(x)", node "y = Relu(x)" } },
    { "InvalidArgument", "input 2 is missing", { node "y = Add(x, )" } },
    { "InvalidArgument", "no output 2", { node "y, z = Relu(x)" } },
    { "InvalidArgument", "the attribute 'axis' is missing", { node "y = Concat(x)" } },
    { "InvalidArgument", "'alpha' must be a float", { node("y = Elu(x)", wire.int("alpha", 1)) } },
    {
      "InvalidArgument",
      "the axis 1 is outside -1..0",
      { node("y = Softmax(x)", wire.int("axis", 1)) },
    },
  } do
    it("says: " .. case[2], function()
      case[3].inputs = case[3].inputs or X
      refuses(case[1], case[3], case[2])
    end)
  end
end)

describe("a damaged model", function()
  local whole =
    wire.model { node "y = Add(x, w)", inputs = X, initializers = { wire.floats("w", { 1 }, 3) } }

  it("is refused wherever it is cut off", function()
    local folder <close> = files.folder()
    for length = 1, #whole - 1 do
      local err =
        faults.raises("InvalidArgument", onnx.load, folder:write("cut", whole:sub(1, length)))
      faults.says(err.message, "cut off")
    end
  end)

  it("loads or gives an error object, whichever byte is changed", function()
    local folder <close> = files.folder()
    for at = 1, #whole do
      for _, byte in ipairs { "\0", "\127", "\255" } do
        local path = folder:write("changed", whole:sub(1, at - 1) .. byte .. whole:sub(at + 1))
        local ok, err = pcall(onnx.load, path)
        assert.is_true(ok or err.kind ~= "Internal" and err.message:find(path, 1, true) ~= nil)
      end
    end
  end)

  it("is named if it is empty, missing, a folder or of another kind", function()
    refuses("InvalidArgument", "", "empty")
    refuses("InvalidArgument", "<!DOCTYPE html>", "not an ONNX file")
    local folder <close> = files.folder()
    faults.says(faults.raises("NotFound", onnx.load, folder.path .. "/none"), "/none: ")
    faults.says(faults.raises("InvalidArgument", onnx.load, folder.path), "not a regular file")
  end)

  it("is refused before a tensor that it only announces is allocated", function()
    local before = ty.memory().allocated
    refuses(
      "InvalidArgument",
      { initializers = { wire.floats("w", { 1 << 30 }, 1) } },
      "tensor 'w'",
      "needs 4294967296 bytes, but it has 4"
    )
    refuses(
      "InvalidArgument",
      { initializers = { wire.integers("w", { 1 << 30 }, { 1 }) } },
      "elements, but it has 1"
    )
    refuses("InvalidArgument", { initializers = { wire.floats("w", { -1 }) } }, "size -1")
    assert.equal(before, ty.memory().allocated)
  end)

  it("is refused past the limits on nesting and on fields", function()
    local graph = ""
    for _ = 1, 1000 do
      graph = field(1, field(5, field(6, graph)))
    end
    refuses("ResourceExhausted", field(7, graph), "nested over 128 deep")
    refuses("ResourceExhausted", field(1, 8):rep((1 << 22) + 1), "over 4194304 fields")
  end)

  it("is refused if its functions never end, or expand without bound", function()
    local function define(i, callee)
      local calls = { node(("t = f.F%d(x)"):format(callee)), node(("y = f.F%d(t)"):format(callee)) }
      return field(1, "F" .. i)
        .. field(4, "x")
        .. field(5, "y")
        .. field(7, callee > 0 and calls or nil)
        .. field(10, "f")
    end
    local functions = {}
    for i = 1, 40 do
      functions[i] = define(i, i - 1)
    end
    refuses(
      "ResourceExhausted",
      { node "y = f.F40(x)", inputs = X, functions = functions },
      "over 1000000 nodes"
    )
    refuses(
      "InvalidArgument",
      { node "y = f.F1(x)", inputs = X, functions = { define(1, 1) } },
      "'F1' calls itself"
    )
  end)
end)

describe("external data", function()
  local folder

  before_each(function()
    folder = files.folder()
    folder:run "mkdir model model/parts model2"
    for _, name in ipairs { "model/parts/data", "model2/data", "data" } do
      folder:write(name, string.pack("ffff", 1, 2, 3, 4))
    end
  end)

  after_each(function() folder:__close() end)

  local function write(name, ...)
    return folder:write(
      name,
      wire.model { initializers = { wire.external("y", { 2 }, { "location", ... }) } }
    )
  end

  local function load(...) return onnx.load(write("model/m.onnx", ...)):run().y:totable() end

  it("is read from its offset, in the model's folder", function()
    assert.same({ 2, 3 }, load("parts/data", "offset", "4", "length", "8"))
    assert.same({ 1, 2 }, load "./parts/data")
  end)

  it("cannot be outside that folder, by a path or by a link", function()
    folder:run "ln -s ../model2/data model/link"
    for _, location in ipairs { "../data", "parts/../../data", folder.path .. "/data", "link" } do
      faults.says(
        faults.raises("InvalidArgument", load, location),
        location,
        "outside the model's folder"
      )
    end
  end)

  it("may be a link to where the model links too, as in a hub's cache", function()
    write("model2/blob", "link")
    folder:run "ln -s ../model2/data model/link && ln -s ../model2/blob model/m.onnx"
    assert.same({ 1, 2 }, onnx.load(folder.path .. "/model/m.onnx"):run().y:totable())
  end)

  it("is named if it is missing, cut off or not a file", function()
    folder:run "mkfifo model/pipe"
    faults.says(faults.raises("NotFound", load, "gone"), "tensor 'y': external data 'gone'")
    faults.says(faults.raises("InvalidArgument", load, "pipe"), "not a regular file")
    faults.says(faults.raises("InvalidArgument", load, "parts/data", "offset", "12"), "cut off")
    faults.says(faults.raises("InvalidArgument", load, "parts/data", "offset", "-4"), "'-4'")
    faults.says(
      faults.raises("InvalidArgument", load, "parts/data", "length", "4"),
      "needs 8 bytes"
    )
  end)

  it("cannot fill memory by being read over and over", function()
    local tensors = {}
    for i = 1, 5 do
      tensors[i] = wire.external("w" .. i, { 4 }, { "location", "data" })
    end
    local path = folder:write("m.onnx", wire.model { initializers = tensors })
    faults.says(faults.raises("ResourceExhausted", onnx.load, path), "over 4 times")
  end)
end)

describe("a tensor in a .pb file", function()
  local function load(code, dims, data)
    return wire.load(wire.tensor("t", code, dims, data), onnx.load_tensor)
  end

  it("comes from raw bytes or from the list for its dtype", function()
    values.expect(ty.tensor { 1.5, -2 }, load(1, { 2 }, field(4, string.pack("ff", 1.5, -2))))
    values.expect(ty.tensor(0.1, "f64"), load(11, {}, field(10, string.pack("d", 0.1))))
    values.expect(ty.tensor({ -3, 4 }, "i8"), load(3, { 2 }, field(5, { -3, 4 })))
    values.expect(ty.tensor({ 1.0 }, "f16"), load(10, { 1 }, field(5, 0x3C00)))
    values.expect(ty.tensor({ 1.0 }, "bf16"), load(16, { 1 }, field(9, "\x80\x3F")))
    assert.equal("\1\0", load(9, { 2 }, field(9, "\7\0")):tobytes())
    values.expect(ty.tensor({ 65535 }, "u16"), load(4, { 1 }, field(5, 65535)))
    values.expect(
      ty.tensor({ 1 << 31, 5 }, "u32"),
      load(12, { 2 }, field(11, 1 << 31) .. field(11, 5))
    )
    values.expect(ty.tensor({ 1 << 40 }, "u64"), load(13, { 1 }, field(11, 1 << 40)))
    assert.same({ 2, 0 }, load(6, { 2, 0 }, "").shape)
  end)

  it(
    "is refused if Tycho has no such dtype",
    function() faults.says(faults.raises("Unimplemented", load, 22, {}, field(5, 1)), "int4") end
  )
end)
