local ty = require "tycho"
require "tycho.busted"
local nn = ty.nn

local function table_of(height, sparse)
  ty.seed(3)
  return nn.Embedding(height, 4, { sparse = sparse, dtype = "f64" })
end

local function loss_of(embed, ids) return embed(ids):sin():sum() + (embed(ids[1]) ^ 2):sum() end

local steppers = {
  eagerly = function(embed, opt)
    return function(ids) opt:step(ty.grad(loss_of)(embed, ty.tensor(ids))) end
  end,
  ["in a program"] = function(embed, opt)
    local prog = ty.program(
      function() opt:step(ty.gradients(loss_of(embed, ty.data("ids", { -1 }, "i64")), embed)) end
    )
    return function(ids) prog:run { ids = ids } end
  end,
}

describe("A sparse Embedding", function()
  it("has selected rows as its gradient, which equal the dense one", function()
    local ids = ty.tensor { 2, 5, 2 }
    local rows = ty.grad(loss_of)(table_of(6, true), ids).weight
    assert.equal("rows", rows.kind)
    assert.all_close(ty.grad(loss_of)(table_of(6, false), ids).weight, rows:to_dense())
  end)

  it("has a dense gradient if its weight is also used whole, or in a loop", function()
    local function tied(embed, ids) return loss_of(embed, ids) + embed.weight:sum() end
    local function looped(embed, ids)
      return ty.scan(function(sum, id) return sum + embed(id):sum() end, loss_of(embed, ids), ids)
        * loss_of(embed, ids)
    end
    for _, f in ipairs { tied, looped } do
      local ids = ty.tensor { 2, 5, 2 }
      assert.all_close(
        ty.grad(f)(table_of(6, false), ids).weight,
        ty.grad(f)(table_of(6, true), ids).weight
      )
    end
  end)

  for way, stepper in pairs(steppers) do
    for name, options in pairs { SGD = { lr = 0.1, momentum = 0.9 }, Adam = { lr = 0.1 } } do
      it(
        ("is trained by %s %s as a dense one is, but only in the rows in use"):format(name, way),
        function()
          local sparse, dense = table_of(6, true), table_of(6, false)
          local step = stepper(sparse, ty.optim[name](sparse, options))
          local dense_step = stepper(dense, ty.optim[name](dense, options))
          for _ = 1, 3 do
            step { 2, 5, 2 }
            dense_step { 2, 5, 2 }
          end
          assert.all_close(dense.weight, sparse.weight, { rtol = 1e-12 })
          local before, copy = sparse.weight:detach(), sparse.weight:totable()
          step { 1 }
          assert.same(copy, before:totable())
          assert.is_false(before[1] == sparse.weight[1])
          assert.is_true(before[{ { 2, 6 } }] == sparse.weight[{ { 2, 6 } }])
        end
      )
    end
  end

  it("is updated without a copy of the table", function()
    local embed = table_of(50000, true)
    local step = steppers["in a program"](embed, ty.optim.Adam(embed))
    for _ = 1, 2 do
      step { 7, 40000 }
      collectgarbage()
    end
    local before = ty.memory().allocated
    step { 7, 40000 }
    assert.is_true(ty.memory().allocated - before < 50000)
  end)

  it("has no row changed by a run in which another write fails", function()
    local a, b = ty.state(ty.zeros { 3 }), ty.state(ty.zeros { 2 })
    local prog = ty.program(function()
      local rows = ty.data("rows", { 1 }, "i64")
      a:assign(a:index_add(1, rows, ty.ones { 1 }))
      b:assign(b:index_add(1, rows, ty.ones { 1 }))
    end)
    assert.fails_with({ kind = "OutOfRange", op = "index_add" }, prog.run, prog, { rows = { 3 } })
    prog:run { rows = { 2 } }
    assert.same({ { 0, 1, 0 }, { 0, 1 } }, { a:totable(), b:totable() })
  end)
end)
