-- Checks a function in each way of calling it: once on the CPU, and once on a device.
local assert = require "tycho.busted"
local device = require "spec.support.device"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

local function checks(list)
  local check = {}

  ---`wanted` is a flat list or a tensor. The tolerance is relative, so a wanted 0 must be exact.
  function check.gives(wanted, fn, ...)
    if type(wanted) ~= "table" then wanted = values.flat(wanted) end
    for _, way in ipairs(list) do
      local got = values.flat(way.run(fn, ...))
      assert.all_close(wanted, got, { rtol = 2e-5, atol = 0, equal_nan = true }, way.name)
    end
  end

  ---The gradient of the sum of `fn`'s result, with respect to its first argument.
  function check.has_gradient(wanted, fn, ...)
    local gradient = ty.grad(function(...) return fn(...):sum() end)
    check.gives(wanted, function(...) return (gradient(...)) end, ...)
  end

  return check
end

---Each has a `name` for a `describe`, `gives` and `has_gradient`.
local places = { checks(ways.all), checks(device.ways) }
places[1].name, places[2].name = "on the CPU", "on a device #gpu"
return places
