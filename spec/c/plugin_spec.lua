-- Plug-ins, through test_plugin.c and the sample.
local assert = require "tycho.busted"
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local process = require "spec.support.process"
local ty = require "tycho"

local function built(name) return (files.tycho_path:gsub("[^/]*$", name, 1)) end

local ops = ty.load_plugin(built "test_plugin.so")
local cubic, both = ops.cubic, ops.both
local discount = ty.load_plugin(built "discount.so").discount
local function vector() return ty.tensor({ 1, -2, 3 }, "f64") end

---Runs code in a new process, which has `folder` as its own.
local function elsewhere(folder, environment, code)
  folder:write("code.lua", 'local ty = require "tycho"\n' .. code)
  return (folder:run(("%s %s code.lua"):format(environment, files.tycho)))
end

describe("a plug-in's op", function()
  it("computes eagerly, with its options and their defaults", function()
    assert.same({ 1, -8, 27 }, cubic(vector()):totable())
    assert.same({ 12, -6, 64 }, cubic(vector(), { scale = 2, shift = 10 }):totable())
    assert.same(
      { { 1, 27 }, { 8, 64 } },
      cubic(ty.tensor({ { 1, 2 }, { 3, 4 } }, "f32"):transpose()):totable()
    )
    assert.has_shape({ 0, 2 }, cubic(ty.zeros { 0, 2 }))
  end)

  it("gives several results, and takes Lua numbers", function()
    local sum, product, count = both(vector(), vector() + 1)
    assert.same(
      { { 3, -3, 7 }, { 2, 2, 12 }, 3 },
      { sum:totable(), product:totable(), count:item() }
    )
    assert.equal(0.1 * 3, select(2, both(0.1, ty.tensor(3, "f64"))):item())
  end)

  it("is the same in programs and under ty.jit, also in a loop", function()
    assert.same_compiled(function(x) return both(cubic(x, { scale = 0.5 }), cubic(x)) end, vector())
    local function twice(x)
      return select(
        2,
        ty.while_loop(
          function(i) return i:lt(2) end,
          function(i, y) return i + 1, cubic(y) end,
          ty.tensor(0),
          x
        )
      )
    end
    assert.same({ 1, -512, 19683 }, twice(vector()):totable())
    assert.same_compiled(twice, vector())
    assert.gradcheck(twice, vector() / 3)
  end)

  it("follows sizes and options that change from run to run", function()
    local prog = ty.program(function() return cubic(ty.data("x", { "n" })) + 1 end)
    local slope = ty.jit(function(x, scale)
      return ty.grad(function(y) return cubic(y, { scale = scale }):sum() end)(x)
    end)
    for n = 1, 5 do
      assert.all_close(ty.full({ n }, 9.0), prog:run { x = ty.full({ n }, 2.0) })
      assert.all_close(ty.full({ n }, 12.0 * (n // 4)), slope(ty.full({ n }, 2.0), n // 4))
    end
  end)

  it("has gradients of the first and the second order", function()
    local function f(x, y)
      local sum, product = both(cubic(x, { scale = 2 }), y)
      return (sum * product + discount(x * y, { gamma = 1 / 3 })):sum()
    end
    assert.gradcheck(f, vector() / 2, vector() / 4 + 1)
    assert.gradcheck(function(x, y) return ty.grad(f)(x, y) end, vector() / 2, vector() / 4 + 1)
  end)

  it("has a gradient that is zero, or a number", function()
    local function slope(how)
      return ty.grad(function(x) return ops.badly(x, { gradient = how }):sum() end)(vector())
    end
    assert.same({ { 0, 0, 0 }, { 4, 4, 4 } }, { slope(0):totable(), slope(6):totable() })
  end)

  it("computes f16 and bf16 in f32, unless it has a kernel for them", function()
    for _, dtype in ipairs { "f16", "bf16" } do
      local x = vector():to(dtype)
      assert.all_close(ty.tensor({ 1, -8, 27 }, dtype), cubic(x), { same_dtype = true })
      assert.same_compiled(both, x, x)
      local slope = ty.grad(function(y) return cubic(y):sum() end)(x)
      assert.all_close(ty.tensor({ 3, 12, 27 }, dtype), slope, { same_dtype = true })
    end
    assert.equal(7, ops.which(ty.tensor(0, "f16")):item())
    assert.equal(1, ops.which(ty.tensor(0, "bf16")):item())
  end)

  it("prints, parses, saves and loads", function()
    local prog = ty.program(function() return cubic(ty.data("x", { 2 }), { scale = 2 }) end)
    faults.says(prog, "cubic(%x) scale=2 shift=0 : f32[2]")
    assert.same({ scale = 2, shift = 0 }, faults.ops_named(prog, "cubic")[1].attrs)
    local folder <close> = files.folder()
    ty.save(folder.path .. "/p.tycho", prog)
    folder:write("p.txt", tostring(prog))
    for _, copy in ipairs {
      ty.parse(tostring(prog)),
      ty.parse(tostring(prog:compiled())),
      (ty.load(folder.path .. "/p.tycho")),
    } do
      assert.same({ 2, 16 }, copy:run({ x = { 1, 2 } }):totable())
    end
    for _, code in ipairs { 'ty.load "p.tycho"', 'ty.parse(io.open("p.txt"):read "a")' } do
      faults.says(elsewhere(folder, "", code), "there is no op 'cubic'", "a plug-in's, load that")
    end
  end)

  it("refuses what it was not made for", function()
    local err = faults.raises("Unimplemented", cubic, ty.tensor { 1, 2 })
    faults.says(err, "cubic: there is no kernel for i64", "has kernels for f32, f64")
    faults.raises("Unimplemented", ops.which, vector())
    faults.says(faults.raises("InvalidArgument", cubic, vector(), { scael = 1 }), "mean 'scale'")
    faults.says(faults.raises("InvalidArgument", both, vector()), "the call is both(x1, x2)")
    local slope = ty.grad(function(x) return ops.which(x) end)
    faults.says(faults.raises("Unimplemented", slope, ty.tensor(1.0)), "it has no gradient")
  end)
end)

describe("a plug-in's failure", function()
  local function too_large(x)
    local y = cubic(x * 1000) -- fails here
    return y
  end

  it("in a kernel is an External at the line, in each way to run", function()
    local prog = ty.program(function() return too_large(ty.data("x", { 3 }, "f64")) end)
    local function run(x) return prog:run { x = x } end
    for _, way in ipairs { too_large, ty.jit(too_large), run } do
      local err = faults.raises("External", way, vector())
      assert.equal("cubic: in kernel: 1000 is too large", err.message)
      faults.at(err, "fails here")
      assert.all_close({ 1, -8, 27 }, way(vector() / 1000))
    end
    assert.equal(
      faults.ops_named(prog, "cubic")[1].id,
      faults.raises("External", run, vector()).op_id
    )
  end)

  it("in infer is one too, as the program is built or once the sizes are known", function()
    local function build(size)
      return ty.program(function()
        return (both(ty.data("x", { 3 }), ty.data("y", { size }))) -- fails here
      end)
    end
    local err = faults.raises("External", build, 2)
    assert.equal("both: in infer: the operands differ in size", err.message)
    faults.at(err, "fails here")
    local prog = build(-1)
    err = faults.raises("External", prog.run, prog, { x = { 1, 2, 3 }, y = { 1, 2 } })
    faults.at(err, "fails here")
    assert.equal(faults.ops_named(prog, "both")[1].id, err.op_id)
  end)

  it("may be nonsense from infer", function()
    for how, message in ipairs {
      "result 1: its rank was not set",
      "the rank must be from 0 to 8, not 9",
      "77 is no tycho_dtype",
      "the size of axis 1 must be 0 or more, not -1",
      "in infer: result 1: ",
      ("x"):rep(1024),
      "it failed without saying why",
    } do
      faults.says(faults.raises("External", ops.badly, vector(), { infer = how }).message, message)
    end
    local prog = ty.program(function() return ops.badly(ty.data("x", { -1 }), { infer = 8 }) end)
    assert.fails_with({ op = "badly", message = "built for f32[5]" }, prog.run, prog, { x = { 1 } })
  end)

  it("in a gradient names the forward line and op", function()
    for how, message in ipairs {
      "badly: in gradient: not today",
      "badly: in gradient: there is no op 'no_such_op'",
      "badly: in gradient: it gave f64[6] for an input of f64[3]",
      "it gave i32[3] for an input of f64[3]",
      "badly: in gradient: sum: axis 5",
    } do
      local slope = ty.grad(function(x)
        local y = ops.badly(x, { gradient = how }) -- fails here
        return y:sum()
      end)
      local wanted = { kind = "External", op = "badly", phase = "backward", message = message }
      local err = assert.fails_with(wanted, slope, vector())
      faults.at(err, "fails here")
      assert.is_number(err.op_id)
    end
  end)
end)

describe("ty.load_plugin", function()
  it(
    "may load a plug-in again, by any path",
    function() assert.equal(8, ty.load_plugin(built "./test_plugin.so").cubic(2.0):item()) end
  )

  it("says why a file is no plug-in", function()
    local folder <close> = files.folder()
    local library = files.read(built "discount.so")
    folder:write("text.so", "int main() {}")
    folder:write("short.so", library:sub(1, #library // 2))
    folder:write("other.so", files.read(files.read("/proc/self/maps"):match "/%S+/libz%.so%S*"))
    folder:write("foreign.so", library:sub(1, 18) .. "\0\0" .. library:sub(21))
    for name, wanted in pairs {
      ["none.so"] = { kind = "NotFound", message = "none.so" },
      ["."] = { message = "it is not a shared library" },
      ["text.so"] = { kind = "InvalidArgument", message = "it is not a shared library" },
      ["short.so"] = { message = "cut short" },
      ["other.so"] = { message = "it has no tycho_plugin_entry" },
      ["foreign.so"] = { kind = "External", message = "it cannot be loaded" },
    } do
      assert.fails_with(wanted, ty.load_plugin, folder.path .. "/" .. name)
    end
    faults.raises("InvalidArgument", ty.load_plugin, 3)
  end)

  it("refuses a wrong description whole", function()
    local folder <close> = files.folder()
    for _, name in ipairs { "test_plugin.so", "discount.so" } do
      folder:write(name, files.read(built(name)))
    end
    local code = [[
      ty.load_plugin "discount.so"
      print(select(2, pcall(ty.load_plugin, "test_plugin.so")))
      print(select(2, pcall(ty.parse, "program { %y = innocent() }")))]]
    for fault, message in pairs {
      version = "PreconditionNotMet: load_plugin: test_plugin.so: the plug-in has interface version 2",
      no_name = "the plug-in has no name",
      plugin_taken = "AlreadyExists: load_plugin: test_plugin.so: a plug-in named 'discount'",
      tycho_has = "AlreadyExists: load_plugin: test_plugin.so: Tycho has an op 'matmul'",
      other_has = "the plug-in 'discount' has an op 'discount' already",
      op_twice = "has the op 'innocent' twice",
      no_word = "the name of `ops[1]` must be a word, not 'my op'",
      nameless = "the name of `ops[1]` must be a word",
      inputs = "the op 'guilty': n_inputs must be from 1 to 7, not 0",
      outputs = "n_outputs must be from 1 to 4, not 5",
      no_infer = "it has no infer function",
      no_kernel = 'it has no kernel for the place "cpu"',
      kernel_twice = "it has two kernels for f32",
      no_run = "`kernels[0]` needs",
      dtype = "`kernels[0]` needs",
      options = "7 inputs and options together",
      option_twice = "the option 'a' twice",
      option_name = "the name of an option must be a word",
    } do
      local output = elsewhere(folder, "PLUGIN_FAULT=" .. fault, code)
      faults.says(output, message, "there is no op 'innocent'")
    end
  end)

  it(
    "keeps the names from ty.custom_op",
    function()
      faults.raises(
        "AlreadyExists",
        ty.custom_op,
        { name = "cubic", infer = print, kernel = print }
      )
    end
  )
end)

describe("the sample plug-in", function()
  it(
    "gives discounted returns, and finds the rewards again",
    function()
      assert.equal(
        "returns:  4.00  6.00  8.00  8.00\nrewards:  1.00  2.00  4.00  8.00\n",
        process.run(
          ("%s samples/plugin/returns.lua %s"):format(files.tycho, files.quote(built "discount.so"))
        )
      )
    end
  )
end)
