-- Checks the case of each public op in spec/ops/cases: its value in every way of running, and its
-- gradients against finite differences. A new op fails here until it has a case.
local core = require "tycho.core"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local CASES = require "spec.ops.cases"

-- random_spec.lua and spec/sparse have the cases of these families, and make sure of it.
local ELSEWHERE = { ["Random numbers"] = true, ["Sparse values"] = true }
ELSEWHERE.Collectives = true -- in spec/dist

local function layouts_of(case)
  local strided = {}
  for i, input in ipairs(case) do
    strided[i] = values.strided(input)
  end
  return { { table.unpack(case) }, strided }
end

local function gradient_of(loss, which)
  return function(...) return ty.gradients(loss(...), select(which, ...), { allow_unused = true }) end
end

local function check_layouts(loss, case, which)
  local wanted = ways.program(gradient_of(loss, which), table.unpack(case))
  for _, way in ipairs(ways.programs) do
    for _, inputs in ipairs(layouts_of(case)) do
      local got = way.run(gradient_of(loss, which), table.unpack(inputs))
      values.expect(wanted, got, 1e-9, ("by input %d, %s"):format(which, way.name))
    end
  end
end

local function check_gradients(fn, case)
  math.randomseed(1)
  local weights = values.noise(fn(table.unpack(case)).shape)
  local function loss(...) return (fn(...) * weights + 1):sin():sum() end
  local floats = {}
  for i, input in ipairs(case) do
    if input.dtype == "f64" then floats[#floats + 1] = i end
  end
  local function steepness(...)
    local total = 0
    for _, i in ipairs(floats) do
      total = total + (gradient_of(loss, i)(...) + 1):sin():sum()
    end
    return total
  end
  for _, order in ipairs { loss, steepness } do
    assert.gradcheck(order, table.unpack(case))
    for _, i in ipairs(floats) do
      check_layouts(order, case, i)
    end
  end
end

describe("the op table", function()
  it("has a case here for each public op, and an op for each case", function()
    local public, covered = {}, {}
    for _, op in ipairs(core.op_table()) do
      if op.module and not ELSEWHERE[op.family] then public[op.name] = true end
    end
    for name in pairs(CASES) do
      covered[name] = true
    end
    assert.same(public, covered)
  end)

  for _, op in ipairs(core.op_table()) do
    local case = CASES[op.name]
    local fn = case and case.apply
    if case then
      it(op.name .. " gives its value in each way, from any layout", function()
        for _, way in ipairs(ways.all) do
          for _, inputs in ipairs(layouts_of(case)) do
            local got = way.run(fn, table.unpack(inputs))
            assert.equal(case.as, values.type_of(got))
            values.expect(case.gives, got, 1e-13, way.name)
          end
        end
      end)
    end
    if case and case.as:match "^f64" then
      it(op.name .. " computes in f32 for f16 and bf16, and rounds once", function()
        for _, half in ipairs { "f16", "bf16" } do
          local narrow, wide = {}, {}
          for i, input in ipairs(case) do
            narrow[i] = input.dtype == "f64" and input:to(half) or input
            wide[i] = input.dtype == "f64" and narrow[i]:to "f32" or input
          end
          for _, way in ipairs(ways.all) do
            local wanted = fn(table.unpack(wide)):to(half)
            values.expect(wanted, way.run(fn, table.unpack(narrow)), 0, way.name)
          end
        end
      end)
    end
    if case and case.as:match "^f64" and not case.stops_gradients then
      it(
        op.name .. " has first and second gradients that match finite differences",
        function() check_gradients(fn, case) end
      )
    end
  end
end)
