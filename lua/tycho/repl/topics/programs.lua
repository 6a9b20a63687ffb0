-- Help on compiling, changing, extending and measuring programs, in the rows of functions.lua.
local PROGRAM = [[
local prog = ty.program(function() return ty.data("x", { 2 }):exp():log() + 1 end)
]]

local SCOPE = [[
local scope = ty.scope()
scope:set("x", ty.ones { 2 })
]]

return {
  {
    "ty.jit(fn, { rules? })",
    "A function that does what `fn` does, as compiled programs. Any Lua works inside, and reading "
      .. "a value is a break, which runs what is pending. A tensor made inside outlives the call "
      .. "only if it is returned or passed to `ty.keep`. `rules` is a list of what `ty.rule` gives.",
    [[
local step = ty.jit(function(x) return (x * x):sum() end)
step(ty.tensor { 3.0, 4 })]],
  },
  {
    "ty.keep(x)",
    "Lets a tensor made inside `ty.jit` outlive the call without being returned, and gives it.",
    [[
local hidden
local f = ty.jit(function(x)
  hidden = ty.keep(x:exp())
  return hidden:sum()
end)
f(ty.zeros { 2 })
print(hidden)]],
  },
  {
    "ty.stats(f)",
    "The numbers of `calls`, `compiles` and `breaks` of a function from `ty.jit`. `break_lines` "
      .. "and `compile_lines` list their causes, each as `{ file, line, reason, count }`.",
    [[
local f = ty.jit(function(x) return x:sum():item() > 0 and x * 2 or -x end)
f(ty.ones { 2 })
ty.stats(f)]],
  },
  {
    "ty.parse(text, { variables?, name? })",
    "The program that a text describes, such as `tostring(prog)` gives. `variables` has its "
      .. "variables by name.",
    PROGRAM .. "ty.parse(tostring(prog)):run { x = { 3, 4 } }",
  },
  {
    "prog:clone()",
    "An independent copy, and a map from the ops and values of `prog` to the copy's.",
    PROGRAM .. "local copy, map = prog:clone()\nprint(map[prog:op(1)] == copy:op(1))",
  },
  {
    "prog:dot()",
    "A Graphviz graph of the ops with their script lines, for `dot -Tsvg`.",
    PROGRAM .. "print(prog:dot())",
  },
  {
    "prog:optimize({ rules?, without? })",
    "A new program, after the passes and a list of `rules`. `without` lists passes to leave out: "
      .. "`dead_code merge hoist fuse fold algebra views batch_norm recognize`.",
    PROGRAM .. 'prog:optimize { without = { "fuse" } }',
  },
  {
    "prog:profile(feed?, { runs = 1, warmup = 1, trace?, fetch?, scope? })",
    "Time, memory and GFLOP/s by line, by layer and by op, as data that prints as tables. "
      .. "`trace` is a file to write for Perfetto. It changes no variable.",
    PROGRAM .. "print(prog:profile { x = { 3, 4 } })",
  },
  {
    "ty.rule({ name, match, where?, rewrite })",
    "A rewrite for `prog:optimize`. `match` builds the pattern from ordinary ops, `where` may "
      .. "decline a match, and `rewrite` builds what takes its place.",
    PROGRAM .. [[
local undo = ty.rule { name = "log_of_exp",
  match = function(x) return x:exp():log() end,
  rewrite = function(x) return x end }
prog:optimize { rules = { undo } }]],
  },
  {
    "ty.custom_op({ name, infer, kernel, grad? })",
    "A function that is an op like any other. `infer` gives the shape and the dtype, `kernel` "
      .. "gets eager tensors on each run, and `grad(dy, y, ...)` gives one result for each input.",
    [[
local cube = ty.custom_op { name = "cube",
  infer = function(x) return x.shape, x.dtype end,
  kernel = function(x) return x * x * x end,
  grad = function(dy, y, x) return dy * 3 * x * x end }
ty.grad(cube)(ty.tensor(2.0))]],
  },
  {
    "ty.load_plugin(path)",
    "Loads a shared library that was built with `tycho_plugin.h`, and gives a table of its ops.",
    [[
pcall(ty.load_plugin, "build/discount.so")]],
  },
  {
    "ty.read(batches)",
    "The next batch of what `ty.batches` gave; in a program, on each run. After the last it "
      .. "raises `EOF` and rewinds.",
    [[
local batches = ty.batches(ty.range(1, 4), { size = 2 })
local prog = ty.program(function() return ty.read(batches):sum() end)
print(prog:run(), prog:run())]],
  },
  {
    "ty.scope(parent?)",
    "Named values that a run finds before its own variables, and for inputs that its feed lacks.",
    PROGRAM .. SCOPE .. "prog:run({}, { scope = scope })",
  },
  {
    "scope:set(name, x)",
    "Shares a variable with the scope, or copies any other value into it. `nil` removes the name.",
    SCOPE,
  },
  {
    "scope:get(name)",
    "The value that a name has now, here or in the nearest parent that has it; or nil.",
    SCOPE .. 'ty.scope(scope):get "x"',
  },
}
