-- Help on the functions and methods that are not ops: rows of a call, what it does, and an example.
local PROGRAM = [[
local w = ty.param(ty.ones { 2 }):named "w"
local prog = ty.program(function() return (ty.data("x", { 2 }) * w):sum() end)
]]

return {
  {
    "ty.tensor(data, dtype?)",
    "A tensor from a number, a boolean or nested tables: `i64` if all are integers, `bool` "
      .. "if all are booleans, else `f32`.",
    "ty.tensor { { 1, 2 }, { 3, 4.5 } }",
  },
  {
    'ty.frombytes(s, shape, dtype = "f32")',
    "A tensor from row-major bytes in the order of the machine.",
    'ty.frombytes("abcd", { 2, 2 }, "u8")',
  },
  {
    "ty.param(x)",
    "A variable that is trained. It stands wherever a tensor does.",
    "ty.param(ty.zeros { 3 })",
  },
  {
    "ty.state(x)",
    "A variable that is not trained.",
    [[
local steps = ty.state(ty.tensor(0))
steps:assign(steps + 1)]],
  },
  {
    "x:assign(value)",
    "Gives a variable a new value of the same shape and dtype.",
    [[
local w = ty.param(ty.zeros { 2 })
w:assign(w + 1)]],
  },
  {
    "ty.size(x, axis)",
    "The size of an axis: a number, or an `i64` scalar if it is known only at run time.",
    "ty.ones { 2, 3 }:size(-1)",
  },
  {
    "ty.numel(x)",
    "The number of elements.",
    "ty.ones { 2, 3 }:numel()",
  },
  {
    "ty.item(x)",
    "The one element, as a Lua number or boolean.",
    "ty.range(1, 4):sum():item()",
  },
  {
    "ty.totable(x)",
    "The elements, in nested tables.",
    "ty.eye(2):totable()",
  },
  {
    "ty.tobytes(x)",
    "The string that `frombytes` reads.",
    'ty.tensor({ 104, 105 }, "u8"):tobytes()',
  },
  {
    "ty.to(x, dtype_or_place)",
    "The values in another dtype, or at another place.",
    'ty.tensor { 1.9, -1.9 }:to "i32"',
  },
  {
    "ty.named(x, name)",
    "Names a value of a program, to be fetched or fed; or a variable.",
    [[
local prog = ty.program(function() return ty.data("x", { 2 }):exp():named "e" + 1 end)
prog:run({ x = { 0, 1 } }, { fetch = { "e" } })]],
  },
  {
    "ty.allclose(a, b, { rtol = 1e-5, atol = 1e-8 })",
    "Whether the shapes are equal and `abs(a - b) <= atol + rtol * abs(b)` everywhere.",
    "ty.allclose(ty.tensor(2.0):sqrt() ^ 2, ty.tensor(2.0))",
  },
  {
    "ty.program(fn)",
    "Runs `fn` once and gives the program that it built. Lua values are fixed then; "
      .. "variables and random numbers are live.",
    PROGRAM .. "prog:run { x = { 3, 4 } }",
  },
  {
    'ty.data(name, shape, dtype = "f32")',
    "An input of the program that is being built. A name or -1 is a size known at run time.",
    [[
local prog = ty.program(function() return ty.data("x", { "batch", 2 }):sum(2) end)
prog:run { x = ty.ones { 3, 2 } }]],
  },
  {
    "prog:run(feed?, { fetch?, scope? })",
    "Gives what the function of the program returned; or, by name, the values that `fetch` "
      .. "lists. A run that fails changes no variable.",
    PROGRAM .. "prog:run { x = { 3, 4 } }",
  },
  {
    "prog:inputs({ size_names = false })",
    "A list of `{ name, shape, dtype }` for what a run is fed.",
    PROGRAM .. "prog:inputs()",
  },
  {
    "prog:outputs({ size_names = false })",
    "A list of `{ name, shape, dtype }` for what a run gives.",
    PROGRAM .. "prog:outputs()",
  },
  {
    "prog:variables()",
    "The variables that the program uses, by name.",
    PROGRAM .. "prog:variables()",
  },
  {
    "prog:ops()",
    "A list of the ops, with those in branches and loops.",
    PROGRAM .. "prog:ops()",
  },
  {
    "prog:op(id)",
    "The op with this id, such as the `op_id` of an error.",
    PROGRAM .. "prog:op(1)",
  },
  {
    "prog:verify()",
    "Checks the IR, and gives true or raises.",
    PROGRAM .. "prog:verify()",
  },
  {
    "prog:compiled()",
    "The program that `prog:run` executes, after all passes.",
    PROGRAM .. "prog:compiled()",
  },
  {
    'prog:lower({ place?, backend = "cpu" })',
    "A new program in which each op has its kernel. The backend `onednn` takes what it can; so does "
      .. "the engine `onnxruntime`, which also has a `provider` and `options`.",
    PROGRAM .. 'prog:lower { place = "cpu" }',
  },
  {
    "ty.cond(pred, if_true, if_false)",
    "What one of two functions gives. Both must give the same types.",
    [[
local x = ty.tensor(-2.0)
ty.cond(x:gt(0), function() return x end, function() return -x end)]],
  },
  {
    "ty.while_loop(test, body, ...)",
    "While `test(...)` is true, replaces the carried values by `body(...)`. Gives the last "
      .. "ones.",
    "ty.while_loop(function(x) return x:lt(100) end, function(x) return x * 2 end, 1)",
  },
  {
    "ty.scan(body, carry, xs)",
    "Calls `body(carry, x)` on each slice of `xs` along its first axis. Gives the last carry "
      .. "and, if the body gives a second value, those stacked.",
    "ty.scan(function(sum, x) return sum + x, sum + x end, 0, ty.range(1, 4))",
  },
  {
    "ty.gradients(y, wrt, { allow_unused = false })",
    "The gradient of `y` by a tensor, a module or a nested table of them, in the structure "
      .. "of `wrt`. It works where ops are recorded.",
    [[
local w = ty.param(ty.tensor(3.0))
ty.program(function() return ty.gradients(w * w, w) end):run()]],
  },
  {
    "ty.grad(f, { allow_unused = false })",
    "A function that gives the gradient of `f` by its first argument.",
    "ty.grad(function(x) return x ^ 3 end)(ty.tensor(2.0))",
  },
  {
    "ty.value_and_grad(f, { allow_unused = false })",
    "A function that gives the value of `f`, its gradient by the first argument, and its other results.",
    "ty.value_and_grad(function(x) return x ^ 3 end)(ty.tensor(2.0))",
  },
  {
    "ty.map(f, tree, ...)",
    "A table like `tree`, of what `f` gives for the leaves that the trees have in each place.",
    "ty.map(ty.neg, { a = ty.ones { 2 }, b = { ty.tensor(3) } })",
  },
  {
    "ty.clip_grad_norm(grads, max)",
    "Gradients whose joint norm is at most `max`, and the norm that they had.",
    "ty.clip_grad_norm({ w = ty.tensor { 3.0, 4 } }, 1)",
  },
  {
    "ty.config({ threads?, isa?, check_nan?, log?, jit?, native?, precision?, cache_bytes? })",
    "Sets options. Gives the old ones, which come back when a `<close>` variable that holds them "
      .. "ends. `check_nan` makes a NaN an error at the op that made it. `log`, from 0 to 3, shows "
      .. "ever more of compiling. `jit = false` turns `ty.jit` off. `native` is whether hot fused "
      .. 'groups become machine code: true (in the background), false or "wait". '
      .. '`precision = "fast"` lets kernels give up accuracy for speed; the default is "exact". '
      .. "`cache_bytes` bounds the packed and dequantized copies of weights.",
    [[
do
  local _ <close> = ty.config { threads = 1 }
  print(ty.info().threads)
end]],
  },
  {
    "ty.info()",
    "The version, the number of threads and the instruction sets.",
    "ty.info()",
  },
  {
    "ty.memory(place?)",
    "Bytes of tensor memory: `live`, `cached`, `peak`, `pooled` and `allocated`. A device has "
      .. "counters too.",
    "ty.memory()",
  },
  {
    "ty.clock()",
    "Seconds on a monotonic clock.",
    [[
local start = ty.clock()
print(ty.randn { 1000 }:sum(), ty.clock() - start)]],
  },
}
