local device = require "spec.support.device"
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local ty = require "tycho"
local wire = require "spec.onnx.wire"

local function through_file(name, value)
  local folder <close> = files.folder()
  ty.save(folder.path .. "/" .. name, value)
  return ty.load(folder.path .. "/" .. name)
end

describe("a tokenizer's ids, fed to an ONNX model,", function()
  local tokenizer, model
  local WANTED = { 10, 20 }

  setup(function()
    local folder <close> = files.folder()
    local text = '{"model": {"vocab": {"a": 0, "b": 1}, "merges": []}}'
    tokenizer = ty.tokenizer(folder:write("tokenizer.json", text))
    model = wire.load {
      wire.node "y = Gather(rows, ids)",
      inputs = { wire.input("ids", { "n" }, wire.INT64) },
      initializers = { wire.floats("rows", { 3 }, 10, 20, 30) },
    }
  end)

  local function call(ids) return model({ ids = ids }).y end

  local function refused(fn, argument)
    local err = faults.raises("InvalidArgument", function() local _ = fn(argument) end)
    faults.says(err, "count from 1", "model.onnx", "base = 0")
    assert.matches("ids_spec.lua$", err.file)
  end

  local function program_of(change)
    return ty.program(function() return call(change(ty.data("x", { -1 }, "i64"))) end)
  end

  it("work from 0, or after arithmetic", function()
    assert.same(WANTED, call(tokenizer:encode("ab", { base = 0 })):totable())
    local ids = tokenizer:encode "ab"
    local function lower(x) return x - 1 end
    local function embed(x) return call(lower(x)) end
    assert.same(WANTED, embed(ids):totable())
    assert.same(WANTED, ty.jit(embed)(ids):totable())
    assert.same(WANTED, program_of(lower):run({ x = ids }):totable())
    assert.same(WANTED, program_of(lower):optimize():run({ x = ids }):totable())
    assert.same(WANTED, call(ty.tensor({ 0, 1 }):take(1, ids)):totable())
    assert.same({ 20, 20 }, call(ids:to("bool"):to "i64"):totable())
  end)

  for name, move in pairs {
    ["as they are"] = function(x) return x end,
    reshaped = function(x) return x:unsqueeze(1):transpose():reshape { -1 } end,
    indexed = function(x) return x[{ { 1, 2 } }][x:gt(0)] end,
    converted = function(x) return x:to("i32"):to("f32"):to "i64" end,
    joined = function(x) return ty.stack({ x, x }):flatten():pad({ 0, 1 }, { value = 1 }) end,
    split = function(x) return x:chunk(2)[2] end,
    put = function(x) return x:zeros_like():put({ {} }, x) end,
    masked = function(x) return ty.where(x:gt(1), x, 1) end,
  } do
    it("are refused " .. name .. ", eagerly, in ty.jit and in a program", function()
      local ids = tokenizer:encode "ab"
      refused(call, move(ids))
      refused(call, ty.jit(move)(ids))
      refused(call, ty.program(function() return move(ty.data("x", { 2 }, "i64")) end) { x = ids })
      refused(ty.jit(function(x) return call(move(x)) end), ids)
      refused(ty.jit(function(x) return model:run { ids = move(x) } end), ids)
      refused(ty.program, function() return call(move(ids)) end)
      refused(program_of(move), { x = ids })
    end)
  end

  it("are refused from a batch, as are the types, but not the mask", function()
    local batch = tokenizer:encode_batch { "ab", "a" }
    refused(call, batch.ids[1])
    refused(call, batch.types[1])
    assert.same({ 20, 10 }, call(batch.mask[2]:to "i64"):totable())
    local rows = ty.batches(batch)()
    refused(call, rows.ids[1])
    assert.same({ 20, 20 }, call(rows.mask[1]:to "i64"):totable())
    refused(ty.program, function() return call(ty.read(ty.batches(batch.ids))[1]) end)
  end)

  it("are refused from a variable, as long as it holds them", function()
    local held = ty.state(tokenizer:encode "ab")
    refused(call, held)
    assert.same(WANTED, call(held:assign(held - 1)):totable())
    refused(call, held:assign(tokenizer:encode "ab"))
  end)

  it(
    "are refused on a device #gpu",
    function() refused(call, tokenizer:encode("ab"):to(device.place)) end
  )

  it("are refused by the programs that are made from the model", function()
    local feed = { ids = tokenizer:encode "ab" }
    refused(model:optimize(), feed)
    refused(model:lower(), feed)
    refused(model:clone(), feed)
    refused(through_file("m.tycho", model), feed)
  end)

  it("are refused by a model that only hands them on", function()
    local inputs = { wire.input("ids", { "n" }, wire.INT64) }
    refused(
      wire.load { wire.node "y = Identity(ids)", inputs = inputs },
      { ids = tokenizer:encode "a" }
    )
  end)

  it("work if Tycho exported the model", function()
    local rows = ty.tensor { 10., 20., 30. }
    local own = ty.program(
      function() return { y = rows:take(1, ty.data("ids", { -1 }, "i64")) } end
    )
    assert.same(WANTED, through_file("m.onnx", own)({ ids = tokenizer:encode "ab" }).y:totable())
  end)
end)
