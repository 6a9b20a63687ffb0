-- Bad calls are errors of the right kind, at the line that made them.
local ty = require "tycho"
local ways = require "spec.support.ways"
require "tycho.busted"

local SCOPE = {
  ty = ty,
  nn = ty.nn,
  math = math,
  x = ty.zeros { 2, 3 },
  v = ty.zeros { 4 },
  i = ty.tensor { 1, 3 },
}

local REFUSED = {
  InvalidArgument = {
    { "x + v", "f32[2, 3] and f32[4]" },
    { "ty.where(x:gt(0), v, 1)", "do not broadcast" },
    { "ty.where(x, 1, 2)", "the mask must be bool" },
    { "ty.where(x == 0, 1, 2)", "mask" },
    { "x & 1", "bitwise" },
    { "~x", "bitwise" },
    { "x + 'one'", "must be a tensor" },
    { "x:clamp()", "bound" },
    { "x:gelu { approximate = 'erf' }", "'erf'" },
    { "x:relu(1)", "one too many" },
    { "x:to 'f23'", "f23" },
    { "i // (i - 1)", "division by zero" },
    { "i % 0", "division by zero" },
    { "x:matmul(x)", "f32[2, 3] × f32[2, 3]" },
    { "x:matmul(2)", "need an axis" },
    { "ty.zeros({ 2, 2, 3 }):matmul(ty.zeros { 3, 3, 2 })", "batch axes" },
    { "x:sum(0)", "axis 0" },
    { "x:sum(3)", "axis 3 is outside 1..2" },
    { "x:sum(-3)", "axis -3" },
    { "x:sum(1.5)", "whole number" },
    { "x:sum { 1, -2 }", "listed twice" },
    { "x:sum(1, { keepdim = true })", "keepdims" },
    { "x:sum(1, { keepdims = 1 })", "true or false" },
    { "x:softmax(3)", "axis 3" },
    { "x:reshape { 4 }", "cannot reshape" },
    { "x:reshape { 4, -1 }", "no whole size" },
    { "x:reshape { -1, -1 }", "only one" },
    { "x:reshape { -2, -3 }", "is -2" },
    { "x:reshape(6)", "a table" },
    { "x:permute { 1, 1 }", "once" },
    { "x:permute { 1 }", "once" },
    { "x:expand { 4, 3 }", "does not broadcast" },
    { "x:expand { 3 }", "does not broadcast" },
    { "x:expand { -1, 2, 3 }", "is -1" },
    { "x:squeeze(1)", "size 1" },
    { "x:unsqueeze(4)", "axis 4" },
    { "x:flatten(2, 1)", "comes after" },
    { "ty.zeros({ 1, 1, 1, 1, 1, 1, 1, 1 }):unsqueeze(1)", "at most" },
    { "ty.concat {}", "not 0" },
    { "ty.concat { x, v }", "number 2 is f32[4]" },
    { "ty.concat({ x, x:transpose() }, 2)", "only on axis 2" },
    { "ty.stack { x, x, v }", "number 3 is f32[4]" },
    { "ty.zeros { 3.5 }", "whole number" },
    { "ty.zeros { -1 }", "is -1" },
    { "ty.full({ 2 }, v)", "scalar" },
    { "ty.full({ 2 }, 300, 'u8')", "300 does not fit" },
    { "ty.eye(2.5)", "whole number" },
    { "ty.eye(-1)", "negative" },
    { "ty.eye(i)", "i64[2]" },
    { "ty.range(1, 5, 0)", "step" },
    { "ty.range(1, 5, i[1] - 1)", "zero" },
    { "ty.range(1, 0 / 0)", "finite" },
    { "ty.range(1, math.huge)", "finite" },
    { "ty.range(0, 1, math.huge)", "finite" },
    { "ty.range(1, 300, 1, 'u8')", "300 does not fit" },
    { "ty.linspace(0, 1, -1)", "negative" },
    { "ty.rand({ 2 }, 'i64')", "float" },
    { "ty.randint(2, 1, { 2 })", "empty" },
    { "ty.randint(0, 256, { 2 }, 'u8')", "does not fit" },
    { "ty.randperm(2.5)", "whole number" },
    { "ty.randperm(-1)", "-1" },
    { "x:dropout(1.5)", "from 0 to 1" },
    { "ty.set_rng_state(v)", "i64[2]" },
    { "x:take(1, v)", "must be integers" },
    { "x:take(2, i, { base = 2 })", "0 or 1" },
    { "x:gather(1, i)", "the axes of" },
    { "x:index_add(2, i, x)", "need values f32[2, 2]" },
    { "x:layer_norm(v)", "weight" },
    { "nn.cross_entropy(x, i:unsqueeze(2))", "labels i64[2]" },
    { "nn.cross_entropy(x, i, { reduction = 'avg' })", "'avg'" },
    { "x[1.5]", "whole number" },
    { "x[{ 1, 1, 1 }]", "3 entries" },
    { "x[{ { 1, 2, 1 } }]", "step = n" },
    { "x[{ { 1, 2, step = 0 } }]", "step" },
    { "x[{ { 1, 2, stride = 2 } }]", "stride" },
    { "x[{ nil, 1 }]", "hole" },
    { "x[{ {}, nil }]", "stops at {}" },
  },
  OutOfRange = {
    { "x[0]", "count from 1" },
    { "x[3]", "index 3 is outside 1..2 on axis 1 of f32[2, 3]" },
    { "x[-3]", "index -3" },
    { "x[math.mininteger]", "is outside" },
    { "x[{ 1, 4 }]", "index 4 is outside 1..3 on axis 2 of f32[2, 3]" },
    { "x[{ { 1, 1 }, { 2, 4 } }]", "2..4 is outside 1..3 on axis 2 of f32[2, 3]" },
    { "v[{ { 4, 1 } }]", "against its step" },
    { "x[i]", "index 3 at [2] is outside 1..2" },
    { "v:take(1, i - 1)", "base = 0" },
    { "v:take(1, -i)", "index -1" },
    { "x:take(2, i, { base = 0 })", "outside 0..2" },
    { "v:gather(1, i + 2)", "index 5" },
    { "v:index_add(1, i + 2, i)", "index 5" },
    { "v:scatter_add(1, i + 2, i)", "index 5" },
    { "i:one_hot(2)", "index 3" },
    { "nn.cross_entropy(x, i + 1)", "index 4" },
  },
  ResourceExhausted = {
    { "ty.zeros { 1 << 55 }", "" },
    { "ty.zeros { 1 << 40, 1 << 40 }", "" },
    { "ty.rand { 1 << 55 }", "" },
    { "ty.range(1, 1 << 55)", "" },
    { "ty.range(math.mininteger, math.maxinteger)", "" },
    { "ty.randperm(1 << 55)", "" },
    { "v:expand { 1 << 53, 4 } + 1", "" },
    { "v:expand({ 1 << 53, 4 }):sum()", "" },
    { "v:expand({ 1 << 27, 4 }):matmul(v:unsqueeze(2):expand { 4, 1 << 27 })", "" },
  },
}

