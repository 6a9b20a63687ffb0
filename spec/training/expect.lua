-- Assertions that the specs of training share.
local assert = require "tycho.busted"

local expect = {}

---Checks that `call` raises an error of this kind, with this text, at a line of the calling spec.
---@return table error
function expect.refusal(kind, text, call)
  local file = debug.getinfo(call, "S").short_src
  local err = assert.fails_with({ kind = kind, text = text }, call)
  assert.equal(file, err.file)
  return err
end

---Checks the elements of a tensor, in row-major order.
function expect.elements(expected, tensor, tolerance)
  return assert.all_close(expected, tensor:flatten(), { rtol = 0, atol = tolerance })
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
