-- The ways to call a function of tensors: each takes the function and then its arguments.
local ty = require "tycho"

local ways = {}

---Builds `fn` once, for arguments like `examples`, and gives a function that runs the program.
---@param fn function
---@param examples any[]
---@param hide_sizes? boolean whether every size is known only at run time
---@param lowering? table the options of `prog:lower`
---@return function
function ways.compile(fn, examples, hide_sizes, lowering)
  local program = ty.program(function()
    local inputs = {}
    for i, example in ipairs(examples) do
      local shape = {}
      for axis, size in ipairs(example.shape) do
        shape[axis] = hide_sizes and -1 or size
      end
      inputs[i] = ty.data("input" .. i, shape, example.dtype)
    end
    return fn(table.unpack(inputs))
  end)
  if lowering then program = program:lower(lowering) end
  return function(...)
    local feed = {}
    for i, argument in ipairs { ... } do
      feed["input" .. i] = argument
    end
    return program:run(feed)
  end
end

function ways.eager(fn, ...) return fn(...) end
function ways.jit(fn, ...) return ty.jit(fn)(...) end
function ways.program(fn, ...) return ways.compile(fn, { ... })(...) end
function ways.dynamic(fn, ...) return ways.compile(fn, { ... }, true)(...) end

---@type { name: string, run: function }[]
ways.programs = {
  { name = "in a program", run = ways.program },
  { name = "with run-time sizes", run = ways.dynamic },
}
---@type { name: string, run: function }[]
ways.all = {
  { name = "eagerly", run = ways.eager, has_no_gradients = true },
  { name = "in ty.jit", run = ways.jit },
  table.unpack(ways.programs),
}

---Calls `fn` under each instruction set that this processor has.
---@param fn fun(isa: string)
function ways.on_each_isa(fn)
  for _, isa in ipairs(ty.info().isas) do
    local _ <close> = ty.config { isa = isa }
    fn(isa)
  end
end

return ways
