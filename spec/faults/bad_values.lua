-- What misuse.lua puts in the place of a good argument, by name. Each is made anew for each call.
local ty = require "tycho"

local function finalized(object)
  getmetatable(object).__gc(object)
  return object
end

local function program()
  return ty.program(function() return ty.data("x", { 2 }):exp() end)
end

local function leaked(way)
  local inner
  way(function() inner = ty.ones { 2 }:exp() end)
  return inner
end

local values = {
  { "nil", function() end },
  { "an empty table", function() return {} end },
  {
    "a function",
    function()
      return function() end
    end,
  },
  { "a coroutine", function() return coroutine.create(type) end },
  { "a closed file", function() return finalized(io.tmpfile()) end },
  { "a list of strings", function() return { "a", "b" } end },
  { "a list with a hole", function() return { 1, nil, 2 } end },
  { "a table with odd keys", function() return { [true] = 1, [1.5] = 2, [{}] = 3, a = 4 } end },
  { "a long list", function() return { ("\1"):rep(70):byte(1, -1) } end },
  { "huge sizes", function() return { 1 << 40, 1 << 40 } end },
  {
    "a cyclic table",
    function()
      local t = {}
      t[1] = t
      return t
    end,
  },
  { "a scalar", function() return ty.tensor(2.5) end },
  { "a NaN scalar", function() return ty.tensor(0 / 0) end },
  { "a huge scalar", function() return ty.tensor(math.maxinteger) end },
  { "negative indices", function() return ty.tensor { -1, math.mininteger } end },
  { "an empty tensor", function() return ty.zeros { 0, 2 } end },
  { "very many empty rows", function() return ty.zeros { 1 << 40, 0 } end },
  { "no rows, of a huge width", function() return ty.zeros { 0, 1 << 40 } end },
  { "empty images", function() return ty.zeros { 1 << 40, 3, 0, 8 } end },
  {
    "a huge sparse value",
    function() return ty.sparse.rows(ty.tensor { 1 }, ty.ones { 1, 2 }, 1 << 40) end,
  },
  { "a mask", function() return ty.tensor { true, false } end },
  {
    "a tensor of the highest rank",
    function() return ty.ones({ 1, 1, 1, 1, 1, 1, 1, 2 }, "f16") end,
  },
  { "a variable", function() return ty.param(ty.ones { 2 }) end },
  { "a sparse value", function() return ty.eye(2):to_csr() end },
  { "an array", function() return ty.array { 2 } end },
  { "a tuple", function() return ty.tuple { ty.eye(2) } end },
  { "a module", function() return ty.nn.Dropout() end },
  { "a program", program },
  { "a finalized tensor", function() return finalized(ty.ones { 100 }) end },
  { "a finalized variable", function() return finalized(ty.param(ty.ones { 2 })) end },
  { "a finalized program", function() return finalized(program()) end },
  {
    "an op of a finalized program",
    function()
      local prog = program()
      return prog:op(1), finalized(prog)
    end,
  },
  { "a value of a finished program", function() return leaked(ty.program) end },
  {
    "a value of a finished call",
    function()
      return leaked(function(f) ty.jit(f)() end)
    end,
  },
}

for _, value in ipairs {
  true,
  false,
  0,
  -1,
  2.5,
  1 << 31,
  1 << 53,
  math.maxinteger,
  math.mininteger,
  1e300,
  math.huge,
  -math.huge,
  0 / 0,
  "",
  "2",
  "%s\0\255",
} do
  values[#values + 1] = { ("%q"):format(value), function() return value end }
end

return values