for _, kind in ipairs { "InvalidArgument", "OutOfRange", "ResourceExhausted" } do
  describe(kind .. " is raised at the line of", function()
    for _, case in ipairs(REFUSED[kind]) do
      local source, text = table.unpack(case)
      it(source, function()
        local fn = assert(load("\n\nlocal y = " .. source .. "\nreturn y", "@user.lua", "t", SCOPE))
        for _, run in ipairs { ways.eager, ways.program } do
          local err = assert.fails_with({ kind = kind, file = "user.lua", line = 3 }, run, fn)
          assert.matches(text, err.message .. " " .. (err.hint or ""), 1, true)
        end
      end)
    end
  end)
end

describe("sizes that turn out wrong at run time are refused by", function()
  local misfits = {
    add = function(a, b) return a + b end,
    matmul = function(a, b) return a:matmul(b) end,
    layer_norm = function(a, b) return a:layer_norm(b) end,
    concat = function(a, b) return ty.concat { a, b:unsqueeze(1) } end,
    stack = function(a, b) return ty.stack { a[1], b } end,
    reshape = function(a, b) return a:reshape { b:size(1), -1 } end,
    expand = function(a, b) return a:expand { 2, b:size(1) } end,
    squeeze = function(a) return a:squeeze(1) end,
    gather = function(a, b) return a:gather(2, b:to("i64"):unsqueeze(2) + 1) end,
    index_add = function(a, b) return b:index_add(1, SCOPE.i, a[1]) end,
    cross_entropy = function(a, b) return ty.nn.cross_entropy(a, b[{ { 1, 1 } }]:to "i64" + 1) end,
    ["layer_norm, of a weight that would broadcast"] = function(a, b)
      return a:layer_norm(b[{ { 4, -1 } }])
    end,
  }
  for name, fn in pairs(misfits) do
    it(name, function()
      for _, run in ipairs { ways.eager, ways.dynamic } do
        local wanted = { kind = "InvalidArgument", file = "refusals_spec.lua" }
        assert.fails_with(wanted, run, fn, SCOPE.x, SCOPE.v)
      end
    end)
  end
end)
