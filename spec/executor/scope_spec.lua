local faults = require "spec.support.faults"
local ty = require "tycho"

local function scope_of(contents, parent)
  local scope = ty.scope(parent)
  for name, x in pairs(contents) do
    scope:set(name, x)
  end
  return scope
end

describe("a scope", function()
  it("gives what it was given, as a tensor", function()
    local scope = scope_of { list = { 1, 2 }, number = 0.5, truth = false, x = ty.ones { 1 } }
    assert.same({ 1, 2 }, scope:get("list"):totable())
    assert.same({ 0.5, false }, { scope:get("number"):item(), scope:get("truth"):item() })
    assert.same({ 1 }, scope:get("x"):totable())
    assert.is_nil(scope:get "other")
  end)

  it("sees the names of its parents, and hides them without changing them", function()
    local root = scope_of { a = 1, b = 2 }
    local leaf = scope_of({ b = 3 }, ty.scope(root))
    root:set("c", 4)
    assert.same({ 1, 3, 4 }, { leaf:get("a"):item(), leaf:get("b"):item(), leaf:get("c"):item() })
    assert.equal(2, root:get("b"):item())
    leaf:set("b", nil)
    assert.equal(2, leaf:get("b"):item())
  end)

  it("keeps any number of parents alive", function()
    local scope = scope_of { a = 1 }
    for _ = 1, 3000 do
      scope = ty.scope(scope)
    end
    collectgarbage()
    assert.equal(1, scope:get("a"):item())
  end)

  it("shares a variable, and gives snapshots of it", function()
    local v = ty.state(ty.tensor(1))
    local scope = scope_of { v = v }
    local before = scope:get "v"
    v:assign(v + 1)
    assert.same({ 1, 2 }, { before:item(), scope:get("v"):item() })
  end)

  it("refuses what is no scope, name or value, at the caller's line", function()
    local scope, prog = ty.scope(), ty.program(function() end)
    for words, call in pairs {
      ["the parent must be a scope"] = function() return ty.scope {} end,
      ["the name must be a string"] = function() return scope:set(1, 2) end,
      ["scope:get(...)"] = function() return scope.get "x" end,
      ["set: the value of 'x'"] = function() return scope:set("x", print) end,
      ["what ty.scope gives"] = function() return prog:run({}, { scope = {} }) end,
    } do
      local err = faults.raises("InvalidArgument", call)
      faults.says(err, words)
      faults.at(err, words)
    end
  end)
end)

describe("a run in a scope", function()
  local total, rate, prog

  before_each(function()
    total, rate = ty.state(ty.tensor(0)):named "total", ty.state(ty.tensor(1)):named "rate"
    prog = ty.program(function()
      total:assign(total + rate * 12 // ty.data("n", {}, "i64"))
      return (total + 0):named "sum"
    end)
  end)

  it("takes the inputs that the feed lacks from it", function()
    local scope = ty.scope(scope_of { n = 3, unrelated = 1 })
    assert.equal(4, prog:run(nil, { scope = scope }):item())
    assert.equal(6, prog:run({ n = 6 }, { scope = scope }):item())
    faults.raises("NotFound", prog.run, prog, {}, { scope = ty.scope() })
  end)

  it("reads and writes its variables, and the program's own for the rest", function()
    local one, other = scope_of { total = 100 }, scope_of { total = 200, rate = 2 }
    for _ = 1, 2 do
      prog:run({ n = 12 }, { scope = one })
      prog:run({ n = 12 }, { scope = other })
    end
    assert.same(
      { 102, 204, 0 },
      { one:get("total"):item(), other:get("total"):item(), total:item() }
    )
    assert.equal(1, prog:run({ n = 12 }):item())
  end)

  it("writes a variable in the parent that has it, and never the tensor it was set to", function()
    local start = ty.tensor { 100 }:sum()
    local parent = scope_of { total = start }
    prog:run({ n = 12 }, { scope = ty.scope(parent) })
    assert.same({ 101, 100 }, { parent:get("total"):item(), start:item() })
  end)

  it("updates in place what nothing else holds", function()
    local big = ty.state(ty.zeros { 100000 }):named "big"
    local step = ty.program(function() big:assign(big + 1) end)
    local scope = scope_of { big = ty.ones { 100000 } }
    step:run({}, { scope = scope })
    local before = ty.memory().allocated
    step:run({}, { scope = scope })
    assert.is_true(ty.memory().allocated - before < 100000)
    assert.equal(3, scope:get("big"):max():item())
  end)

  it("may have one variable under two names", function()
    local a, b = ty.state(ty.zeros { 2 }):named "a", ty.state(ty.zeros { 3, 2 }:sum(1)):named "b"
    local step = ty.program(function()
      a:assign(a + 1)
      return b:expand { 3, 2 } * 2
    end)
    local shared = ty.state(ty.ones { 2 } + 0)
    for _, case in ipairs { { shared, { a = shared, b = shared } }, { b, { a = b } } } do
      for _ = 1, 3 do
        local old = case[1]:totable()[1]
        assert.equal(2 * old, step:run({}, { scope = scope_of(case[2]) }):max():item())
        assert.equal(old + 1, case[1]:totable()[1])
      end
    end
  end)

  it("changes nothing when it fails or fetches", function()
    local scope = scope_of { total = 100 }
    faults.raises("InvalidArgument", prog.run, prog, { n = 0 }, { scope = scope })
    assert.equal(101, prog:run({ n = 12 }, { scope = scope, fetch = { "sum" } }).sum:item())
    assert.equal(100, scope:get("total"):item())
  end)

  it("names a variable that it holds with another shape or dtype", function()
    for shown, x in pairs { ["i64[2]"] = { 1, 2 }, ["f32[]"] = 0.5 } do
      local scope = scope_of { rate = x }
      local err = faults.raises("InvalidArgument", prog.run, prog, { n = 1 }, { scope = scope })
      faults.says(err.message, shown, "'rate'", "i64[]")
    end
  end)

  it("gives values to a program that was read from text, or lowered", function()
    for _, other in ipairs { ty.parse(tostring(prog)), prog:lower() } do
      assert.equal(11, other:run({}, { scope = scope_of { total = 5, rate = 2, n = 4 } }):item())
    end
  end)

  it("finds a module's weights by their paths", function()
    local model = ty.nn.Sequential { ty.nn.Linear(2, 1) }
    local forward = ty.program(function() return model(ty.data("x", { 1, 2 })) end)
    for weight = 1.0, 3.0 do
      local scope = scope_of { ["1.weight"] = { { weight, 0 } }, ["1.bias"] = { 0.5 } }
      assert.equal(weight + 0.5, forward:run({ x = { { 1, 1 } } }, { scope = scope }):item())
    end
  end)
end)
