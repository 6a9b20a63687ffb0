-- What the specs of ty.jit share.
local assert = require "tycho.busted"
local ty = require "tycho"

local jit = {}

---The caller's line, plus `offset`.
---@param offset? integer
---@return integer
function jit.line(offset) return debug.getinfo(2, "l").currentline + (offset or 0) end

---Runs a scenario with plain functions and then with those of ty.jit, also with `jit` off, and
---compares what it gives.
---@param scenario fun(wrap: fun(f: function): function): any
function jit.agrees(scenario)
  local function outcome(wrap, is_on)
    local _ <close> = ty.config { jit = is_on }
    ty.seed(1)
    return scenario(wrap)
  end
  local wanted = outcome(function(f) return f end, true)
  assert.all_close(wanted, outcome(ty.jit, true), { atol = 1e-6 }, "in ty.jit")
  assert.all_close(wanted, outcome(ty.jit, false), { atol = 1e-6 }, "with jit off")
end

---Calls `check` three times: the first call builds, the second uses what the first learnt, and the
---third is warm.
---@param check fun(call: integer)
function jit.thrice(check)
  for call = 1, 3 do
    check(call)
  end
end

---A custom op that gives its input, and a table that counts the calls of its kernel in `n`.
function jit.counter()
  local count = { n = 0 }
  local op = ty.custom_op {
    name = "counted",
    infer = function(x) return x.shape, x.dtype end,
    kernel = function(x)
      count.n = count.n + 1
      return x
    end,
    grad = function(dy) return dy end,
  }
  return op, count
end

return jit
