-- What each instruction set promises, in the built-in kernels and in generated code.
local files = require "spec.support.files"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

describe("the instruction sets", function()
  it("are those of this kind of processor, and any other is refused by name", function()
    local isas = table.concat(ty.info().isas, " ")
    local machine = ("<I2"):unpack(files.read(package.searchpath("tycho", package.cpath)), 19)
    local is_arm = machine == 183 -- ELF's number for AArch64
    assert.equal(is_arm, isas == "plain neon", isas)
    local foreign = is_arm and "avx2" or "neon"
    local _, err = pcall(ty.config, { isa = foreign })
    assert.equal("Unimplemented", err.kind)
    assert.matches("this processor lacks " .. foreign, tostring(err), 1, true)
  end)

  it("round a multiply-add once, except for plain C", function()
    -- (1 + e)(1 - e) - 1 is -e^2, which is lost if the product is rounded first.
    local e = 2 ^ -13
    local a = values.generate({ 24, 2 }, "f32", function(i) return i % 2 == 1 and -1 or 1 + e end)
    local b = values.generate({ 2, 64 }, "f32", function(i) return i <= 64 and 1 or 1 - e end)
    ways.on_each_isa(function(isa)
      local product = a:matmul(b)
      local wanted = isa == "plain" and 0 or -e * e
      assert.same({ wanted, wanted }, { product:min():item(), product:max():item() }, isa)
    end)
  end)
end)

describe("generated code", function()
  local special = { 0 / 0, math.huge, -math.huge, 0.0, -0.0, 0.5, 1.5, -2.5, 3.25, -100, 1e-30 }

  local function formulas(a, b)
    local x, y = a * 2, b * 0.5
    return {
      ty.maximum(x, y),
      ty.minimum(x, y),
      x:relu() + y:abs():sqrt(),
      a:round() + y:floor(),
      ty.where(x:lt(y), x, y * y),
      (x + y):gt(1),
      x:tanh() * y:exp() + x:erf(),
    }
  end

  for _, dtype in ipairs { "f32", "f64" } do
    it("agrees with the built-in loops on every pair of special numbers in " .. dtype, function()
      local n, shape = #special, { 17 * #special * #special } -- it ends within a vector
      local a = values.generate(shape, dtype, function(i) return special[i % n + 1] end)
      local b = values.generate(shape, dtype, function(i) return special[i // n % n + 1] end)
      ways.on_each_isa(function(isa)
        local _ <close> = ty.config { native = "wait" }
        local before, got, after = ty.info().native, ways.program(formulas, a, b), ty.info().native
        assert.equal(before.failed, after.failed, isa)
        assert.is_true(after.built + after.cached > before.built + before.cached, isa)
        for i, wanted in ipairs(formulas(a, b)) do
          values.expect(wanted, got[i], 0, ("result %d, %s"):format(i, isa))
        end
      end)
    end)
  end
end)
