local faults = require "spec.support.faults"
local ty = require "tycho"

local Embed = ty.nn.module "Embed"
function Embed:init() self.weight = ty.param(ty.ones { 3, 2 }) end
function Embed:forward(tokens)
  local h = self.weight:take(1, tokens) -- looks up
  return h
end

local Model = ty.nn.module "Model"
function Model:init() self.embed = Embed() end
function Model:forward(tokens) return self.embed(tokens):sum() end

local function lookup()
  local model = Model()
  return ty.program(function() return model(ty.data("tokens", { -1 }, "i64")) end)
end

local function failure_of(prog)
  return faults.raises("OutOfRange", function() prog:run { tokens = { 1, 4 } } end)
end

describe("an error", function()
  it("of a run has its kind, place, layer, op and instruction", function()
    local prog = lookup()
    local err = failure_of(prog)
    assert.equal("take: index 4 at [2] is outside 1..3", err.message)
    assert.same({ "embed", "take", "forward" }, { err.layer, err.op, err.phase })
    assert.is_nil(err.iteration)
    faults.at(err, "-- looks up")
    assert.same({ "take", err.line }, { prog:op(err.op_id).name, prog:op(err.op_id).line })
    assert.same({ err.op_id }, prog:compiled():ops()[err.instruction].origins)
    assert.same(
      { file = err.file, line = err.line, name = "forward", source = faults.line_on_disk(err) },
      err.frames[1]
    )
    faults.at(err.frames[2], "self.embed(tokens)")
  end)

  it("of a run reads as a report that begins with the user's line", function()
    local err = failure_of(lookup())
    local first = ("%s:%d: OutOfRange: %s\n"):format(err.file, err.line, err.message)
    assert.equal(first, tostring(err):sub(1, #first))
    faults.says(
      err,
      ("%d | %s\n"):format(err.line, faults.line_on_disk(err)),
      "  layer     embed\n",
      ("  IR op     #%d: %%%d = take(%%embed.weight, %%tokens) axis=1"):format(err.op_id, err.op_id),
      ("  ran as    instruction %d: take <cpu, f32>\n"):format(err.instruction),
      ("  built at  %s:%d in method 'forward'\n"):format(err.file, err.line)
    )
    local file, line = err:match "run from  (.-):(%d+)"
    faults.at({ file = file, line = tonumber(line) }, "prog:run { tokens")
    assert.is_nil(err:find("lua/tycho", 1, true))
  end)

  it("of an eager call has a layer and a hint, but no op id or instruction", function()
    local err = faults.raises("OutOfRange", Model(), ty.tensor { 0 })
    faults.at(err, "-- looks up")
    faults.says(err.hint, "base")
    assert.same({ "embed", "take" }, { err.layer, err.op, err.op_id, err.instruction })
  end)

  it("behaves as its text", function()
    local err = failure_of(lookup())
    local text = tostring(err)
    assert.same({ "<" .. text, text .. 1, text .. text }, { "<" .. err, err .. 1, err .. err })
    assert.same({ "4", #text, text:upper() }, { err:match "index (%d+)", #err, err:upper() })
    assert.equal(text, ("%s"):format(err))
  end)

  it("outlives its program", function()
    local err = failure_of(lookup())
    collectgarbage()
    collectgarbage()
    faults.says(err, "-- looks up")
  end)
end)

describe("bad input", function()
  for name, case in pairs {
    shape = { function(x) return ty.matmul(x, x) end, "ty.matmul", "f32[2, 3]" },
    dtype = { function(x) return x + x:to "f64" end, "x + x", "f64" },
    axis = { function(x) return x:sum(3) end, "x:sum(3)", "axis 3" },
    option = { function(x) return x:sum(1, { keepdim = true }) end, "keepdim", "'keepdims'" },
  } do
    it("of a wrong " .. name .. " is an error at its line, eagerly and in a program", function()
      for _, build in ipairs {
        function() case[1](ty.ones { 2, 3 }) end,
        function()
          ty.program(function() case[1](ty.data("x", { 2, 3 })) end)
        end,
      } do
        local err = select(2, pcall(build))
        assert.is_true(err.kind == "InvalidArgument" or name == "axis" and err.kind == "OutOfRange")
        faults.at(err, case[2])
        faults.says(err, case[3])
      end
    end)
  end

  it("of a size too large for memory is a ResourceExhausted", function()
    faults.at(faults.raises("ResourceExhausted", function() ty.ones { 1 << 50 } end), "ty.ones")
  end)

  for dtype, least in pairs { i8 = -128, i32 = -(1 << 31), i64 = math.mininteger } do
    it("of an " .. dtype .. " division raises no signal, and by zero names its line", function()
      for _, divide in ipairs { ty.idiv, ty.mod } do
        local prog = ty.program(function()
          return divide(ty.data("a", { 1 }, dtype), ty.data("b", { 1 }, dtype)) -- divides
        end)
        local err = faults.raises("InvalidArgument", prog.run, prog, { a = { 1 }, b = { 0 } })
        faults.at(err, "-- divides")
        faults.says(err.message, "zero")
        local wrapped = divide == ty.idiv and least or 0
        assert.equal(wrapped, prog:run({ a = { least }, b = { -1 } }):item())
        assert.equal(wrapped, divide(ty.tensor(least, dtype), -1):item())
        faults.raises("InvalidArgument", divide, ty.tensor(1, dtype), 0)
      end
    end)
  end

  it("among constants or sizes is raised by the run, at its line", function()
    local constant = ty.program(function() return ty.tensor(1) // 0 end)
    constant:lower()
    faults.at(faults.raises("InvalidArgument", constant.run, constant), "// 0")
    local sized = ty.program(function() return 6 // ty.data("x", { -1 }):size(1) end)
    faults.at(faults.raises("InvalidArgument", sized.run, sized, { x = {} }), "6 //")
    assert.equal(3, sized:run({ x = { 1, 1 } }):item())
  end)
end)

describe("op.callstack", function()
  it("reads as a list of strings, innermost first", function()
    local op = faults.ops_named(lookup(), "take")[1]
    faults.at(op, "-- looks up")
    assert.equal(("%s:%d: in method 'forward'"):format(op.file, op.line), op.callstack[1])
    local file, line = op.callstack[2]:match "^(.-):(%d+): in method 'forward'$"
    faults.at({ file = file, line = tonumber(line) }, "self.embed(tokens)")
  end)

  it("can be written, and later errors use what was written", function()
    local prog = lookup()
    local op = prog:op(failure_of(prog).op_id)
    local stack =
      { "my model.lua:14: in method 'forward'", "C:/a.lua:3: in main chunk", "any text" }
    op.callstack = stack
    assert.same({ stack, "my model.lua", 14 }, { op.callstack, op.file, op.line })
    for _, err in ipairs { failure_of(prog), failure_of(prog:lower()) } do
      assert.same({ file = "my model.lua", line = 14, name = "forward" }, err.frames[1])
      assert.matches("^my model.lua:14: OutOfRange", tostring(err))
    end
  end)

  it("gives back any strings as they were written", function()
    local op = lookup():op(1)
    local stack =
      { "", ":", "a:0", "a:007", "a: in ", "a: in  'f'", "a:1: in f '", "a:99999999999" }
    op.callstack = stack
    assert.same(stack, op.callstack)
  end)

  it("keeps the source line when it is written back", function()
    for _, prog in ipairs { lookup(), lookup():lower() } do
      local op = faults.ops_named(prog, "take")[1]
      op.callstack = op.callstack
      faults.says(failure_of(prog), "-- looks up")
    end
  end)

  it("refuses anything but a list of strings, and stays as it was", function()
    local op = lookup():op(1)
    local before = op.callstack
    local wrong = table.pack(nil, "a:1", 3, { 1 }, { "a", {} }, { [2] = "a" }, { file = "a" })
    for i = 1, wrong.n do
      faults.raises("PreconditionNotMet", function() op.callstack = wrong[i] end)
    end
    assert.same(before, op.callstack)
  end)

  it("may be emptied, and the op still reports its kind, its text and its ids", function()
    local prog = lookup()
    local before = failure_of(prog)
    prog:op(before.op_id).callstack = {}
    local err = failure_of(prog)
    assert.is_true(prog:verify())
    assert.same({ {} }, { err.frames, err.file, err.line })
    assert.same({ before.op_id, before.instruction }, { err.op_id, err.instruction })
    assert.matches("^OutOfRange: take: index 4", tostring(err))
    faults.says(err, "take(%embed.weight, %tokens)")
  end)
end)
