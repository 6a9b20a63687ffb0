-- f16 and bf16: recorded as they are, computed in f32, and rounded once.
local assert = require "tycho.busted"
local ty = require "tycho"
local ways = require "spec.support.ways"

for _, dtype in ipairs { "f16", "bf16" } do
  describe("an op in " .. dtype, function()
    it("is recorded without casts", function()
      local prog = ty.program(function()
        local a, b = ty.data("a", { 2, 3 }, dtype), ty.data("b", { 3, 2 }, dtype)
        return (a:matmul(b) * 2):tanh():softmax():sum()
      end)
      for _, op in ipairs(prog:ops()) do
        assert.not_equal("cast", op.name)
        if op.name == "matmul" then assert.equal(dtype, op.results[1].dtype) end
      end
    end)

    for _, way in ipairs(ways.all) do
      it("rounds its result, but not a Lua number, " .. way.name, function()
        local x = ty.range(1, 200):to(dtype)
        local y = way.run(function(a) return a * 1.0039 end, x)
        assert.same((x:to "f32" * 1.0039):to(dtype):totable(), y:totable())
      end)

      it("multiplies a large matrix on either side without a copy, " .. way.name, function()
        local size = 512
        local w = (ty.range(1, size * size) % 5 - 2):reshape({ size, size }):to(dtype)
        local x = (ty.range(1, size) % 3 - 1):to(dtype)
        for _, product in ipairs {
          function(m, v) return v:matmul(m) end,
          function(m, v) return v:matmul(m:transpose()) end,
          function(m, v) return m:matmul(v) end,
          function(m, v) return m:matmul(ty.stack({ v, -v }, 2)) end,
        } do
          local expected = product(w:to "i64", x:to "i64"):to(dtype)
          local before = ty.memory().allocated
          local result = way.run(product, w, x)
          local has_sizes = way.name ~= "with run-time sizes"
          assert.is_true(ty.memory().allocated - before < size * size or not has_sizes)
          assert.same(expected:totable(), result:totable())
        end
      end)
    end

    it("has the gradient of the result before it was rounded", function()
      local x = ty.tensor({ 4 }, dtype)
      local slope = ty.grad(function(a) return a:tanh():sum() end)(x)
      assert.near(1 - (1 - 2 / (math.exp(8) + 1)) ^ 2, slope:item(), 1e-5)
    end)
  end)
end
