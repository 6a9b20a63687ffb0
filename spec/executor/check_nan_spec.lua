local faults = require "spec.support.faults"
local ty = require "tycho"
local nn = ty.nn

local NAN, INF = 0 / 0, math.huge
local HOLED = ty.tensor { 1, NAN }

local function run_checked(prog, feed, options)
  local _ <close> = ty.config { check_nan = true }
  return prog:run(feed, options)
end

local function caught(prog, ...) return faults.raises("NotANumber", run_checked, prog, ...) end

local function build(fn, dtype)
  return ty.program(function() return fn(ty.data("x", { -1 }, dtype)) end)
end

---The error of `fn` of {-1, 2}.
local function blame(fn, dtype) return caught(build(fn, dtype), { x = { -1, 2 } }) end

local function custom(name, kernel)
  local function infer(x) return x.shape, x.dtype end
  return ty.custom_op { name = name, infer = infer, kernel = kernel }
end

local function turns(count, body, ...)
  local function turn(i, ...) return i + 1, body(i + 1, ...) end
  return select(2, ty.while_loop(function(i) return i:lt(count) end, turn, 0, ...))
end

describe("check_nan", function()
  it("is off by default, and changes no good result", function()
    local prog = build(function(x) return x:log():tanh() / 0 end)
    assert.is_true(prog:run({ x = { -1 } }):isnan():item())
    assert.same({ INF }, run_checked(prog, { x = { 2 } }):totable())
  end)

  it("names the one op of a fused group, with its operand, for any element #threads", function()
    local prog = build(function(x)
      local root = (x * 2):sqrt()
      return (root + 1):tanh():sum()
    end)
    assert.equal(1, #faults.ops_named(prog:compiled(), "fused"))
    for _, size in ipairs { 1, 1023, 300000 } do
      local _ <close> = ty.config { threads = 3 }
      local err = caught(prog, { x = ty.concat({ ty.ones { size }, ty.tensor { -1.5 } }, 1) })
      faults.at(err, "local root")
      assert.same({ "sqrt", "sqrt", "forward" }, { err.op, prog:op(err.op_id).name, err.phase })
      assert.equal("sqrt: it made a NaN from -3, which reached the result", err.message)
    end
  end)

  it("says which result the NaN reached", function()
    faults.says(blame(function(x) return x, x:log() end), "reached result 2")
    local prog = build(function(x) return x:log():named "logs", (x + 1):named "fine" end)
    faults.says(caught(prog, { x = { -1 } }, { fetch = { "logs" } }), "the result 'logs'")
    assert.equal(0, run_checked(prog, { x = { -1 } }, { fetch = { "fine" } }).fine:item())
  end)

  it("names the forward line of a NaN that a gradient makes", function()
    local err = blame(function(x)
      local root = (x + 1):sqrt()
      return ty.gradients((root * 0):sum(), x)
    end)
    faults.at(err, "local root")
    assert.equal("backward", err.phase)
  end)

  for _, dtype in ipairs { "f32", "f64", "f16", "bf16" } do
    it("does not blame a NaN that is masked or cut away, in " .. dtype, function()
      local masked = build(function(x) return ty.where(x:gt(0), x:sqrt(), 0) end, dtype)
      assert.same({ 0, 2 }, run_checked(masked, { x = { -1, 4 } }):totable())
      local function three(x)
        local before = x:sqrt()
        local guilty = (-x):log()
        local after = (x - 0.5):log1p()
        return before, guilty, after
      end
      for _, combine in ipairs {
        function(x, a, b, c) return ty.where(x:gt(0), a + b + c, 0) end,
        function(_, a, b, c) return (a + b + c)[2] end,
        function(_, a, b, c) return ty.stack({ a, b, c }, 2):sum(2):flip()[1] end,
      } do
        faults.at(blame(function(x) return combine(x, three(x)) end, dtype), "local guilty")
      end
    end)
  end

  it("follows a NaN through kernels of every kind", function()
    local function image(x) return x:tile({ 8 }):reshape { 1, 1, 4, 4 } end
    for _, pass in ipairs {
      function(x) return x:matmul(ty.ones { 2, 3 }) end,
      function(x) return ty.concat({ x, ty.tensor { 1, -INF } }, 1):softmax(1):flip() end,
      function(x) return ty.concat({ x, ty.tensor { 1, -INF } }, 1):log_softmax(1)[3] end,
      function(x) return ty.concat({ x, ty.tensor { 1, -INF } }, 1):max() end,
      function(x) return image(x):layer_norm():max() end,
      function(x) return image(x):conv2d(ty.ones { 1, 1, 3, 3 }):max_pool2d(2) end,
      function(x) return image(x):attention(image(x), image(x), { causal = true }) end,
      function(x) return x:sort():cumsum(1) end,
      function(x) return x:to("f16"):to("f64"):exp():to "bf16" end,
      function(x) return x:to_coo() end,
      function(x) return ty.tuple { x:gt(0), x } end,
      function(x) return ty.array({ -1 }):push(x:zeros_like()):push(x) end,
      function(x) return ty.array({ -1 }):push(x):push(x):stack() end,
    } do
      local prog = ty.program(function() return pass(ty.data("x", { 2 }):log()) end)
      assert.equal("log", caught(prog, { x = { -1, 2 } }).op)
    end
  end)

  it("names both ops of a NaN that is made from an infinity", function()
    for op, spoil in pairs {
      sub = function(x) return x - x:flip():flip() end,
      softmax = function(x) return x:softmax(1) end,
      matmul = function(x) return x:matmul(ty.zeros { 2 }) end,
      sin = function(x)
        return (turns(2, function(_, h) return h * 2 end, x)):sin()
      end,
    } do
      local err = blame(function(x)
        local huge = (x * 100):exp()
        return spoil(huge * 2 + 1)
      end)
      assert.equal(op, err.op)
      faults.says(err, "inf", "the infinity comes from exp", "local huge")
    end
  end)

  it("names the inner line of a loop, and the iteration that made the NaN", function()
    for _, dtype in ipairs { "f32", "bf16" } do
      local err = blame(function(x)
        return turns(60, function(i, h)
          local root = (x * 0 + 3.5 - i):sqrt()
          return h + root
        end, x)
      end, dtype)
      faults.at(err, "local root")
      assert.equal(4, err.iteration)
    end
  end)

  it("names the iteration of a forward loop in its gradient", function()
    local err = blame(function(x)
      local y = turns(5, function(i, h)
        local root = (h * 0 + (i - 2):abs()):sqrt()
        return h + root
      end, x)
      return ty.gradients(y:sum(), x)
    end)
    assert.same({ "backward", 2 }, { err.phase, err.iteration })
    faults.at(err, "local root")
  end)

  it("names the line in the branch that ran", function()
    local err = blame(function(x)
      local function other() return x:sqrt() end
      local function taken() return x:log() end
      return ty.cond(x:sum():lt(0), other, taken)
    end)
    faults.at(err, "function taken")
  end)

  it("names an op on constants or sizes, which a plain run never computes", function()
    assert.equal("log", blame(function(x) return x + ty.tensor({ -1, 1 }):log() * 2 end).op)
    assert.equal("sqrt", blame(function(x) return x * (x:size(1) - 5):sqrt() end).op)
    local w = ty.param(ty.tensor { -1.0 })
    assert.equal("log", blame(function(x) return x:matmul((w:log() * 2):expand { 2 }) end).op)
  end)

  it("says so when a feed, a variable, a constant or a batch holds the NaN", function()
    local function message(fn) return blame(fn).message end
    local err = caught(build(function(x) return x:exp():sum() end), { x = HOLED })
    faults.says(err.message, "the feed for 'x' holds a NaN")
    faults.at(err, 'ty.data("x"')
    local w = ty.param(HOLED):named "w"
    faults.says(message(function(x) return (x * w):sum() end), "the variable 'w' holds a NaN")
    faults.says(message(function(x) return x * HOLED end), "a constant holds a NaN")
    local function carry(x)
      return x + turns(2, function(_, h) return h:flip() end, HOLED)
    end
    faults.says(message(carry), "a constant holds a NaN")
    local batches = ty.batches(HOLED, { size = 2 })
    faults.says(message(function(x) return x + ty.read(batches) end), "read: the batch holds a NaN")
    assert.equal(ty.tensor({ 1, NAN }):tobytes(), HOLED:tobytes())
    assert.equal(HOLED:tobytes(), w:tobytes())
  end)

  it("blames a custom op for the NaN that it makes, and for no other", function()
    local root, double = custom("root", ty.sqrt), custom("double", function(x) return x * 2 end)
    assert.equal("root", blame(function(x) return double(root(x)) + 1 end).op)
    assert.equal("log", blame(function(x) return double(x:log()) + 1 end).op)
    local anew = custom("anew", function(x) return ty.tensor { NAN, x[2]:item() } end)
    assert.equal("log", blame(function(x) return anew(x:log()) + 1 end).op)
    assert.equal(
      3,
      blame(function(x)
        return turns(4, function(i, h) return h + root(x * 0 + 2.5 - i) end, x)
      end).iteration
    )
    local masked = build(function(x) return ty.where(x:gt(0), root(x), 0) end)
    assert.same({ 0, 2 }, run_checked(masked, { x = { -1, 4 } }):totable())
  end)

  it("still fails, and changes nothing, if the NaN does not come back", function()
    local calls, v = 0, ty.state(ty.zeros { 2 })
    local once = custom("once", function(x)
      calls = calls + 1
      return calls == 1 and HOLED or x
    end)
    faults.says(blame(function(x) v:assign(once(x) + 1) end), "or an op before it")
    assert.same({ 0, 0 }, v:totable())
  end)

  it("leaves weights, the optimizer, random numbers and the batch as they were", function()
    local function train(is_disturbed)
      ty.seed(1)
      local model = nn.Sequential { nn.Linear(2, 4), nn.Dropout(0.25), nn.Linear(4, 1) }
      local optimizer = ty.optim.Adam(model)
      local batches = ty.batches(ty.randn { 12, 2 }, { size = 4, shuffle = true })
      local step = ty.program(function()
        local loss = model(ty.read(batches)):sum() * ty.data("x", {}):sqrt()
        optimizer:step(ty.gradients(loss, model))
      end)
      for _ = 1, 3 do
        if is_disturbed then
          faults.says(caught(step, { x = -1 }), "sqrt", "reached the variable")
        end
        run_checked(step, { x = 1 })
      end
      return { model:state_dict(), optimizer:state_dict(), ty.get_rng_state() }
    end
    assert.same(train(false), train(true))
  end)

  it("finds a NaN in an update of some rows", function()
    local embedding = nn.Embedding(3, 1, { sparse = true })
    local optimizer, before = ty.optim.SGD(embedding, { lr = 1 }), embedding.weight:totable()
    local err = blame(function(x)
      local loss = (embedding(ty.tensor { 2 }) * x:log()):sum()
      optimizer:step(ty.gradients(loss, embedding))
    end)
    assert.same({ "log", before }, { err.op, embedding.weight:totable() })
  end)

  it("names the layer, and works in a scope", function()
    local Root = nn.module "Root"
    function Root:init() self.weight = ty.param(ty.ones { 1 }) end
    function Root:forward(x) return x * self.weight:sqrt() end
    local scope = ty.scope()
    scope:set("2.weight", { -1.0 })
    local prog = build(nn.Sequential { Root(), Root(), Root() })
    assert.equal("2", caught(prog, { x = { 1 } }, { scope = scope }).layer)
  end)

  local has_onednn = pcall(function()
    ty.program(function() end):lower { backend = "onednn" }
  end)
  local it_has = has_onednn and it or pending

  it_has("follows a NaN through oneDNN's layouts, and finds one that is made there", function()
    local weight = ty.ones { 5, 5, 3, 3 }
    local prog = ty.program(function()
      local logs = ty.data("x", { 1, 5, 9, 9 }):log()
      local first = logs:conv2d(weight):relu()
      return first:conv2d(weight - ty.eye(3) * 2):max_pool2d(2)
    end):lower { backend = "onednn" }
    local function feed(value) return { x = ty.ones({ 1, 5, 9, 9 }):put({ 1, 2, 5, 5 }, value) } end
    faults.at(caught(prog, feed(-1)), "local logs")
    faults.at(caught(prog, feed(INF)), "return first:conv2d")
    assert.equal(0, run_checked(prog, feed(1)):max():item())
  end)

  it("checks every eager result, even one that would be masked", function()
    local _ <close> = ty.config { check_nan = true }
    local x = ty.tensor { -1.0, 0 }
    for code, call in pairs {
      ["x:sqrt()"] = function() return ty.where(x:gt(0), x:sqrt(), 0) end,
      ["x / x"] = function() return x / x end,
      ["ty.grad"] = function()
        return ty.grad(function(y) return y:sqrt():sum() end)(x)
      end,
    } do
      faults.at(faults.raises("NotANumber", call), code)
    end
    assert.same({ -INF, INF }, (1 / (x * 0)):totable())
  end)
end)

describe("check_nan, among ops that the compiler joins,", function()
  local function jitted(fn, x)
    local _ <close> = ty.config { check_nan = true }
    return faults.raises("NotANumber", ty.jit(fn), x)
  end

  local function built(change)
    return function(fn, x)
      return caught(change(ty.program(function() return fn(ty.data("x", x.shape)) end)), { x = x })
    end
  end

  for way, fail in pairs {
    ["under ty.jit"] = jitted,
    ["in a program"] = built(function(prog) return prog end),
    ["in an optimized and lowered program"] = built(
      function(prog) return prog:optimize():lower() end
    ),
  } do
    it("blames the one of two equal ops whose NaN reaches the result " .. way, function()
      local err = fail(function(x)
        local safe = ty.where(x:gt(0), x:log(), 0)
        local unsafe = x:log()
        return safe + unsafe
      end, -ty.ones { 3 })
      faults.at(err, "local unsafe")
    end)

    it("blames the step of a softmax or a layer norm that made the NaN " .. way, function()
      local err = fail(function(x)
        local shifted = x - x:max(2, { keepdims = true })
        local powers = shifted:exp()
        return powers / powers:sum(2, { keepdims = true })
      end, ty.tensor { { 1, INF, 2 } })
      faults.at(err, "local shifted")
      err = fail(function(x)
        local centred = x - x:mean(2, { keepdims = true })
        local spread = (centred * centred):mean(2, { keepdims = true })
        return centred / (spread + 1e-5):sqrt()
      end, ty.tensor { { 1, INF, 2 } })
      faults.at(err, "local centred")
    end)
  end
end)

describe("check_nan, in an eager update,", function()
  it("refuses a NaN that is assigned or that the addition to a row makes", function()
    local w = ty.param(ty.tensor { { INF }, { 1 } })
    local rows = ty.sparse.rows(ty.tensor { 1 }, ty.tensor { { INF } }, 2)
    local opt, holed = ty.optim.SGD({ w }, { lr = 1 }), HOLED:reshape { 2, 1 }
    local _ <close> = ty.config { check_nan = true }
    faults.raises("NotANumber", opt.step, opt, { rows })
    faults.raises("NotANumber", w.assign, w, holed)
    assert.same({ { INF }, { 1 } }, w:totable())
  end)
end)
