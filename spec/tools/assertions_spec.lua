-- The assertions of tycho.busted: when they hold, what a failure says, and where it points.
local files = require "spec.support.files"
local says = require("spec.support.faults").says
local ty = require "tycho"
require "tycho.busted"

local NAN = 0 / 0

---What the assertion says as it fails. Its negation must then hold.
local function failure(name, ...)
  assert.is_not[name](...)
  local held, err = pcall(assert[name], ...)
  assert.is_false(held)
  return tostring(err)
end

---The assertion holds, and so its negation fails.
local function holds(name, ...)
  assert[name](...)
  local held, err = pcall(assert.is_not[name], ...)
  assert.is_false(held)
  says(err, name .. ": expected")
end

local function misuse(text, name, ...)
  for _, assertion in ipairs { assert[name], assert.is_not[name] } do
    local ran, err = pcall(assertion, ...)
    assert.is_false(ran)
    says(err, text)
  end
end

describe("assert.all_close", function()
  it("counts the elements that differ, and names the one furthest beyond its tolerance", function()
    local actual = ty.tensor { { 1, 2.25, 3 }, { 4.5, 5, 1e6 + 1 } }
    local found = failure("all_close", { { 1, 2, 3 }, { 4, 5, 1e6 } }, actual)
    says(found, "2 of 6 elements differ; the worst is at [2, 1]: expected 4, got 4.5")
  end)

  it("scales rtol by the expected value, and adds atol", function()
    holds("all_close", 100, ty.tensor(89.0), { rtol = 0.1, atol = 1 })
    failure("all_close", 89, ty.tensor(100.0), { rtol = 0.1, atol = 1 })
    holds("all_close", { 0.1 }, ty.tensor({ 0.1 }, "bf16"))
    failure("all_close", { 0.1 }, ty.tensor { 0.1001 })
  end)

  it("compares integers and booleans exactly", function()
    local found = failure("all_close", ty.tensor { 1 << 60 }, ty.tensor { (1 << 60) + 1 })
    says(found, "got 1152921504606846977")
    failure("all_close", { math.mininteger }, ty.tensor { math.maxinteger })
    says(failure("all_close", { true, true }, ty.tensor { true, false }), "[2]: expected true")
  end)

  it("matches infinities by sign, and NaN only on request", function()
    holds("all_close", { math.huge }, ty.tensor { math.huge })
    failure("all_close", { math.huge }, ty.tensor { -math.huge })
    failure("all_close", { math.huge }, ty.tensor { 1.0 })
    says(failure("all_close", { 1, 2 }, ty.tensor { 9, NAN }), "[2]: expected 2, got nan")
    says(failure("all_close", ty.tensor { NAN }, ty.tensor { NAN }), "equal_nan")
    holds("all_close", { NAN }, ty.tensor { NAN }, { equal_nan = true })
  end)

  it("never broadcasts, and minds dtypes on request", function()
    local wide, narrow = ty.ones({ 2 }, "f64"), ty.ones { 2 }
    says(failure("all_close", ty.ones { 2, 1 }, narrow), "expected f32[2, 1], got f32[2]")
    holds("all_close", wide, narrow)
    says(failure("all_close", wide, narrow, { same_dtype = true }), "the dtypes differ")
  end)

  it("walks tables, modules, and sparse values", function()
    local x, layer = ty.tensor { { 0, 2.0 } }, ty.nn.Linear(2, 2)
    holds("all_close", { a = { x, 1 } }, { a = { x:to_csr(), 1 } })
    says(failure("all_close", { a = { x } }, { a = { x + 1 } }), "in 'a.1', 2 of 2")
    says(failure("all_close", { a = x }, { a = x, b = x }), "in 'b', expected nil")
    says(failure("all_close", layer, ty.nn.Linear(2, 2)), "in 'bias'")
    holds("all_close", { x }, ty.array({ 1, 2 }):push(x))
  end)

  it("puts a note before the failure", function()
    says(failure("all_close", 1, 2, "why"), "why\nall_close")
    says(select(2, pcall(assert.message("so").all_close, 1, 2)), "so\nall_close")
    says(failure("all_close", 1, 2, {}, "100%"), "100%\nall_close")
  end)

  it("refuses a misuse, also under a negation", function()
    local cyclic = {}
    cyclic[1] = cyclic
    misuse("did you mean 'rtol'?", "all_close", 1, 1, { rtoll = 1 })
    misuse("atol must be a number from 0 up", "all_close", 1, 1, { atol = -1 })
    misuse("the actual value must be a tensor", "all_close", 1, nil)
    misuse("cyclic", "all_close", cyclic, cyclic)
  end)
end)

