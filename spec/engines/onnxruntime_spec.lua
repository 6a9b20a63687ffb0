-- The engine on ONNX Runtime, against Tycho's own kernels.
require "tycho.busted"
local faults = require "spec.support.faults"
local process = require "spec.support.process"
local random_programs = require "spec.support.random_programs"
local support = require "spec.engines.support"
local tree = require "tycho.tree"
local ty = require "tycho"
local values = require "spec.support.values"

local nn, held = ty.nn, support.held

local function lower(prog) return prog:lower { backend = "onnxruntime" } end

local is_there, absence = pcall(lower, ty.program(function() end))
local may_lack = not is_there and absence.kind == "Unimplemented" and os.getenv "CI" ~= "true"
local it_has = may_lack and pending or it

local CLOSE = { atol = 1e-5, same_dtype = true }

describe("ONNX Runtime as an engine", function()
  it_has("gives what Tycho's kernels do at NaNs, infinities, ties and extreme integers", function()
    for _, case in ipairs(require "spec.onnx.edges") do
      local prog = ty.program(case.build)
      local lowered, tolerance = lower(prog), case.name:find "f16" and 1e-2 or 1e-4
      for _, feed in ipairs(case.feeds) do
        local wanted, names = tree.flatten("the results", prog:run(feed))
        for i, got in ipairs((tree.flatten("the results", lowered:run(feed)))) do
          values.expect(wanted[i], got, tolerance, case.name .. ": " .. names[i])
        end
      end
    end
  end)

  it_has(
    "runs a model as two engine ops round its custom op, and reports a fault's line",
    function()
      local Model = nn.module "Model"
      function Model:init()
        self.embed, self.first, self.last = nn.Embedding(10, 4), nn.Linear(4, 8), nn.Linear(8, 3)
      end
      function Model:forward(tokens)
        local h = self.embed(tokens) -- the lookup
        return self.last(support.cube(self.first(h):tanh())):softmax(-1)
      end
      local model = Model()
      local prog = ty.program(function() return model(ty.data("t", { "batch", "time" }, "i64")) end)
      local lowered = prog:lower { backend = "onnxruntime", provider = "cpu" }
      assert.equal(2, #held(lowered))
      faults.says(lowered, 'options="provider=cpu"', "<onnxruntime, f32>")
      for _, index in ipairs { 11, 0, -1 } do
        local err = support.same_fault(prog, lowered, { t = { { 1, index } } })
        faults.at(err, "the lookup")
        assert.same(
          { "OutOfRange", "embed", "take" },
          { err.kind, err.layer, prog:op(err.op_id).name }
        )
      end
      for _, shape in ipairs { { 2, 3 }, { 5, 1 }, { 0, 2 } } do
        local tokens = ty.randint(1, 10, shape)
        assert.all_close(model(tokens), lowered:run { t = tokens }, CLOSE)
      end
    end
  )

  it_has("takes a convolutional network whole, at any size, and follows its weights", function()
    local model = nn.Sequential {
      nn.Conv2d(3, 8, 3, { padding = 1 }),
      nn.BatchNorm2d(8),
      ty.relu,
      nn.MaxPool2d(2),
      nn.Flatten(),
    }
    model:eval()
    local lowered =
      lower(ty.program(function() return model(ty.data("x", { "n", 3, "h", "w" })) end))
    assert.equal(1, #held(lowered))
    for _, shape in ipairs { { 2, 3, 8, 8 }, { 1, 3, 5, 7 } } do
      local x = ty.randn(shape)
      assert.all_close(model(x), lowered:run { x = x }, CLOSE)
      for _, weight in pairs(model:parameters()) do
        weight:assign(weight + 0.25)
      end
    end
  end)

  it_has("takes attention and layer norm whole", function()
    local norm, attend = nn.LayerNorm(8), nn.Linear(8, 8)
    local function block(x)
      local heads = attend(norm(x)):reshape { x:size(1), 2, 4 }:transpose(1, 2):unsqueeze(1)
      return heads:attention(heads, heads, { causal = true }):gelu()
    end
    local lowered = lower(ty.program(function() return block(ty.data("x", { "time", 8 })) end))
    assert.equal(1, #held(lowered))
    faults.says(held(lowered)[1], "layer_norm", "attention")
    local x = ty.randn { 5, 8 }
    assert.all_close(block(x), lowered:run { x = x }, CLOSE)
  end)

  it_has("trains as Tycho does", function()
    local function train(change)
      ty.seed(1)
      local model = nn.Sequential { nn.Linear(4, 8), ty.relu, nn.Dropout(0.2), nn.Linear(8, 3) }
      local opt = ty.optim.Adam(model, { lr = 0.01 })
      local step = change(ty.program(function()
        local loss = nn.cross_entropy(model(ty.data("x", { 6, 4 })), ty.data("y", { 6 }, "i64"))
        opt:step(ty.gradients(loss, model))
      end))
      for _ = 1, 5 do
        step:run { x = ty.randn { 6, 4 }, y = ty.randint(1, 3, { 6 }) }
      end
      return model:state_dict()
    end
    assert.all_close(train(function(prog) return prog end), train(lower), CLOSE)
  end)

  it_has("builds the weights of a loop's body into its engine op", function()
    local cell = nn.Linear(4, 4)
    local function unroll(x)
      return (ty.scan(function(h, row) return (cell(h) + row):tanh() end, ty.zeros { 2, 4 }, x))
    end
    local lowered = lower(ty.program(function() return unroll(ty.data("x", { "n", 2, 4 })) end))
    assert.same({ "permute matmul add add tanh" }, held(lowered:compiled()))
    local x = ty.randn { 3, 2, 4 }
    assert.all_close(unroll(x), lowered:run { x = x }, CLOSE)
  end)

  it_has("divides integers as Lua does, with no signal for 0 or for the least by -1", function()
    for dtype, least in pairs { i64 = math.mininteger, i32 = -1 << 31 } do
      local prog = ty.program(function()
        local a, b = ty.data("a", { "n" }, dtype), ty.data("b", { "n" }, dtype)
        return a // b, a % b -- the division
      end)
      local lowered = lower(prog)
      assert.same({ "idiv mod" }, held(lowered))
      local quotient, rest = lowered:run { a = { -7, 7, least, least }, b = { 2, -2, -1, 3 } }
      assert.same({ -4, -4, least, least // 3 }, quotient:totable())
      assert.same({ 1, -1, 0, least % 3 }, rest:totable())
      faults.at(support.same_fault(prog, lowered, { a = { 1, 2 }, b = { 1, 0 } }), "the division")
    end
    local prog = ty.program(function() return ty.data("a", { 2 }, "i64") // 0 end)
    support.same_fault(prog, lower(prog), { a = { 1, 2 } })
  end)

  it_has("refuses what ONNX would let pass: other indices, a range past the end", function()
    for _, fn in ipairs {
      function(x, at) return x:gather(1, at) end,
      function(x, at) return x:index_add(1, at, x) end,
      function(x, at) return x:scatter_add(1, at - 1, x, { base = 0 }) end,
      function(x) return x[{ { 1, 3 } }] * 2 end,
    } do
      local prog = ty.program(
        function() return fn(ty.data("x", { "n" }), ty.data("at", { "n" }, "i64")) end
      )
      local lowered, good = lower(prog), { x = { 5, 6, 7 }, at = { 3, 1, 3 } }
      assert.equal(1, #held(lowered))
      assert.equal(
        "OutOfRange",
        support.same_fault(prog, lowered, { x = { 5, 6 }, at = { 1, 0 } }).kind
      )
      assert.all_close(prog:run(good), lowered:run(good))
    end
  end)

  it_has("leaves Tycho an op whose shape the engine would have to compute", function()
    local lowered = lower(ty.program(function()
      local x = ty.data("x", { 4 })
      return x[{ { 1, x:argmax() } }] * 2
    end))
    assert.same({ "argmax", "mul" }, held(lowered))
    assert.same({ 2, 18 }, lowered:run({ x = { 1, 9, 3, 4 } }):totable())
    assert.same({ 2, 4, 18 }, lowered:run({ x = { 1, 2, 9, 4 } }):totable())
  end)

  it_has("multiplies by a transposed matrix in f64", function()
    local lowered = lower(ty.program(function()
      local x = ty.data("x", { 2, 2 }, "f64")
      return x:matmul(x:transpose())
    end))
    assert.same({ { 5, 11 }, { 11, 25 } }, lowered:run({ x = { { 1, 2 }, { 3, 4 } } }):totable())
  end)

  for seed = 1, tonumber(os.getenv "RANDOM_PROGRAMS") or 4 do
    it_has("agrees with eager on a random program and its fault, for seed " .. seed, function()
      local program = random_programs.generate(seed)
      local function outcome(fn, is_faulty)
        program.reset()
        return select(2, pcall(fn, table.unpack(program.arguments(is_faulty))))
      end
      local run = random_programs.compiled(lower, true)(program)
      local tolerance = program.dtype == "f32" and 2e-3 or 1e-9
      local close = { rtol = tolerance, atol = tolerance, equal_nan = true }
      assert.all_close(outcome(program.fn, false), outcome(run, false), close)
      local wanted, got = outcome(program.fn, true), outcome(run, true)
      assert.same({ wanted.kind, wanted.line }, { got.kind, got.line })
    end)
  end

  it_has("lists its providers when one is missing, and refuses an unknown option", function()
    local prog = ty.program(function() end)
    local options = { backend = "onnxruntime", provider = "abacus" }
    faults.says(
      faults.raises("External", prog.lower, prog, options),
      "no provider 'abacus'",
      "'cpu'"
    )
    options = { backend = "onnxruntime", options = { beads = 9 } }
    faults.says(faults.raises("External", prog.lower, prog, options), "no option 'beads'")
  end)

  it_has("starts only the threads that are allowed, and prints nothing", function()
    local output = process.lua(
      [[local function threads()
          local status <close> = io.open "/proc/self/status"
          return tonumber(status:read("a"):match "Threads:%s*(%d+)")
        end
        local prog = ty.program(function() return (ty.data("x", { 2, 2 }) + 1):tanh() end)
        local lowered = prog:lower { backend = "onnxruntime" }
        for _, count in ipairs { 1, 4 } do
          ty.config { threads = count }
          lowered:run { x = ty.ones { 2, 2 } }
          print(threads())
        end]],
      require("spec.support.files").tycho
    )
    assert.equal("1\n4\n", output)
  end)
end)
