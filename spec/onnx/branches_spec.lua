local faults = require "spec.support.faults"
local ty = require "tycho"
local wire = require "spec.onnx.wire"

local input, node, subgraph = wire.input, wire.node, wire.subgraph

local THREE = { wire.integers("three", { 1 }, { 3 }), wire.integers("zero", { 1 }, { 0 }) }

local function branching(yes, no, declared)
  return {
    node("y = If(c)", subgraph("then_branch", yes), subgraph("else_branch", no)),
    inputs = { input("x", { 2 }), input("c", {}, wire.BOOL) },
    initializers = THREE,
    declared = declared,
  }
end

local NEGATES = { node "y = Neg(x)" }

-- stylua: ignore
local BROKEN = {
  { "sizes that do not fit", "InvalidArgument", "[3]", node "y = Reshape(x, three)" },
  { "an op that Tycho lacks", "Unimplemented", "com.example.Fast", node "y = com.example.Fast(x)" },
  { "a dtype that Tycho lacks", "Unimplemented", "string", node("y = Cast(x)", wire.int("to", 8)) },
}

describe("a graph that cannot be imported fails only when it is entered:", function()
  for _, case in ipairs(BROKEN) do
    local name, kind, text, broken = table.unpack(case)

    it("either branch, with " .. name, function()
      for c, model in pairs {
        [true] = branching({ broken }, NEGATES),
        [false] = branching(NEGATES, { broken }),
      } do
        local prog, bad = wire.load(model), { x = { 1, 2 }, c = c }
        assert.is_true(prog:verify())
        assert.same({ -1, -2 }, prog:run({ x = { 1, 2 }, c = not c }).y:totable())
        local err = faults.raises(kind, prog.run, prog, bad)
        faults.says(err, text, "model.onnx:" .. (c and 2 or 3), "model.onnx:1 in If node")
        faults.raises(kind, prog.run, prog, bad, { fetch = { "y" } })
        local slope = ty.grad(function(x) return prog({ x = x, c = not c }).y:sum() end)
        assert.same({ -1, -1 }, slope(ty.ones { 2 }):totable())
      end
    end)

    local function looping(count)
      local body = {
        broken,
        inputs = { input("i", {}, wire.INT64), input("go", {}, wire.BOOL), input("h", { 2 }) },
        outputs = { "go", "y", "h" },
      }
      return {
        node(("last, all = Loop(%s, , x)"):format(count), subgraph("body", body)),
        inputs = { input("x", { 2 }), input("n", {}, wire.INT64) },
        initializers = THREE,
        outputs = { "last", "all" },
      }
    end

    it("the body of a loop, with " .. name, function()
      local prog = wire.load(looping "n")
      local out = prog:run { x = { 1, 2 }, n = 0 }
      assert.same({ { 1, 2 }, 0 }, { out.last:totable(), #out.all })
      faults.says(faults.raises(kind, prog.run, prog, { x = { 1, 2 }, n = 1 }), text)
      faults.says(faults.raises(kind, wire.load, looping "three"), text, "node 2")
    end)

    it(
      "but at once if both branches have " .. name,
      function()
        faults.says(faults.raises(kind, wire.load, branching({ broken }, { broken })), text)
      end
    )
  end

  it("a branch within a branch, and in an export of the model", function()
    local inner =
      node("y = If(c)", subgraph("then_branch", { BROKEN[1][4] }), subgraph("else_branch", NEGATES))
    local prog = wire.load(branching({ inner }, { node "y = Abs(x)" }))
    local back = wire.load("", function(path)
      ty.save(path .. ".onnx", prog)
      return ty.load(path .. ".onnx")
    end)
    for _, model in ipairs { prog, back } do
      assert.same({ 1, 2 }, model:run({ x = { 1, -2 }, c = false }).y:totable())
      faults.raises("InvalidArgument", model.run, model, { x = { 1, 2 }, c = true })
    end
  end)

  it("a branch of another rank than the model declares, or else than the first", function()
    local row = { node "y = Unsqueeze(x, zero)" }
    for c, declared in pairs { [true] = {}, [false] = { input("y", { 2 }) } } do
      local prog = wire.load(branching(row, NEGATES, declared))
      assert.same(c and { 1, 2 } or { 2 }, prog:run({ x = { 1, 2 }, c = c }).y.shape)
      local err = faults.raises("Unimplemented", prog.run, prog, { x = { 1, 2 }, c = not c })
      faults.says(err, "has 2 axes or 1")
    end
  end)
end)
