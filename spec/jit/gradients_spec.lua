-- Gradients in ty.jit, with reads in between. Expected values are worked out by hand.
local assert = require "tycho.busted"
local jit = require "spec.support.jit"
local ty = require "tycho"

local T = ty.tensor

for _, is_on in ipairs { true, false } do
  describe(("a gradient in ty.jit, with jit %s,"):format(is_on and "on" or "off"), function()
    local old
    before_each(function() old = ty.config { jit = is_on } end)
    after_each(function() ty.config { jit = old.jit } end)

    local function gives(wanted, fn, ...)
      local f, arguments = ty.jit(fn), { ... }
      jit.thrice(function() assert.all_close(wanted, f(table.unpack(arguments))) end)
    end

    it("crosses reads, to any order", function()
      gives({ 16, 32, 48, 48 }, function(x)
        local square = x * x
        square:item()
        local all = { square * square }
        for order = 2, 4 do
          all[order - 1]:item()
          all[order] = ty.gradients(all[order - 1], x)
        end
        return ty.stack(all)
      end, T(2.0))
    end)

    it("passes through a loop that ran before a read", function()
      gives({ 54, 27, 54, 36 }, function(x, w)
        local _, y = ty.while_loop(
          function(i) return i:lt(3) end,
          function(i, v) return i + 1, v * w end,
          0,
          x
        )
        y:item()
        local first = ty.gradients(y, { x, w })
        first[2]:item()
        return ty.stack { y, first[1], first[2], ty.gradients(first[2], w) }
      end, T(2.0), T(3.0))
    end)

    it("passes through such a loop on a size that depends on data", function()
      gives({ 108, 0, 32 }, function(x)
        local kept = x[{ x:gt(0) }]
        local y = ty.scan(function(v) return v * kept end, kept, ty.ones { 3 }):sum()
        y:item()
        return ty.gradients(y, x)
      end, T { 3.0, -1, 2 })
    end)

    it("uses the value that a variable had, though it was assigned and read since", function()
      local w = ty.param(T(0.0))
      gives({ 27, 200, 227 }, function()
        w:assign(T(3.0))
        local y = w * w * w
        w:assign(T(10.0))
        w:item()
        local z = w * w * 10
        z:item()
        return ty.stack { ty.gradients(y, w), ty.gradients(z, w), ty.gradients(y + z, w) }
      end)
    end)

    it("is by a value made inside, and stops at detach and at what was read", function()
      gives({ 12, 6, 6 }, function(x)
        local h = x * 2
        local n = h:item()
        local slopes = ty.gradients(h * h:detach() + x * n, { x }, { allow_unused = true })
        return ty.stack { ty.gradients(h * h, h), slopes[1] / 3, ty.gradients(x * n, x) }
      end, T(3.0))
    end)

    it("follows a training loop that is all in one call", function()
      local w = ty.param(T(0.0))
      gives(1 / 256, function()
        w:assign(T(1.0))
        while (w * w):item() > 2 ^ -15 do
          w:assign(w - ty.gradients(w * w, w) / 4)
        end
        return w:detach()
      end)
    end)

    it("sees ops made in a coroutine", function()
      gives(1 + 4 + 12, function(x)
        local total = 0
        for power in
          coroutine.wrap(function()
            for n = 1, 3 do
              coroutine.yield(x ^ n)
            end
          end)
        do
          total = total + power
        end
        return ty.gradients(total, x)
      end, T(2.0))
    end)

    local function scaled(factor)
      return ty.custom_op {
        name = "scaled",
        infer = function(x) return x.shape, x.dtype end,
        kernel = function(x) return x end,
        grad = function(dy) return dy * factor() end,
      }
    end

    it("follows what a custom op's grad does now", function()
      local factor
      local op = scaled(function() return factor end)
      local f = ty.jit(function(x) return ty.gradients(op(x), x) end)
      for _, now in ipairs { 2, 3, T(4.0), ty.param(T(5.0)) } do
        factor = now
        assert.all_close(now, f(T(1.0)))
      end
    end)

    it("lets a custom op's grad use a tensor of the call, but not read one", function()
      gives({ 9, 6 }, function(x)
        local square = x * x
        local slope = ty.gradients(scaled(function() return square end)(x), x)
        return ty.stack { slope, ty.gradients(slope, x) }
      end, T(3.0))
      if not is_on then return end
      local reads = ty.jit(function(x)
        local square = x * x
        return ty.gradients(scaled(function() return square:item() end)(x), x)
      end)
      jit.thrice(function() assert.fails_with({ message = "cannot be read" }, reads, T(3.0)) end)
    end)

    it("may be of a function that reads, in ty.grad", function()
      local slope = ty.grad(function(x) return x:item() > 0 and x * x or -x end)
      assert.same(
        { 6, -1, 8 },
        { slope(T(3.0)):item(), slope(T(-3.0)):item(), slope(T(4.0)):item() }
      )
    end)
  end)
end