describe("assert.has_shape", function()
  it("compares sizes, of which -1 is any", function()
    local x = ty.ones { 2, 3 }
    holds("has_shape", { -1, 3 }, x)
    says(failure("has_shape", { 3, 2 }, x), "expected shape [3, 2], got f32[2, 3]")
    failure("has_shape", { 2 }, x)
    misuse("the shape must be a list of sizes", "has_shape", x, { 2, 3 })
  end)
end)

describe("assert.gradcheck", function()
  local x = ty.tensor { { 0.5, -1 }, { 2, 3 } }

  it("holds for true gradients, with other arguments, several results and dropout", function()
    local function f(pair, axis)
      return (pair.a * pair.b):softmax(axis), pair.a:dropout(0.5), pair.a:argmax()
    end
    holds("gradcheck", f, { a = x, b = x / 3 }, 2)
    holds("gradcheck", function(a) return ty.gradients((a ^ 3):sum(), a) end, x)
  end)

  it("names the argument and the element of a wrong gradient", function()
    local function leaky(a, b) return a + ty.where(b:gt(1), b * b:detach(), b) end
    says(failure("gradcheck", leaky, x, x), "by argument 2", "2 of 4 elements differ")
    local function total(b) return leaky(0, b):sum() end
    says(failure("gradcheck", total, x), "the worst is at [2, 2]: expected 6, got 3 (")
  end)

  it("sees an error that a plain sum would hide", function()
    failure("gradcheck", function(a) return a:detach():softmax(2) end, x)
  end)

  it(
    "checks the weights of a module, and leaves them and the random stream as they were",
    function()
      local layer = ty.nn.Linear(2, 2, { dtype = "f64" })
      local before, stream = layer:state_dict(), ty.get_rng_state()
      local function f(m, a) return m(a):dropout(0.5) + m.bias:detach() end
      says(failure("gradcheck", f, layer, x), "by argument 1.bias")
      assert.is_true(before.weight == layer.weight and before.bias == layer.bias)
      assert.is_true(stream == ty.get_rng_state())
    end
  )

  it("refuses to pass with nothing to check", function()
    misuse("no argument is a tensor of floats", "gradcheck", ty.abs, ty.tensor { 1 })
    misuse("gives no tensor of floats", "gradcheck", ty.argmax, x)
    misuse("argument 1 is a variable of f32", "gradcheck", ty.exp, ty.param(x))
  end)
end)

describe("assert.same_compiled", function()
  local x = ty.tensor { 1.0, -2 }

  it("starts each way from the same random numbers and variables", function()
    local count = ty.state(ty.tensor(0))
    holds("same_compiled", function(a, v)
      v:assign(v + 1)
      return { noisy = a + ty.randn { 2 }, count = v, root = a:sqrt() }, "same"
    end, x, count)
    assert.equal(0, count:item())
  end)

  it("names the result that differs", function()
    local calls = 0
    local function drifting(a)
      calls = calls + 1
      return a, a * calls
    end
    says(failure("same_compiled", drifting, x), "ty.program differs", "result.2", "2 of 2")
  end)

  it("fails for a function that only runs eagerly", function()
    local function reading(a) return a * a:sum():item() end
    says(failure("same_compiled", reading, x), "ty.program fails where eager does not")
    misuse("gives nothing to compare", "same_compiled", function() end)
  end)

  it("checks ty.jit too", function()
    local jit = rawget(ty, "jit")
    finally(function() ty.jit = jit end)
    ty.jit = function() return ty.neg end
    says(failure("same_compiled", ty.exp, x), "ty.jit differs")
  end)
end)

