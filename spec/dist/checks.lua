-- What every rank of a job makes sure of, for any number of ranks: a list of names and functions.
local assert = require "tycho.busted"
local ty = require "tycho"
local ways = require "spec.support.ways"
local dist, nn = ty.dist, ty.nn
local rank, size = dist.rank, dist.size

local checks = {}
local function it(name, run) checks[#checks + 1] = { name = name, run = run } end
local function among_several(name, run) checks[#checks + 1] = { name = name, run = run, least = 2 } end

local RANKS = size * (size + 1) // 2 -- their sum

local function of_each_rank(f)
  local list = {}
  for r = 1, size do
    list[r] = f(r)
  end
  return ty.stack(list)
end

local function same(expected, actual)
  assert.all_close(expected, actual, { rtol = 0, atol = 0, same_dtype = true, equal_nan = true })
end

-- A rank that had done one collective more or fewer than the others would fail here.
local function assert_in_step()
  same(ty.full({ 7, 1 }, RANKS, "i64"), dist.all_reduce(ty.full({ 7, 1 }, rank, "i64")))
end

it("reduces, broadcasts and gathers every dtype", function()
  for dtype in ("bool i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64"):gmatch "%S+" do
    local function own(r)
      return ty.tensor({ { r - 1, 120 }, { 0, 4 - r } }):to(dtype):transpose(1, 2)
    end
    local all = of_each_rank(own)
    for _, op in ipairs { "sum", "max", "min" } do
      same(all[op](all, 1), dist.all_reduce(own(rank), { op = op }))
    end
    assert.all_close(
      all:mean(1),
      dist.all_reduce(own(rank), { op = "mean" }),
      { same_dtype = true }
    )
    same(own(1), dist.broadcast(own(rank)))
    same(own(size), dist.broadcast(own(rank), size))
    same(all, dist.all_gather(own(rank)))
  end
end)

it("takes numbers, empty tensors, NaN, and tensors that are cut into parts", function()
  assert.equal(RANKS, dist.all_reduce(rank):item())
  assert.same({ size, 0, 2 }, dist.all_gather(dist.all_reduce(ty.zeros { 0, 2 })).shape)
  same(ty.tensor(0 / 0), dist.all_reduce(rank == size and 0 / 0 or 1.0, { op = "max" }))
  local function own(r) return (ty.range(1, 70001) + r):to "i32" end
  same(ty.range(1, 70001) * size + RANKS, dist.all_reduce(own(rank)))
  same(own(size), dist.broadcast(own(rank), size))
  same(of_each_rank(own), dist.all_gather(own(rank)))
end)

it("has collectives in branches and loops, in each way to run", function()
  local function f(x)
    local _, y = ty.while_loop(function(turn) return turn:lt(3) end, function(turn, sum)
      local more = ty.cond(
        turn:eq(1),
        function() return dist.broadcast(x, size) end,
        function() return dist.all_gather(x):sum(1) end
      )
      return turn + 1, sum + more + dist.all_reduce(x)
    end, 0, x:zeros_like())
    return y
  end
  for _, way in ipairs(ways.all) do
    same(ty.tensor { 5.0 * RANKS + size }, way.run(f, ty.tensor { rank + 0.0 }))
  end
end)

it("gives the gradients of the sum of all ranks' results", function()
  local function own(r) return ty.tensor({ r, -r, 1 }, "f64") end
  local function loss(y, r) return (y * r):sin():sum() end
  for _, case in ipairs {
    { dist.all_reduce, function(all) return all:sum(1) end },
    {
      function(x) return dist.all_reduce(x, { op = "mean" }) end,
      function(all) return all:mean(1) end,
    },
    {
      function(x) return dist.all_reduce(x, { op = "max" }) end,
      function(all) return all:max(1) end,
    },
    { function(x) return dist.broadcast(x, size) end, function(all) return all[size] end },
    { dist.all_gather, function(all) return all end },
  } do
    local function shared(x) return loss(case[1](x), rank) end
    local function whole(all)
      return of_each_rank(function(r) return loss(case[2](all), r) end):sum()
    end
    local function steepness(f)
      return function(x) return (ty.grad(f)(x) ^ 2):sum() end
    end
    assert.all_close(ty.grad(whole)(of_each_rank(own))[rank], ty.grad(shared)(own(rank)))
    local second = ty.grad(steepness(whole))(of_each_rank(own))
    assert.all_close(second[rank], ty.grad(steepness(shared))(own(rank)))
  end
end)

it("neither merges, folds, hoists nor drops a collective", function()
  local prog = ty.program(function()
    local x = ty.data("x", {})
    dist.broadcast(ty.data("unused", {}))
    local _ = (x + 1):named "local"
    local _, y = ty.while_loop(
      function(turn) return turn:lt(2) end,
      function(turn, sum) return turn + 1, sum + dist.all_reduce(x) end,
      0,
      dist.all_reduce(1.0) + dist.all_reduce(x) + dist.all_reduce(x)
    )
    return y
  end)
  local text = tostring(prog:compiled())
  assert.matches("broadcast%(.*all_reduce%(.*all_reduce%(.*all_reduce%(.*while.*all_reduce%(", text)
  local feed = { x = ty.tensor(rank + 0.0), unused = ty.tensor(0.0) }
  if rank == 1 then
    assert.equal(size + 4 * RANKS, prog:run(feed):item())
  else
    assert.equal(rank + 1, prog:run(feed, { fetch = { "local" } })["local"]:item())
  end
  assert_in_step()
end)

it("prints, parses and saves programs, which hold no rank of their own", function(folder)
  local prog = ty.program(function()
    local x = ty.data("x", { 2 })
    local y = dist.all_gather(dist.broadcast(x, size)) * dist.all_reduce(x, { op = "min" })
    return y, ty.gradients(y:sum(), x)
  end):optimize()
  local path = ("%s/%d.tycho"):format(folder, rank)
  ty.save(path, prog)
  assert_in_step()
  local feed = { x = ty.tensor { rank + 0.0, 0 } }
  local wanted = { prog:run(feed) }
  same(ty.tensor { size + 0.0, 0 }, wanted[1][1])
  same(wanted, { ty.parse(tostring(prog)):run(feed) })
  same(wanted, { ty.load(folder .. "/1.tycho"):run(feed) })
end)

it("does no collective twice when only one rank reads values under ty.jit", function()
  local function f(x, reads)
    local first = dist.all_reduce(x)
    local _, y = ty.while_loop(
      function(turn) return turn:lt(2) end,
      function(turn, z) return turn + 1, dist.all_reduce(z * z, { op = "mean" }) end,
      0,
      x
    )
    if reads then (first + y):item() end
    return first * 2, ty.gradients(y, x) -- for which the loop has to run again
  end
  local x = ty.tensor(rank + 0.0)
  local mean = (ty.range(1, size) ^ 2.0):mean():item()
  for _, options in ipairs { {}, { check_nan = true }, { jit = rank > 1 } } do
    local _ <close> = ty.config(options)
    local compiled = ty.jit(f)
    for _ = 1, 3 do
      assert.all_close({ 2 * RANKS, 4 * mean * rank }, ty.stack { compiled(x, rank == 1) })
      assert_in_step()
    end
  end
end)

among_several("traces a NaN on one rank without the others", function()
  local _ <close> = ty.config { check_nan = true }
  local f = ty.jit(function(x) return (dist.all_reduce(x) * x):log() + 1 end)
  if rank == size then
    assert.fails_with({ kind = "NotANumber", op = "log" }, f, ty.tensor(-0.5))
  else
    f(ty.tensor(2.0))
  end
  assert_in_step()
end)

among_several("traces a NaN through a bucket, on the rank that made it", function()
  local w = ty.param(ty.ones { 2 })
  local opt = dist.data_parallel(ty.optim.SGD(w), w)
  local _ <close> = ty.config { check_nan = true }
  local step = ty.jit(function(x) opt:step(ty.gradients((w * x:sqrt()):sum(), w)) end)
  local wanted = rank == 1 and { op = "sqrt" } or { message = "the ranks' values gave it a NaN" }
  assert.fails_with(wanted, step, ty.full({ 2 }, rank - 2.0))
  same(ty.ones { 2 }, w)
  assert_in_step()
end)

among_several("raises on all ranks when they disagree, and goes on", function()
  local is_last, x = rank == size, ty.ones { 2 }
  local function refused(message, f, ...)
    local err = assert.fails_with({ kind = "InvalidArgument", message = message }, f, ...)
    assert.matches(("\n  rank      %d of %d$"):format(rank, size), tostring(err))
  end
  local last = ("but rank %d calls "):format(size)
  refused(
    last .. "all_reduce for the sum of f32[3]",
    dist.all_reduce,
    is_last and ty.ones { 3 } or x
  )
  refused(last .. "all_gather of f16[2]", dist.all_gather, is_last and x:to "f16" or x)
  refused(last .. "all_reduce for the max", dist.all_reduce, x, { op = is_last and "max" or "sum" })
  refused(last .. "broadcast of f32[2] from rank 2", dist.broadcast, x, is_last and 2 or 1)
  refused(last .. "all_gather", ty.jit(is_last and dist.all_gather or dist.broadcast), x)
  refused(("rank %d has 3 rows"):format(size), dist.batches, is_last and ty.ones { 3 } or x)
  assert_in_step()
end)

it("shares out each batch in the order of the first rank, whatever the others' seeds", function()
  local data = ty.range(1, 7 * size + size - 1)
  for _, shuffle in ipairs { false, true } do
    ty.seed(1)
    local whole, wanted = ty.batches(data, { size = 3 * size, shuffle = shuffle }), {}
    for _ = 1, 2 do
      for batch in whole do
        wanted[#wanted + 1] = batch[{ { 1, #batch // size * size } }]
      end
    end
    ty.seed(rank)
    local batches = dist.batches(data, { size = 3, shuffle = shuffle })
    assert.equal(3, #batches)
    for _ = 1, 2 do
      for batch in batches do
        same(table.remove(wanted, 1), dist.all_gather(batch):flatten(1, 2))
      end
    end
    assert.same({}, wanted)
  end
  assert.equal(2, #dist.batches(data, { size = 3, drop_last = true }))
end)

it(
  "wraps any optimizer, passes all else through, and starts from the first rank's state",
  function(folder)
    ty.seed(rank)
    local model = { net = nn.Linear(2, 2), count = ty.state(ty.tensor(rank)) }
    model.net:requires_grad(false)
    local Own = { step = function(self, grads, more) self.seen = { grads, more } end }
    local own = setmetatable({ lr = 1, holds = rawget }, { __index = Own })
    local opt = dist.data_parallel(own, model)
    ty.seed(1)
    same(nn.Linear(2, 2):state_dict(), model.net:state_dict())
    assert.equal(1, model.count:item())
    opt.lr = 2
    assert.same({ 2, 2, 2 }, { own.lr, opt.lr, opt:holds "lr" })
    opt:step({ a = ty.full({ 2 }, rank, "bf16"), b = { ty.tensor(rank, "f64") } }, "more")
    local mean = RANKS / size
    same({ a = ty.full({ 2 }, mean, "bf16"), b = { ty.tensor(mean, "f64") } }, own.seen[1])
    assert.equal("more", own.seen[2])

    local w = ty.param(ty.ones { 2 })
    local adam, path = dist.data_parallel(ty.optim.Adam(w), w), ("%s/%d.st"):format(folder, rank)
    adam:step(ty.ones { 2 })
    ty.save_checkpoint(path, { opt = adam })
    adam:step(ty.ones { 2 })
    ty.load_checkpoint(path, { opt = adam })
    assert.equal(1, adam:state_dict().steps:item())
  end
)

among_several("starts each bucket within the backward pass, and waits after it", function()
  local layers = { z = nn.Linear(8, 8), a = nn.Linear(8, 8), m = nn.Linear(8, 8) }
  local opt = dist.data_parallel(ty.optim.SGD(layers), layers, { bucket_bytes = 4 * (64 + 8) })
  local prog = ty.program(function()
    local y = layers.m(layers.a(layers.z(ty.data("x", { 4, 8 })):tanh()):tanh())
    opt:step(ty.map(function(g) return g / 2 end, ty.gradients((y * y):sum(), layers)))
  end)
  local LETTERS = { matmul = "*", all_reduce_start = "S", all_reduce_wait = "W" }
  local order =
    tostring(prog:compiled()):match "{.-\n}":gsub("([%w_]+)%(", LETTERS):gsub("[^*SW]", "")
  assert.matches("^%*%*%*%*+S%*+S%*+SWWW$", order)
  prog:run { x = ty.ones { 4, 8 } * rank }
end)

among_several("leaves a parameter alone only if no rank has used it", function()
  local p = { by_all = ty.param(ty.tensor(1.0)), by_first = ty.param(ty.tensor(1.0)) }
  p.by_none = ty.param(ty.tensor(1.0))
  local opt =
    dist.data_parallel(ty.optim.SGD(p, { lr = 0.5, weight_decay = 1 }), p, { overlap = false })
  ty.jit(function()
    local y = rank == 1 and (p.by_all + p.by_first) * 0 or p.by_all * 0
    opt:step(ty.gradients(y, p))
  end)()
  assert.same({ 0.5, 0.5, 1 }, { p.by_all:item(), p.by_first:item(), p.by_none:item() })
end)

among_several("moves a bucket while a rank is busy with other work", function(folder)
  local w, flag = ty.param(ty.ones { 500000 }), folder .. "/stepped"
  local opt = dist.data_parallel(ty.optim.SGD(w), w)
  local busy = ty.custom_op {
    name = "until_the_last_rank_has_stepped",
    infer = function(x) return x.shape, x.dtype end,
    kernel = function(x)
      if rank == 1 then os.execute(("until [ -e %q ]; do sleep 0.02; done"):format(flag)) end
      return x
    end,
  }
  ty.program(function()
    local grads = ty.gradients((w * w):sum(), w)
    local result = busy(grads:sum())
    opt:step(grads)
    return result
  end):run()
  if rank == size then assert(io.open(flag, "w")):close() end
  assert_in_step()
end)

among_several("lets a bucket finish when the run fails before its wait", function()
  local w = { ty.param(ty.ones { 50000 }), ty.param(ty.ones { 50000 }) }
  local opt = dist.data_parallel(ty.optim.SGD(w, { lr = 1 }), w, { bucket_bytes = 1 })
  local function step(holds)
    local grads = ty.gradients(((w[1] * w[1] + w[2] * w[2]) * rank):sum(), w)
    ty.check(holds, "planted")
    opt:step(grads)
  end
  local x = ty.tensor(rank > 1)
  if rank == 1 then
    assert.fails_with({ message = "planted" }, ty.jit(step), x)
    collectgarbage()
    local _ = { ty.zeros { 50000 }, ty.zeros { 50000 } } -- would take what was freed too early
  else
    ty.jit(step)(x)
  end
  same(ty.full({ 50000 }, rank == 1 and 1 or 1 - 2 * RANKS / size, "f32"), w[2])
  assert_in_step()
end)

among_several("notices gradients that would change places, and can do without overlap", function()
  local function step(w, opt)
    local first = rank == 1 and 1 or 2
    opt:step(ty.gradients(((w[first] * first):exp() + (w[3 - first] * (3 - first)):exp()):sum(), w))
  end
  local w = { ty.param(ty.zeros { 2 }), ty.param(ty.zeros { 2 }) }
  local opt = ty.optim.SGD(w, { lr = 1 })
  assert.fails_with({ hint = "overlap = false" }, ty.jit(step), w, dist.data_parallel(opt, w))
  ty.jit(step)(w, dist.data_parallel(opt, w, { overlap = false }))
  assert.same({ { -1, -1 }, { -2, -2 } }, { w[1]:totable(), w[2]:totable() })
end)

among_several("refuses a new layer until it is the same on all ranks", function()
  local function layer(weight)
    local linear = nn.Linear(1, 1, { bias = false })
    linear.weight:assign(ty.full({ 1, 1 }, weight, "f32"))
    return linear
  end
  for _, run in ipairs {
    function(step) step() end,
    function(step) ty.jit(step)() end,
    function(step) ty.program(step):run() end,
  } do
    local model = nn.Sequential { layer(0) }
    local sgd = ty.optim.SGD(model, { lr = 1 })
    local opt = dist.data_parallel(sgd, model)
    local function step()
      opt:step(ty.grad(function(m) return m(ty.ones { 1 }):sum() end)(model))
    end
    model[1] = layer(5)
    run(step)
    assert.equal(4, model[1].weight:item())
    model[1] = layer(10 * rank)
    assert.fails_with({ message = "'1.weight' differs between the ranks" }, run, step)
    opt = dist.data_parallel(sgd, model)
    run(step)
    assert.equal(9, model[1].weight:item())
  end
  assert_in_step()
end)

it("refuses bad arguments", function()
  local x, w = ty.ones { 2 }, ty.param(ty.ones { 2 })
  local sgd = ty.optim.SGD(w)
  local opt = dist.data_parallel(sgd, w)
  for message, call in pairs {
    ["op must be 'sum', 'mean', 'max' or 'min', not 'avg'"] = { dist.all_reduce, x, { op = "avg" } },
    ["root 0 is outside 1.." .. size] = { dist.broadcast, x, 0 },
    ["it takes a dense tensor"] = { dist.all_gather, x:to_coo() },
    ["no room for an axis"] = { dist.all_gather, ty.ones { 1, 1, 1, 1, 1, 1, 1, 1 } },
    ["must be an optimizer"] = { dist.data_parallel, w, sgd },
    ["the model is missing"] = { dist.data_parallel, sgd },
    ["must be a module or a variable"] = { dist.data_parallel, sgd, { x } },
    ["bucket_bytes must be"] = { dist.data_parallel, sgd, w, { bucket_bytes = 0 } },
    ["dense or selected rows"] = { opt.step, opt, x:to_coo() },
    ["the parameter itself"] = { opt.step, opt, w },
  } do
    assert.fails_with({ message = message }, table.unpack(call))
  end
end)

return checks
