-- One small program on its way through the compiler. Each stage gives a program that prints and
-- runs, and each op still has the line of this file that it came from.
local ty = require "tycho"

ty.seed(1)
local layer = ty.nn.Linear(4, 8)
local feed = { x = ty.randn { 16, 4 } }

local built = ty.program(function()
  local h = layer(ty.data("x", { "batch", 4 }))
  h = 0.5 * h * (1 + (h / math.sqrt(2)):erf()) -- GELU, spelt out
  local cost = (1 + h:exp()):log() -- overflows for a large h
  local _ = cost:max() -- never used
  return (cost * 1 + (h * h):sqrt() * ty.tensor(2.0):log()):sum()
end)

local stable = ty.rule {
  name = "stable_softplus",
  match = function(x) return (1 + x:exp()):log() end,
  where = function(x) return x.dtype == "f32" end,
  rewrite = function(x) return x:softplus() end,
}

local function show(title, prog)
  local ops = tostring(prog):match "^.-\n}" -- without the sections after them
  print(("== %s\n%s\nloss %.2f\n"):format(title, ops, prog:run(feed):item()))
  return prog
end

local BUILT_IN = { "dead_code", "fold", "merge", "recognize", "algebra", "views", "fuse" }

show("as it was built", built)
local own =
  show("after a rule of our own", built:optimize { rules = { stable }, without = BUILT_IN })
local simple = show("after the built-in rewrites", own:optimize { without = { "fuse" } })
local fused = show("after fusion", simple:optimize())
show("after lowering, with a kernel for each op", fused:lower())
