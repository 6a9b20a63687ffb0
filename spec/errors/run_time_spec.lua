-- Where faults that depend on values are placed, in each way to run. NaNs are with the executor.
local device = require "spec.support.device"
local faults = require "spec.support.faults"
local ty = require "tycho"
local ways = require "spec.support.ways"

local function changed(change)
  return function(fn, x)
    local prog = ty.program(function() return fn(ty.data("x", x.shape, x.dtype)) end)
    return change(prog):run { x = x }
  end
end

local function with(options)
  return function(...)
    local _ <close> = ty.config(options)
    return ways.program(...)
  end
end

local all = {
  {
    name = "without fusion",
    run = changed(function(p) return p:optimize { without = { "fuse" } } end),
  },
  { name = "lowered", run = changed(function(p) return p:lower() end) },
  { name = "on five threads #threads", run = with { threads = 5 } },
  { name = "under check_nan", run = with { check_nan = true } },
  table.unpack(ways.all),
}

-- Scalars would stay on the CPU if they were only fed.
for _, way in ipairs { device.eager, device.jit } do
  table.insert(all, { name = way.name .. " #gpu", run = way.run })
end
table.insert(all, {
  name = "in a program on a device #gpu",
  run = function(fn, x)
    return ways.program(function(fed) return fn(device.put(fed)) end, x)
  end,
})

local function turns(count, body, x)
  local function turn(i, h) return i + 1, body(i + 1, h) end
  return (select(2, ty.while_loop(function(i) return i:lt(count) end, turn, 0, x)))
end

for _, way in ipairs(all) do
  describe("a fault " .. way.name, function()
    local function fail(fn, x) return faults.raises("InvalidArgument", way.run, fn, ty.tensor(x)) end

    it("in nested loops names the inner line and the inner iteration", function()
      local err = fail(function(x)
        return turns(3, function(outer, h)
          return turns(5, function(inner, g)
            local quotient = 1 // (outer * 10 + inner - x)
            return g + quotient
          end, h)
        end, x)
      end, 24)
      faults.at(err, "local quotient")
      assert.equal(4, err.iteration)
    end)

    it("in a branch names the inner line, and the iteration of the loop around it", function()
      local err = fail(function(x)
        return turns(5, function(i, h)
          local function spoil() return h % x end
          return ty.cond(i:eq(3), spoil, function() return h + 1 end)
        end, x)
      end, 0)
      faults.at(err, "function spoil")
      assert.equal(3, err.iteration)
    end)

    it("in the gradient of a loop names the forward line", function()
      local err = faults.raises("OutOfRange", way.run, function(index)
        local function total(x)
          return turns(2, function(i, h)
            local picked = x:take(1, index + i)
            return h + picked
          end, ty.tensor(0.0))
        end
        return ty.grad(total)(ty.ones_like(index):to("f32"):expand { 3 })
      end, ty.tensor(2))
      faults.at(err, "local picked")
      assert.equal(2, err.iteration)
    end)

    it("of constants is raised only if its branch or its loop runs", function()
      local function divide() return ty.tensor(1) // ty.tensor(0) end
      local function branch(x)
        return ty.cond(x:gt(0), divide, function() return x - 1 end)
      end
      local function loop(x)
        return turns(x, function(_, h) return h + divide() end, x - 1)
      end
      for _, fn in ipairs { branch, loop } do
        assert.equal(-1, way.run(fn, ty.tensor(0)):item())
        faults.at(fail(fn, 1), "function divide")
      end
    end)

    it("is no signal for a divisor of 0, and there is none for the least integer by -1", function()
      for dtype, least in pairs { i8 = -128, i32 = -(1 << 31), i64 = math.mininteger } do
        local function divide(x) return (ty.zeros_like(x) + least) // x, least % x end
        local quotient, remainder = way.run(divide, ty.full({ 70 }, -1, dtype))
        assert.same({ least, 0 }, { quotient:max():item(), remainder:abs():max():item() })
        faults.at(
          faults.raises("InvalidArgument", way.run, divide, ty.zeros({ 70 }, dtype)),
          "divide"
        )
      end
    end)
  end)
end

describe("after any error, the same program runs again and gives right results #threads", function()
  local function refuse(x) return x:item() == 4 and error "refused" or x end
  local function infer(x) return x.shape, x.dtype end
  local picky = ty.custom_op { name = "picky", infer = infer, kernel = refuse }
  local total = ty.state(ty.tensor(0))
  local prog = ty.program(function()
    local n, x = ty.data("n", {}, "i64"), ty.data("x", { -1 })
    local sum = turns(3, function(i, h) return h + 12 // (n + i) end, n * 0)
    local first = x:take(1, n:clamp(0, 1))
    ty.check(n:ne(3))
    total:assign(total + sum + picky(n) + ty.ones({ n }, "i64"):sum())
    return first:sqrt() + (x + ty.ones { 2 }):sum()
  end)

  for _, case in ipairs {
    { "InvalidArgument", { n = -2, x = { 4, 1 } } },
    { "OutOfRange", { n = 0, x = { 4, 1 } } },
    { "PreconditionNotMet", { n = 3, x = { 4, 1 } } },
    { "External", { n = 4, x = { 4, 1 } } },
    { "ResourceExhausted", { n = 1 << 45, x = { 4, 1 } } },
    { "InvalidArgument", { n = 1, x = { 4, 1, 1 } } },
    { "NotANumber", { n = 1, x = { -4, 1 } } },
    { "NotFound", { n = 1 } },
  } do
    it("such as " .. case[1], function()
      local _ <close> = ty.config { threads = 3, check_nan = case[1] == "NotANumber" }
      total:assign(ty.tensor(0))
      for round = 1, 2 do
        faults.raises(case[1], prog.run, prog, case[2])
        assert.equal(2 + 7, prog:run({ n = 1, x = { 4, 1 } }):item())
        assert.equal(round * (6 + 4 + 3 + 1 + 1), total:item())
      end
    end)
  end
end)
