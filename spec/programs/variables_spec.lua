local faults = require "spec.support.faults"
local ty = require "tycho"

local function state(data) return ty.state(ty.tensor(data, "f32")) end

-- Once no dead tensor shares a variable's memory, a run may write over it.
local function run_in_place(prog, feed)
  collectgarbage()
  collectgarbage()
  return prog:run(feed)
end

describe("a variable in a program", function()
  it("is live, and changes when the program runs rather than when it is built", function()
    local v = state { 1, 2 }
    local prog = ty.program(function() v:assign(v * 2) end)
    assert.same({ 1, 2 }, v:totable())
    prog:run()
    assert.same({ 2, 4 }, v:totable())
    v:assign(ty.tensor { 5.0, 6.0 })
    prog:run()
    assert.same({ 10, 12 }, v:totable())
  end)

  it("has each of its values in turn, and keeps the last", function()
    local v = state { 1 }
    local prog = ty.program(function()
      local first = v:detach()
      v:assign(v + 1)
      local second = v:detach()
      v:assign(v * 10)
      return first, second, v
    end)
    local a, b, c = run_in_place(prog)
    run_in_place(prog)
    assert.same({ 1, 2, 20, 210 }, { a:item(), b:item(), c:item(), v:item() })
  end)

  it("can be swapped with another, and updated from another's old value", function()
    for scale, swap in ipairs { ty.detach, function(x) return x * 2 end } do
      local a, b = ty.state(ty.full({ 5000 }, 1.0)), ty.state(ty.full({ 5000 }, 7.0))
      run_in_place(ty.program(function()
        local new_a, new_b = swap(b), swap(a)
        a:assign(new_a)
        b:assign(new_b)
      end))
      assert.same({ 7 * scale, scale }, { a:mean():item(), b:mean():item() })
    end
    local a, b = state { 1, 1 }, state { 1, 1 }
    local fibonacci = ty.program(function()
      local sum = a + b
      local older = b * 1 + sum * 0
      a:assign(older)
      b:assign(sum)
    end)
    for _ = 1, 5 do
      run_in_place(fibonacci)
    end
    assert.same({ { 8, 8 }, { 13, 13 } }, { a:totable(), b:totable() })
  end)

  it("can be updated from views of itself", function()
    local v = state { { 1, 2 }, { 3, 4 } }
    run_in_place(ty.program(function() v:assign(v:transpose() + v) end))
    assert.same({ { 2, 5 }, { 5, 8 } }, v:totable())
    run_in_place(ty.program(function() v:assign(v + v[1]) end))
    assert.same({ { 4, 10 }, { 7, 13 } }, v:totable())
    run_in_place(ty.program(function() v:assign(v:transpose()) end))
    assert.same({ { 4, 7 }, { 10, 13 } }, v:totable())
  end)

  it("is updated in place when nothing else holds its value", function()
    local v = ty.state(ty.zeros { 1 << 16 })
    local prog = ty.program(function() v:assign(v + 1) end)
    local before = ty.memory().allocated
    run_in_place(prog)
    assert.is_true(ty.memory().allocated - before < 1 << 16)
    assert.equal(1, v:min():item())
  end)

  it("never overwrites its first value, a snapshot, a result or a twin", function()
    local first = ty.tensor { 1.0, 2.0 }
    local v, twin = ty.state(first), ty.state(first)
    local prog = ty.program(function() return v:assign(v + 1) end)
    run_in_place(prog)
    local snapshot = v[{ { 2, 2 } }]
    local result = run_in_place(prog)
    run_in_place(prog)
    assert.same({ { 1, 2 }, { 1, 2 } }, { first:totable(), twin:totable() })
    assert.same(
      { { 3 }, { 3, 4 }, { 4, 5 } },
      { snapshot:totable(), result:totable(), v:totable() }
    )
  end)

  it("may be fed to the program that updates it", function()
    local v = state { 1, 2 }
    local prog = ty.program(function()
      local x = ty.data("x", { 2 })
      v:assign(v + 10)
      return x, x * 2
    end)
    local x, doubled = run_in_place(prog, { x = v })
    assert.same({ { 1, 2 }, { 2, 4 }, { 11, 12 } }, { x:totable(), doubled:totable(), v:totable() })
  end)

  it("is seen afresh by a product after another program has updated it", function()
    local w = ty.state(ty.ones { 64, 64 })
    local product = ty.program(function() return ty.matmul(ty.data("x", { 16, 64 }), w):mean() end)
    local update = ty.program(function() w:assign(w + 1) end)
    for i = 1, 3 do
      assert.equal(64 * i, product:run({ x = ty.ones { 16, 64 } }):item())
      run_in_place(update)
    end
  end)

  it("is left alone by a run that fetches", function()
    local v = state { 1 }
    local prog = ty.program(function() v:assign((v + 1):named "next") end)
    assert.equal(2, prog:run({}, { fetch = { "next" } }).next:item())
    assert.equal(1, v:item())
  end)

  it("refuses a value of another shape, while building or while running", function()
    local v = state { 1, 2 }
    faults.raises("InvalidArgument", ty.program, function() v:assign(ty.ones { 3 }) end)
    local prog = ty.program(function() v:assign(ty.data("x", { -1 })) end)
    faults.at(faults.raises("InvalidArgument", prog.run, prog, { x = { 1, 2, 3 } }), "v:assign")
    prog:run { x = { 3, 4 } }
    assert.same({ 3, 4 }, v:totable())
  end)
end)

describe("a run that fails", function()
  for name, case in pairs {
    ["an index"] = { "OutOfRange", function(i) return ty.tensor({ 5 }):take(1, i) end },
    ["a division"] = { "InvalidArgument", function(i) return 5 // i end },
    ["a size"] = { "InvalidArgument", function(i) return ty.tensor({ 5 }):reshape { i } end },
  } do
    it("at " .. name .. " changes no variable and draws nothing, and runs again", function()
      local v = state { 1, 2 }
      local prog = ty.program(function()
        local drawn = ty.rand { 3 }
        v:assign(v + 1)
        return drawn, case[2](ty.data("i", {}, "i64"))
      end)
      ty.seed(7)
      local first = ty.rand { 3 }
      ty.seed(7)
      faults.raises(case[1], run_in_place, prog, { i = 0 })
      assert.same({ 1, 2 }, v:totable())
      local drawn, five = run_in_place(prog, { i = 1 })
      assert.same({ first:totable(), 5, { 2, 3 } }, { drawn:totable(), five:item(), v:totable() })
    end)
  end
end)

describe("random numbers in a program", function()
  it("are those of eager code, fresh on each run, and never merged", function()
    local prog = ty.program(function() return ty.rand { 4 }, ty.rand({ 4 }):named "second" end)
    ty.seed(3)
    local eager = { ty.rand { 4 }, ty.rand { 4 }, ty.rand { 4 }, ty.rand { 4 } }
    ty.seed(3)
    local a, b = prog:run()
    assert.same(eager, { a, b, prog:run() })
    assert.not_equal(a, b)
    local fetch = { fetch = { "second" } }
    assert.not_equal(prog:run({}, fetch).second, prog:run({}, fetch).second)
  end)
end)
