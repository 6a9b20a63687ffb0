-- Assertions that the specs of training share.
local assert = require "luassert"

local expect = {}

---Checks that `call` raises an error of this kind, with this text, at a line of the calling spec.
---@return table error
function expect.refusal(kind, text, call)
  local ok, err = pcall(call)
  assert.is_false(ok, "there was no error")
  assert.matches(text, tostring(err), 1, true)
  assert.equal(kind, err.kind)
  assert.equal(debug.getinfo(call, "S").short_src, err.file)
  return err
end

---Checks the elements of a tensor, in row-major order.
function expect.elements(expected, tensor, tolerance)
  local actual = tensor:flatten():totable()
  assert.equal(#expected, #actual)
  for i, value in ipairs(expected) do
    assert.near(value, actual[i], tolerance)
  end
end

---Checks the keys of a table, which are given sorted and with spaces between them.
function expect.keys(expected, t)
  local keys = {}
  for key in pairs(t) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  assert.equal(expected, table.concat(keys, " "))
end

return expect