describe("assert.fails_with", function()
  local LINE = debug.getinfo(1, "l").currentline + 1
  local function reach(i) return (ty.ones({ 3 }):take(1, ty.tensor { i })) end

  it("matches the fields of the error, and returns it", function()
    local wanted = { kind = "OutOfRange", line = LINE, op = "take", message = "outside 1..3" }
    holds("fails_with", wanted, reach, 4)
    assert.equal("take", assert.fails_with({}, reach, 4).op)
  end)

  it("says which field differs, or that there was no such error", function()
    says(failure("fails_with", { kind = "EOF" }, reach, 4), "kind is EOF", "OutOfRange: take")
    says(failure("fails_with", { line = 1 }, reach, 4), "line is 1")
    says(failure("fails_with", { hint = "absent" }, reach, 4), "hint has 'absent'")
    says(failure("fails_with", {}, reach, 3), "none was raised")
    says(failure("fails_with", {}, error, "plain"), "an error of Tycho's, got: plain")
  end)

  it(
    "takes the spec's line for an op that is passed as the function",
    function() assert.fails_with({ line = debug.getinfo(1, "l").currentline }, ty.exp, "text") end
  )

  it("refuses a kind or a field that does not exist", function()
    misuse("did you mean 'OutOfRange'?", "fails_with", { kind = "OutOfRang" }, reach, 4)
    misuse("did you mean 'line'?", "fails_with", { lines = 1 }, reach, 4)
    misuse("must be a function", "fails_with", {})
  end)
end)

describe("a run of busted", function()
  it("reports failures, and a misuse as an error, each at the line of the spec", function()
    local folder <close> = files.folder()
    local path = folder:write(
      "user_spec.lua",
      [[
      require "tycho.busted"; local x = require("tycho").ones { 2 }
      it("a", function() assert.all_close(x, x + 1) end)
      it("b", function() assert.is_not.has_shape({ 2 }, x) end)
      it("c", function() assert.gradcheck(x.detach, x) end)
      it("d", function() assert.is_not.same_compiled(x.exp, x) end)
      it("e", function() assert.fails_with({}, x.exp, x) end)
      it("f", function() assert.has_shape(x) end)]]
    )
    local output = files.run("scripts/test " .. files.quote(path))
    says(output, "0 successes / 5 failures / 1 error")
    local starts = "all_close has_shape gradcheck same_compiled fails_with InvalidArgument"
    local line = 1
    for start in starts:gmatch "%S+" do
      line = line + 1
      says(output, ("user_spec.lua:%d: %s: "):format(line, start))
    end
  end)
end)

describe("luassert's own assertions", function()
  local yes, no = ty.tensor(true), ty.tensor { false }

  it("take a tensor of one boolean for that boolean", function()
    assert.equal("why", select(2, assert(yes, "why")))
    assert.is_true(rawequal(yes, (assert(yes))))
    assert.error_matches(function() assert(no, "why") end, "why")
    for name, value in pairs { truthy = yes, is_true = yes, falsy = no, is_false = no } do
      local other = rawequal(value, yes) and no or yes
      assert[name](value)
      assert.is_not[name](other)
      assert.has_error(function() assert[name](other) end)
      assert.has_error(function() assert.is_not[name](value) end)
    end
    assert.is_false(require("luassert.match").is_truthy()(no))
  end)

  it("refuse a tensor of several booleans, at the line of the spec", function()
    local mask = ty.tensor { true, false }
    for _, try in ipairs {
      function() assert(mask) end,
      function() assert.truthy(mask) end,
      function() assert.is_not_true(mask) end,
    } do
      local _, err = pcall(try)
      says(err, "assertions_spec.lua:" .. debug.getinfo(try).linedefined, "bool[2]", ":all()")
    end
  end)

  it(
    "take any other tensor for true, as Lua takes a number",
    function() assert.has_shape({ 2 }, (assert(ty.zeros { 2 }))) end
  )

  it("compare a tensor with a number, a boolean or a list by its elements", function()
    assert.equal(2, ty.tensor(2))
    assert.equal(false, no)
    assert.same({ loss = 2, ids = { 1, 2 } }, { loss = ty.tensor(2), ids = ty.tensor { 1, 2 } })
    assert.has_error(function() assert.are_not.equal(0, ty.zeros {}) end)
    assert.has_error(function() assert.are_not.same({ 1, 2 }, ty.tensor { 1, 2 }) end)
  end)

  it("do so in a spec that requires only tycho", function()
    local code = "local assert = require 'luassert' "
      .. "print((pcall(assert, require('tycho').tensor(false))))"
    assert.same({ "false\n", 0 }, { files.run("lua5.4 -e " .. files.quote(code)) })
  end)
end)
