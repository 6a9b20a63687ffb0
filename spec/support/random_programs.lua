-- Seeded random programs, as Lua source with a statement on each line, and the ways to run them.
local cases = require "spec.ops.cases"
local core = require "tycho.core"
local statements = require "spec.support.random_statements"
local ty = require "tycho"
local values = require "spec.support.values"

local random_programs = {}

-- Each fails once `fuse`, an i64 scalar, is 0. `$0` is `fuse`, or in a loop a countdown to it.
local FAULTS = {
  "$m + (($i + 9) // $0) % 2",
  "$m + $i % ($0 * $j)",
  "$m:take(2, $j[1] * $0:sign())",
  "$m:gather(2, $j * $0:sign())",
  "$m:scatter_add(2, $j * $0:sign(), $s)",
  "$m + nn.cross_entropy($m, $j[{ {}, 1 }] * $0:sign())",
  "$m + ty.array({ C }, F):push($v):get($0:sign())",
  "$m:matmul(ty.linalg.inv($q * $0:sign()))",
  "$m, ty.check($0:ne(0), 'planted')",
}

-- These make a NaN instead.
local NAN_FAULTS = {
  "$m + ($p * $0:sign() - 0.25):log()",
  "$m * ($p * $0:sign() - 0.25):sqrt():tanh()",
  "$m + $p * $0:sign() / $0:sign()",
}

local DERIVED = {
  s = "$m:tanh()",
  p = "($m:sigmoid() + 0.5)",
  n = "($m + noise * $#)",
  j = "($i % C + 1)",
  q = "definite($m)",
  v = "$m[2]",
  g = "$s:reshape({ 1, 2, R, C // 2 })",
}

