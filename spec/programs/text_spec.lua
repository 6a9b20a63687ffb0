local faults = require "spec.support.faults"
local programs = require "spec.support.programs"
local ty = require "tycho"

local function results(prog, feed)
  ty.seed(1)
  local list = { prog:run(feed) }
  for i, x in ipairs(list) do
    list[i] = { x.dtype, x.shape, x:totable() }
  end
  return list
end

local function facts(prog)
  local list = {}
  for i, op in ipairs(prog:ops()) do
    list[i] = { op.id, tostring(op), op.callstack, op.origins, op.phase, op.layer }
  end
  return list
end

local function round_trip(prog)
  local text = tostring(prog)
  local parsed = ty.parse(text, { variables = prog:variables() })
  assert.equal(text, tostring(parsed))
  return parsed
end

local function lookup()
  local layer = ty.nn.Sequential { ty.nn.Embedding(4, 2) }
  return ty.program(function()
    local ids = ty.data("ids", { "n" }, "i64")
    return layer(ids // ty.data("by", {}, "i64") + 1):sum()
  end)
end

local function report(prog, feed) return tostring(select(2, pcall(prog.run, prog, feed))) end

describe("the text of a program", function()
  for _, case in ipairs(programs) do
    it("parses back to the same program, compiled or not, with " .. case.name, function()
      local built = case.build()
      local wanted = results(built, case.feed)
      for _, prog in ipairs { built, built:compiled() } do
        local parsed = round_trip(prog)
        assert.same(facts(prog), facts(parsed))
        assert.same(wanted, results(parsed, case.feed))
        assert.equal(tostring(prog), tostring(ty.parse(tostring(prog))))
        assert.equal(tostring(prog), tostring((prog:clone())))
        assert.equal(tostring(prog), tostring((parsed:clone())))
      end
    end)
  end

  it("gives the same report of an error, also from within a fused group", function()
    local built = lookup()
    faults.says(built:compiled(), "fused(", "<cpu, i64>")
    for _, prog in ipairs { built, built:compiled() } do
      for by, cause in pairs { [0] = "= idiv(%ids, %by)", [1] = "= take(" } do
        local reports = {}
        for i, p in ipairs { prog, round_trip(prog) } do
          reports[i] = report(p, { ids = { 9 }, by = by })
        end
        faults.says(reports[1], cause)
        assert.equal(reports[1], reports[2])
      end
    end
  end)

  it("keeps every bit of its constants", function()
    local hard = { 1 / 3, 16777215, 1.00000012, 1e-45, -0.0, 1 / 0, -1 / 0, 114.024994 }
    local wanted = {
      ty.tensor(hard, "f32"),
      ty.tensor(hard, "f64"),
      ty.tensor(hard, "bf16"),
      ty.tensor(hard, "f16"),
      ty.tensor({ math.mininteger, math.maxinteger }, "i64"),
      ty.randn({ 5, 4 }):transpose(),
      ty.randn({ 10 }):gt(0),
      ty.tensor({ 1, 2, 3 }):expand { 4, 3 },
      ty.tensor({ 0 / 0, -(0 / 0) }, "f64"),
      ty.zeros { 0, 2 },
    }
    local function bits(x)
      local list = x:flatten():totable()
      for i, n in ipairs(list) do
        list[i] = math.type(n) == "float" and string.pack("d", n) or n
      end
      return { x.dtype, x.shape, list }
    end
    for i, x in ipairs(round_trip(ty.program(function() return wanted end)):run()) do
      assert.same(bits(wanted[i]), bits(x))
    end
  end)

  it("writes long constants in base64, and a repeated element once", function()
    local bytes, ones = ty.range(97, 106):to "u8", ty.tensor(1.0):expand { 1000, 1000 }
    local text = tostring(ty.program(function() return bytes, ones end))
    faults.says(text, 'u8[10] "YWJjZGVmZ2hpag=="', 'f32[1000, 1000] from f32[1, 1] "AACAPw=="')
  end)

  it("keeps the structure of the results as data", function()
    local fixed = { 'a"\n\0\\", os.exit()', 2, 2.0, false, -1 / 0, [-1.5] = {}, ["a b"] = true }
    local prog = ty.program(function()
      local x = ty.data("x", {})
      return { loss = -x, fixed = fixed }, nil, x, nil
    end)
    local got = table.pack(round_trip(prog):run { x = 3 })
    assert.same({ 4, -3, fixed, 3 }, { got.n, got[1].loss:item(), got[1].fixed, got[3]:item() })
    assert.equal("float", math.type(got[1].fixed[3]))
    local opaque = tostring(ty.program(function() return print end))
    faults.says(faults.raises("InvalidArgument", ty.parse, opaque), "returned a function")
  end)

  it("survives any characters in names and locations", function()
    local odd = 'a "b"\n}\\ -- %c'
    local prog = ty.program(function() return (-ty.data(odd, { odd })):named "12" end)
    prog:op(2).callstack = { odd .. ":3: in function '" .. odd .. "'" }
    local parsed = round_trip(prog)
    assert.same(prog:op(2).callstack, parsed:op(2).callstack)
    assert.same({ -1 }, parsed:run({ [odd] = { 1 } }, { fetch = { "12" } })["12"]:totable())
  end)

  it("binds variables by name, and refuses to read one that is not bound", function()
    local count = ty.state(ty.tensor(0.0)):named "count"
    local prog = ty.program(function() count:assign(count + 1) end)
    round_trip(prog):run()
    round_trip(prog:compiled()):run()
    assert.equal(2, count:item())
    faults.says(prog, "@count state f32[]")
    local loose = ty.parse(tostring(prog))
    faults.raises("NotFound", loose.run, loose)
    loose:variables().count:assign(10)
    loose:run()
    assert.same({ 11, 2 }, { loose:variables().count:item(), count:item() })
    local wrong = { variables = { count = ty.state(ty.zeros { 2 }) } }
    faults.says(faults.raises("InvalidArgument", ty.parse, tostring(prog), wrong), "f32[2]")
    wrong.variables.count = ty.tensor(0.0)
    faults.says(faults.raises("InvalidArgument", ty.parse, tostring(prog), wrong), "a variable")
  end)

  it("parses 100,000 ops", function()
    local lines = { "program {", "%v0 = input() : f32[]" }
    for i = 1, 100000 do
      lines[#lines + 1] = ("%%v%d = neg(%%v%d)"):format(i, i - 1)
    end
    assert.equal(100001, ty.parse(table.concat(lines, "\n") .. " yield(%v9) }"):op(100001).id)
  end)
end)

describe("text written by hand", function()
  local TEXT = [[
    -- Doubles x three times.
    program {
      %x = input() : f32[n]
      %0 = constant() value=0 : i64[]
      %one = constant() value=1 : i64[]
      %three = constant() value=3 : i64[]
      %turns, %y = while(%0, %x) (%i, %h) {
        %more = lt(%i, %three)
        yield(%more, %i, %h)
      } (%i, %h) {
        %next = add(%i, %one)
        %twice = add(%h, %h)  -- model.lua:14 in blocks.1
        yield(%next, %twice)
      }
      %20 = sum(%y)  -- not a place
      yield(%20, %turns)
    }]]

  it("needs no sections and no types, and may have a mark of UTF-8 and CRLF", function()
    for _, text in ipairs { TEXT, "\xEF\xBB\xBF" .. TEXT:gsub("\n", "\r\n") } do
      local total, turns = round_trip(ty.parse(text)):run { x = { 1, 2 } }
      assert.same({ 24, 3 }, { total:item(), turns:item() })
    end
  end)

  it("has the location of its comment, or else its own line", function()
    local prog = ty.parse(TEXT, { name = "double.ir" })
    local add, sum = faults.ops_named(prog, "add")[2], prog:op(20)
    assert.same({ "model.lua", 14, "blocks.1" }, { add.file, add.line, add.layer })
    assert.same({ "sum", "double.ir", 15 }, { sum.name, sum.file, sum.line })
  end)

  local MISTAKES = {
    { "%y = exps(%x)", "NotFound", "column 6", "did you mean 'exp'" },
    { "%y = mean(%x)", "NotFound", "made of others" },
    { "%y = exp(%z)", "NotFound", "column 10", "%z is not defined" },
    { "%x = exp(%x)", "AlreadyExists", "%x is defined twice" },
    { "%y = exp(%x, %x)", "InvalidArgument", "2 operands and needs 1" },
    { "%y = exp(%x) : f32[3, 3]", "InvalidArgument", "its operands give f32[2, 3]" },
    { "%y = exp(%x) axis=1", "InvalidArgument", "column 14", "no attribute 'axis'" },
    { "%y = sum(%x) axes=[3]", "InvalidArgument", "axis 3 is outside 1..2" },
    { "%y = permute(%x) axes=[1, 1]", "InvalidArgument", "each of the 2 axes" },
    { "%y = reshape(%x) shape=[_]", "InvalidArgument", "1 operands and needs 2" },
    { "%y = take(%x, %x) axis=1", "InvalidArgument", "operand 2 must be i64" },
    { "%y = cast(%x) dtype=f33", "InvalidArgument", "expected a dtype" },
    { "%i = cast(%x) dtype=i8 %y = exp(%i)", "Unimplemented", "no kernel for i8" },
    { "%y = exp(%x) <abacus, f32>", "NotFound", "'abacus'" },
    { "%y = constant() value=[1, 2] : f32[3]", "InvalidArgument", "2 numbers" },
    { "%y = constant() value=[1, ...] : f32[9]", "InvalidArgument", "lacks the data of %y" },
    { "%y = variable() : f32[99999999999]", "ResourceExhausted", "not bound" },
    { "%y = if(%x) { yield(%x) } { yield(%x) }", "InvalidArgument", "bool[]" },
    { "%y = fused(%x) (%a) { %b = exp(%x) yield(%b) }", "InvalidArgument", "not its argument" },
    { ("if(%x) {"):rep(99) .. ("}"):rep(99), "InvalidArgument", "nested over" },
    { "%y = input() : " .. ("array<"):rep(99), "InvalidArgument", "nested over" },
  }
  for _, case in ipairs(MISTAKES) do
    it("is refused at the line and column of " .. case[1]:sub(1, 50), function()
      local text = "program {\n%x = input() : f32[2, 3]\n" .. case[1] .. "\nyield()\n}"
      faults.says(faults.raises(case[2], ty.parse, text), "line 3, column", table.unpack(case, 3))
    end)
  end

  it("is refused if a group does not give the size that it declares", function()
    local text = [[program {
      %x = input() : f32[n]
      %y = fused(%x) : f32[6] (%a) { %b = neg(%a) yield(%b) }
      yield(%y)
    }]]
    faults.says(faults.raises("InvalidArgument", ty.parse, text), "the type that its member gives")
  end)

  it("cannot make a sparse kernel read outside its operands", function()
    local prog = ty.parse [[program {
      %x = constant() value=1 : f32[2, 2]
      %rows = constant() value=[1, 1000000000] : i64[2]
      %y = sparse_sampled(%x, %x, %rows, %rows)
      yield(%y)
    }]]
    assert.equal(4, faults.raises("OutOfRange", prog.run, prog).line)
  end)
end)

describe("a clone", function()
  it("comes with a map from the ops and values of the original", function()
    local prog = programs[3].build()
    local copy, map = prog:clone()
    local copies = copy:ops()
    for i, op in ipairs(prog:ops()) do
      assert.equal(copies[i], map[op])
      assert.not_equal(op, map[op])
      for k, value in ipairs(op.inputs) do
        assert.equal(tostring(copies[i].inputs[k]), tostring(map[value]))
        assert.is_nil(map[map[value]])
      end
    end
    assert.same({}, { map[copies[1]], map[1], map[ty.tensor(1)] })
  end)

  it("is independent of the original, and outlives it", function()
    local prog = lookup()
    local copy, map = prog:clone()
    local divide, feed = faults.ops_named(prog, "idiv")[1], { ids = { 1 }, by = 0 }
    map[divide].callstack = { "copy.lua:7" }
    faults.at(faults.raises("InvalidArgument", prog.run, prog, feed), "ids // ty.data")
    copy = copy:clone()
    collectgarbage()
    local err = faults.raises("InvalidArgument", copy.run, copy, feed)
    assert.same({ "copy.lua", 7, divide.id }, { err.file, err.line, err.op_id })
  end)

  it("passes a new callstack on to its own gradients only", function()
    local prog = ty.program(function()
      local x = ty.data("x", {})
      return ty.gradients(x:sin(), x)
    end)
    for _, copy in ipairs { prog:clone(), (round_trip(prog)) } do
      faults.ops_named(copy, "sin")[1].callstack = { "copy.lua:7" }
      assert.equal("copy.lua", faults.ops_named(copy, "cos")[1].file)
      faults.at(faults.ops_named(prog, "cos")[1], "x:sin()")
    end
  end)
end)

describe("a program's graph", function()
  it("has a node for each op, an edge for each operand and a cluster for each block", function()
    local prog = programs[3].build()
    local dot = prog:dot()
    for _, op in ipairs(prog:ops()) do
      faults.says(dot, ("op%d [label="):format(op.id))
    end
    assert.equal(4, select(2, dot:gsub("subgraph cluster_", "")))
    faults.says(dot, "op1 -> op", 'local x = ty.data(\\"x\\", { \\"n\\", 3 })\\l')
  end)

  it("escapes what would end a label, or is not UTF-8", function()
    local prog = ty.program(function() return -ty.data("x", {}) end)
    prog:op(2).callstack = { '"]; \\N &lt;\n\xFFé:1' }
    faults.says(prog:dot(), [[\l\"]; \\N &amp;lt;??é:1\l"];]])
  end)
end)
