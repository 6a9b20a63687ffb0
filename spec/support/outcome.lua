-- What a function of tensors must give, or fail with, in each way to call it.
local assert = require "tycho.busted"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

local outcome = {}

---@param wanted any a tensor, or the data of one. Floats may differ by rounding.
---@param fn function
---@param ... any
function outcome.gives(wanted, fn, ...)
  if type(wanted) == "table" then wanted = ty.tensor(wanted) end
  local tolerance = ({ f32 = 1e-5, f64 = 1e-11 })[wanted.dtype]
  for _, way in ipairs(ways.all) do
    values.expect(wanted, way.run(fn, ...), tolerance, way.name)
  end
  assert.same_compiled(fn, ...)
end

---@param words string a part of the message
---@param fn function
---@param ... any
function outcome.refuses(words, fn, ...)
  for _, way in ipairs { ways.eager, ways.program } do
    assert.fails_with({ message = words }, way, fn, ...)
  end
end

return outcome