local PRELUDE = [[
local ty, given, between, x, y, noise, whole, fuse = ...
local nn, F, R, C = ty.nn, x.dtype, x:size(1), x:size(2)
local w, state, square, kernel = given.w, given.state, given.square, given.kernel
local pattern, H = given.pattern, { R, 1, 2, C // 2 }
local function definite(m) local s = m:tanh() return s:transpose():matmul(s) / R + ty.eye(C, F) end
local mask = x:gt(0)]]

-- For each op, a function that calls it on the inputs of its case, with the floats shifted.
local shifted_cases = {}
for name, case in pairs(cases) do
  shifted_cases[name] = function(shift)
    local inputs = {}
    for i, input in ipairs(case) do
      inputs[i] = input.dtype == "f64" and input:to(shift.dtype) + shift or input
    end
    return (case.apply(table.unpack(inputs)))
  end
end

local function pick(list) return list[math.random(#list)] end

---@class spec.Block the names that a statement may use, by kind, and those that must be returned
---@field names table<string, string[]>
---@field unused table<string, boolean>
---@field own { name: string, kind: string, is_fault: boolean? }[]
---@field depth integer
---@field fuse string
---@field is_pure boolean? whether it is differentiated, and so assigns nothing

local Writer = {}
Writer.__index = Writer

function Writer:line(block, text) table.insert(self.lines, ("  "):rep(block.depth) .. text) end

function Writer:new_name()
  self.count = self.count + 1
  return "v" .. self.count
end

-- Recent values are likelier, which gives chains; the others give work to do side by side.
function Writer:operand(block, kind)
  if DERIVED[kind] then return self:expand(block, DERIVED[kind]) end
  if kind == "0" then return block.fuse end
  if kind == "#" then return ("(%.4f * given.scale)"):format(0.5 + math.random()) end
  local names = block.names[kind == "b" and math.random(3) == 1 and "m" or kind]
  local name = math.random(2) == 1 and names[#names] or pick(names)
  self.used[name] = true
  return name
end

function Writer:expand(block, text)
  return (text:gsub("%$(.)", function(kind) return self:operand(block, kind) end))
end

local function declare(block, name, kind, is_fault)
  table.insert(block.names[kind], name)
  table.insert(block.own, { name = name, kind = kind, is_fault = is_fault })
end

function Writer:assign(block, kind, text, is_fault)
  text = self:expand(block, text)
  if kind == "" then return self:line(block, "do " .. text .. " end") end
  local name = self:new_name()
  self:line(block, ("local %s = %s"):format(name, text))
  declare(block, name, kind, is_fault)
end

---The values that nothing uses yet, and the faults, which must not be dead code.
function Writer:loose_ends(block)
  local ends = {}
  for _, value in ipairs(block.own) do
    if value.is_fault or not self.used[value.name] then ends[#ends + 1] = value.name end
  end
  return ends
end

---Writes the body of a function, which returns `result` with a matrix in the place of its @.
function Writer:body(outer, argument, result, changes)
  local block = { names = {}, own = {}, depth = outer.depth + 1 }
  setmetatable(block, { __index = setmetatable(changes or {}, { __index = outer }) })
  for kind, names in pairs(outer.names) do
    block.names[kind] = { table.unpack(names) }
  end
  if argument then table.insert(block.names.m, argument) end
  self:statements(block, math.random(5))
  local terms = { argument or self:operand(block, "m"), table.unpack(self:loose_ends(block)) }
  local total = ("(%s):sin()"):format(table.concat(terms, " + "))
  self:line(block, "return " .. result:gsub("@", total))
end

local compounds = {}

function compounds.loop(self, block, name)
  local turn, carried, turns = self:new_name(), self:new_name(), math.random(0, 3)
  local head = "local _, %s = ty.while_loop(function(i) return i:lt(%d) end, function(%s, %s)"
  self:line(block, head:format(name, turns, turn, carried))
  local fuse = ("(%s + %d - %s)"):format(block.fuse, math.random(0, math.max(turns - 1, 0)), turn)
  self:body(block, carried, turn .. " + 1, @", { fuse = fuse })
  self:line(block, self:expand(block, "end, 0, $m)"))
end

function compounds.scan(self, block, name)
  local carried = self:new_name()
  self:line(block, ("local %s, rows = ty.scan(function(%s, row)"):format(name, carried))
  self:body(block, carried, "@ * row:cos(), row + " .. carried .. "[1]")
  self:line(block, self:expand(block, "end, $m, $m[{ { 1, 2 }, {} }])"))
  self:line(block, ("%s = %s + rows:mean(1)"):format(name, name))
end

function compounds.branch(self, block, name)
  self:line(
    block,
    self:expand(block, "local " .. name .. " = ty.cond($n[{ 1, 1 }]:gt(0), function()")
  )
  self:body(block, nil, "@")
  self:line(block, "end, function()")
  self:body(block, nil, "@")
  self:line(block, "end)")
end

function compounds.gradient(self, block, name)
  local varied = self:new_name()
  self:line(block, ("local value, %s = ty.value_and_grad(function(%s)"):format(name, varied))
  self:body(block, varied, "@:mean(2):sum()", { is_pure = true })
  self:line(block, self:expand(block, "end)($m)"))
  self:line(block, ("%s = %s:tanh() + value / R"):format(name, name))
end

function Writer:statement(block)
  self.left = self.left - 1
  if self.faults[self.left] then return self:assign(block, "m", self.faults[self.left], true) end
  if block.depth < 2 and math.random(8) == 1 then
    local name = self:new_name()
    compounds[pick { "loop", "loop", "scan", "branch", "gradient", "gradient" }](self, block, name)
    return declare(block, name, "m", true)
  end
  local statement
  repeat
    statement = pick(statements)
  until statement.kind ~= "" or not block.is_pure
  self:assign(block, statement.kind, statement.text)
end

function Writer:statements(block, count)
  for _ = 1, count do
    if self.left <= 0 then return end
    self:statement(block)
    if block.depth == 0 and #block.own > 0 then
      self.lines[#self.lines] = ("%s between(%s)"):format(
        self.lines[#self.lines],
        block.own[#block.own].name
      )
    end
  end
end

local function write(faults, most_faults)
  local writer =
    { lines = { PRELUDE }, count = 0, used = {}, left = math.random(5, 50), faults = {} }
  setmetatable(writer, Writer)
  for _ = 1, math.random(most_faults) do
    writer.faults[math.random(0, writer.left - 1)] = pick(faults)
  end
  local names = { m = { "x", "y" }, b = { "w" }, k = { "mask" }, i = { "whole" } }
  local block = { names = names, own = {}, depth = 0, fuse = "fuse" }
  writer:statements(block, writer.left)
  writer:line(block, ("return { %s }"):format(table.concat(writer:loose_ends(block), ", ")))
  return table.concat(writer.lines, "\n")
end

---@class spec.RandomProgram
---@field source string
---@field dtype string
---@field fn fun(x, y, noise, whole, fuse): any[] gives a list of tensors
---@field arguments fun(is_faulty: boolean): any[] for `fn`
---@field state any a variable that it may assign
---@field reset fun() puts that, and the random numbers, back
---@field vary fun(rows: integer, scale: number) draws other arguments, and scales its Lua numbers
---@field between fun(latest: any) is called after each outermost statement; set it as you like

---@param seed integer
---@param options? { nan: boolean? } with `nan`, there is one fault, and it makes a NaN
---@return spec.RandomProgram
function random_programs.generate(seed, options)
  math.randomseed(seed)
  local nan = options and options.nan
  local dtype, rows, columns = pick { "f32", "f64" }, pick { 3, 7, 33, 600 }, pick { 4, 6, 16 }
  local source = write(nan and NAN_FAULTS or FAULTS, nan and 1 or 3)
  local function noise(...) return values.noise({ ... }, dtype) end
  ty.seed(seed)
  local function matrix() return ty.randn({ rows, columns }, dtype) end
  local function draw()
    return { matrix(), matrix(), matrix(), ty.randint(-4, 4, { rows, columns }) }
  end
  local inputs = draw()
  local first_state = noise(columns)
  local given = {
    w = ty.param(noise(columns)),
    state = ty.state(first_state),
    square = ty.param(noise(columns, columns) / 2),
    kernel = ty.param(noise(2, 2, 3, 3) / 3),
    scale = 1,
    case = shifted_cases,
    pattern = ty.eye(columns, dtype):flip(1):to_csr(),
  }
  local chunk = assert(load(source, "=random"))
  local program = { source = source, dtype = dtype, state = given.state, between = function() end }
  function program.fn(...) return (chunk(ty, given, program.between, ...)) end
  function program.arguments(is_faulty)
    return table.move(inputs, 1, 4, 1, { [5] = ty.tensor(is_faulty and 0 or 9) })
  end
  function program.vary(new_rows, scale)
    rows, given.scale = new_rows, scale
    inputs = draw()
  end
  function program.reset()
    core.convert(given.state, "cpu") -- a run on a device leaves it there
    given.state:assign(first_state + 0)
    ty.seed(seed)
  end
  return program
end

local INPUTS = { "x", "y", "noise", "whole", "fuse" }

---@param change? fun(prog: any): any
---@param hides_rows? boolean
local function compiled(change, hides_rows)
  return function(program)
    local prog = ty.program(function()
      local inputs = {}
      for i, example in ipairs(program.arguments(false)) do
        local shape = example.shape
        if hides_rows and shape[1] then shape[1] = "rows" end
        inputs[i] = ty.data(INPUTS[i], shape, example.dtype)
      end
      return program.fn(table.unpack(inputs))
    end)
    prog = change and change(prog) or prog
    return function(x, y, noise, whole, fuse)
      return prog:run { x = x, y = y, noise = noise, whole = whole, fuse = fuse }
    end
  end
end

random_programs.compiled = compiled

local function without(...)
  local names = { ... }
  return compiled(function(prog) return prog:optimize { without = names } end)
end

local function lowered(backend)
  return compiled(function(prog) return prog:lower { backend = backend } end)
end

---@class spec.Way
---@field name string
---@field prepare fun(program: spec.RandomProgram): function gives what to call in place of `fn`
---@field same_bits_with? table[] options of `ty.config` that must change no bit of its results

local THREADS = { { threads = 2 }, { threads = 5 } }

---@type spec.Way[]
random_programs.ways = {
  { name = "in a program", prepare = compiled(), same_bits_with = THREADS },
  { name = "with run-time sizes", prepare = compiled(nil, true), same_bits_with = THREADS },
  { name = "optimized", prepare = without() },
  { name = "optimized without fusion", prepare = without "fuse", same_bits_with = THREADS },
  {
    name = "hardly optimized",
    prepare = without("merge", "hoist", "fuse", "fold", "algebra", "views", "recognize"),
  },
  { name = "lowered", prepare = lowered "cpu" },
}

if pcall(function()
  ty.program(function() end):lower { backend = "onednn" }
end) then
  table.insert(
    random_programs.ways,
    { name = "lowered to oneDNN", prepare = lowered "onednn", same_bits_with = THREADS }
  )
end

return random_programs
