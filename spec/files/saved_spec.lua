local core = require "tycho.core"
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local support = require "spec.files.support"
local ty = require "tycho"

local nn = ty.nn
local DATA = "spec/data/saved/"

local folder, path
before_each(function()
  folder = files.folder()
  path = folder.path .. "/p.tycho"
end)
after_each(function() local _ <close> = folder end)

local function round_trip(prog)
  ty.save(path, prog)
  return ty.load(path)
end

local function tensor_names()
  return table.concat(require("tycho.tree").keys((select(2, core.read_file(path)))), " ")
end

describe("a saved program, in another process and with its script gone,", function()
  local TRAIN = [[
local ty = require "tycho"
local Net = ty.nn.module "Net"
function Net:init() self.embed, self.head = ty.nn.Embedding(9, 4000), ty.nn.Linear(4000, 9) end
function Net:forward(t) return self.head(self.embed(t)) end local _ = "caf]] .. '\xE9"' .. [[

local model = Net()
model.head.weight = model.embed.weight
local opt = ty.optim.Adam(model)
local step = ty.program(function()
  local t = ty.data("t", { "n" }, "i64")
  local loss = ty.nn.mse_loss(model(t), ty.one_hot(t, 9):to "f32")
  opt:step(ty.gradients(loss, model))
  return loss
end)
for _ = 1, 3 do step:run { t = { 1, 5 } } end
ty.save("p.tycho", step)
ty.save("compiled.tycho", step:compiled())
for _ = 1, 3 do step:run { t = { 2, 5, 9 } } end
ty.save("end.safetensors", step:variables())
io.write(select(2, pcall(step.run, step, { t = { 10 } })).op_id)
]]
  local op_id
  before_each(function()
    folder:write("train.lua", TRAIN)
    local output, status = folder:run(files.tycho .. " train.lua && rm train.lua")
    assert.equal(0, status, output)
    op_id = tonumber(output)
  end)

  it("trains on to the same bits, and leaves the file alone", function()
    local bytes, step = files.read(path), ty.load(path)
    for _ = 1, 3 do
      step:run { t = { 2, 5, 9 } }
    end
    assert.same(ty.load(folder.path .. "/end.safetensors").steps:item(), 6)
    for name, wanted in pairs(ty.load(folder.path .. "/end.safetensors")) do
      assert.is_true(wanted:tobytes() == step:variables()[name]:tobytes(), name)
    end
    assert.is_true(bytes == files.read(path))
    assert.equal(6, round_trip(step):variables().steps:item())
  end)

  it("has a tied weight once, and the optimizer's state", function()
    local wanted = "@embed.weight @embed.weight.exp_avg @embed.weight.exp_avg_sq "
      .. "@head.bias @head.bias.exp_avg @head.bias.exp_avg_sq @lr @skips @steps"
    assert.equal(wanted:gsub("@", "variable/"), tensor_names())
    local variables = ty.load(path):variables()
    ty.optim.SGD { variables["embed.weight"], variables["head.bias"] }
    local err = faults.raises("InvalidArgument", ty.optim.SGD, { variables["head.bias.exp_avg"] })
    faults.says(err, "made with ty.param")
  end)

  it("fails at the script's line, with the same op id, also if it was compiled", function()
    for _, name in ipairs { "p.tycho", "compiled.tycho" } do
      local step = ty.load(folder.path .. "/" .. name)
      local err = faults.raises("OutOfRange", step.run, step, { t = { 10 } })
      assert.same({ "train.lua", 4, "embed", op_id }, { err.file, err.line, err.layer, err.op_id })
      assert.matches('self.embed(t)) end local _ = "caf\xE9"', err.frames[1].source, 1, true)
      assert.same({ "forward", 10 }, { err.frames[1].name, err.frames[2].line })
    end
  end)
end)

describe("a saved program", function()
  it("prints as it did, with its callstacks and phases", function()
    local model = nn.Sequential { nn.Linear(3, 2), ty.relu }
    local prog = ty.program(
      function() return ty.gradients(model(ty.data("x", { "n", 3 })):sum(), model) end
    )
    prog:op(2).callstack = { "other.lua:7: in function 'f'" }
    assert.matches(" backward", tostring(prog))
    for _, form in ipairs { prog, prog:optimize(), prog:lower() } do
      local without_folders = tostring(form):gsub(' "/[^"]*/', ' "') -- of busted's own frames
      assert.equal(without_folders, tostring(round_trip(form)))
    end
  end)

  it("returns its results in the same structure", function()
    local prog = round_trip(ty.program(function()
      local x = ty.data("x", {})
      return { a = { x + 1, 2.5 }, ["b c"] = "\xFF\n", no = false }, nil, x * 2
    end))
    local results = table.pack(prog:run { x = 3 })
    results[1].a[1], results[3] = results[1].a[1]:item(), results[3]:item()
    assert.same({ { a = { 4, 2.5 }, ["b c"] = "\xFF\n", no = false }, nil, 6, n = 3 }, results)
  end)

  it("keeps constants and variables of every dtype, and views", function()
    for dtype in ("bool i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64"):gmatch "%S+" do
      local x = (ty.range(1, 60) % 7):to(dtype):reshape { 6, 10 }
      local empty = ty.zeros({ 0, 2 }, dtype)
      local given = { x, x:transpose(1, 2), x[1]:expand { 50, 10 }, x[{ 1, 2 }], empty }
      given[6], given[7], given[8] = ty.state(x), ty.state(empty), ty.state(x[{ 1, 2 }])
      local got = round_trip(ty.program(function() return given end)):run()
      for i, wanted in ipairs(given) do
        assert.same({ dtype, wanted.shape }, { got[i].dtype, got[i].shape })
        assert.equal(wanted:tobytes(), got[i]:tobytes())
      end
    end
  end)

  it("keeps a sparse constant", function()
    local dense = ty.eye(40) * 3
    local sparse = dense:to_csr()
    local prog =
      round_trip(ty.program(function() return sparse:matmul(ty.data("x", { 40, 1 })) end))
    assert.equal(120, prog:run({ x = ty.ones { 40, 1 } }):sum():item())
  end)

  it("has variables of its own, also where two had one name", function()
    local a, b = ty.state(ty.tensor(1)):named "v", ty.state(ty.tensor(20)):named "v"
    local only_stored = ty.state(ty.tensor(0))
    local prog = round_trip(ty.program(function()
      a:assign(a + b)
      only_stored:assign(b)
      return a + 0
    end))
    assert.same({ 21, 41, 1 }, { prog:run():item(), prog:run():item(), a:item() })
    assert.equal(0, only_stored:item())
  end)

  it("draws from the running random state, which loading leaves alone", function()
    ty.save(path, ty.program(function() return ty.rand { 4 } end))
    ty.seed(7)
    local wanted = ty.rand { 4 }
    ty.seed(7)
    assert.same(wanted:totable(), ty.load(path):run():totable())
  end)

  it("may have come from ONNX", function()
    local prog = round_trip(ty.load(support.DATA .. "loop.onnx"))
    local feed = { n = 3, x = { 0.5, 2 } }
    assert.same(
      ty.load(support.DATA .. "loop.onnx"):run(feed).y:totable(),
      prog:run(feed).y:totable()
    )
  end)
end)

describe("saving a program refuses", function()
  it("a custom op and ty.read at their lines, and keeps the old file", function()
    local same = ty.custom_op {
      name = "same",
      infer = function(x) return x.shape, x.dtype end,
      kernel = function(x) return x end,
    }
    local batches = ty.batches(ty.range(1, 4))
    local function branch() return same(ty.ones {}) end -- custom here
    local function read() return ty.read(batches) end -- read here
    local function nested() return ty.cond(ty.data("c", {}, "bool"), branch, branch) end
    folder:write("p.tycho", "old")
    local err = faults.raises("Unimplemented", ty.save, path, ty.program(nested))
    faults.at(err, "custom here")
    faults.says(err, "the custom op 'same' cannot be saved")
    faults.at(faults.raises("Unimplemented", ty.save, path, ty.program(read)), "read here")
    assert.equal("old", files.read(path))
  end)

  it("a function among the results, and what is no program", function()
    local prog = ty.program(function() return { print } end)
    faults.says(faults.raises("InvalidArgument", ty.save, path, prog), "returns a function")
    faults.says(faults.raises("InvalidArgument", ty.save, path, nn.Linear(1, 1)), "ty.program")
    faults.says(faults.raises("InvalidArgument", ty.save, "p.npz", prog), ".tycho")
  end)

  it("one that is past the limits of loading", function()
    -- An id may pass the length of its text by 2^22, and the spaces are not saved.
    local text = "program { %x = input() : f32[] yield(%x) } origins { #1 #4200000 }"
    local err = faults.raises("InvalidArgument", ty.save, path, ty.parse(text .. (" "):rep(9999)))
    faults.says(err, "could not be loaded again", "an id")
    assert.is_nil((io.open(path)))
  end)

  it("while another is being built", function()
    local prog = ty.program(function() end)
    faults.raises("PreconditionNotMet", ty.program, function() ty.save(path, prog) end)
  end)
end)

describe("version 1 of the format", function()
  local OLD = DATA .. "version1.tycho"

  it("loads, runs and trains", function()
    local step = ty.load(OLD)
    local out, squares = step:run { ids = { 3, 2 } }
    assert.same({ 18, 160, 1 }, { out.loss:item(), out.counts[1]:item(), out.counts[2]:item() })
    assert.same({ "größe", { 9, 4 } }, { out.unit, squares:totable() })
    -- Each of the four elements moves by 0.25, and then with momentum by 0.375.
    assert.equal(17, step:run({ ids = { 3, 2 } }).loss:item())
    local picked = step:run({ ids = { 1, 2 } }, { fetch = { "picked" } }).picked
    assert.same({ { 1, 2 }, { 2.375, 3.375 } }, picked:totable())
    local err = faults.raises("OutOfRange", step.run, step, { ids = { 4 } })
    assert.same({ "make_version1.lua", "1" }, { err.file, err.layer })
    faults.says(err.frames[1].source, "self.rows:take(1, ids)")
    assert.equal("take", step:op(err.op_id).name)
  end)

  it("opens convolutions, pooling and their gradients from when windows had two axes", function()
    local x = ty.range(1, 40):to("f64"):pow(3):sin():reshape { 1, 2, 5, 4 }
    local by_pytorch = { 2.255671939977, 14.412080485302, 0.170436456672, -1.854875009869 }
    local old = ty.load(DATA .. "windows.tycho")
    ty.save(path, old)
    for _, program in ipairs { old, ty.load(path) } do
      local got = { program:run { x = x } }
      for i, wanted in ipairs(by_pytorch) do
        assert.near(wanted, got[i]:item(), 1e-9)
      end
    end
  end)

  it("opens an optimized program whose store adds to rows", function()
    local old = ty.load(DATA .. "added_rows.tycho")
    old:run { rows = { 2, 4, 2 }, values = { { 1, 2 }, { 3, 4 }, { 5, 6 } } }
    assert.same({ { 1, 1 }, { 7, 9 }, { 1, 1 }, { 4, 5 } }, old:variables().sums:totable())
  end)

  it("has the primitives that are listed, with their parameters", function()
    local function difference(a, b)
      local lines = {}
      for line in a:gmatch "[^\n]+" do
        if not ("\n" .. b):find("\n" .. line .. "\n", 1, true) then lines[#lines + 1] = line end
      end
      return table.concat(lines, "\n")
    end
    local listed, present = files.read(DATA .. "primitives.txt"), core.primitives()
    assert.equal("", difference(listed, present), "saved files use these: see docs/format.md")
    assert.equal("", difference(present, listed), "add these to " .. DATA .. "primitives.txt")
  end)

  ---Loads the old file after `change(metadata, tensors)`.
  local function load_changed(change)
    local _, tensors, metadata = core.read_file(OLD)
    change(metadata, tensors)
    core.write_file(path, "safetensors", tensors, metadata)
    return ty.load(path)
  end

  local function refuses(kind, text, change)
    local err = faults.raises(kind, load_changed, change)
    faults.says(err, "load: " .. path .. ": ", text)
    faults.at(err, "ty.load(path)")
    return err
  end

  local function replacing(pattern, new)
    return function(metadata)
      local count
      metadata.program, count = metadata.program:gsub(pattern, new, 1)
      assert.equal(1, count)
    end
  end

  it("is the only one that is read, and a later one is refused by its number", function()
    local err = refuses(
      "Unimplemented",
      "version 2, and this Tycho reads up to version 1",
      function(m)
        m.version, m.writer, m.program = "2", "Tycho 9.0", nil
      end
    )
    faults.says(err.hint, "newer Tycho", "Tycho 9.0")
    refuses("InvalidArgument", "no 'version'", function(m) m.version = nil end)
    refuses("InvalidArgument", "whole number from 1, not '0'", function(m) m.version = "0" end)
  end)

  it("may gain ops, which an older Tycho names", function()
    local err = refuses("Unimplemented", "no op 'warp'", replacing("= take%(", "= warp("))
    faults.says(err.hint, "newer Tycho")
  end)

  it("may gain metadata and tensors, and name kernels that are not here", function()
    local step = load_changed(function(metadata, tensors)
      metadata.licence, tensors.extra = "MIT", ty.ones { 2 }
      replacing("(= take%([^\n]-)  %-%-", "%1 <abacus, f32>  --")(metadata)
    end)
    assert.equal(3, step:run({ ids = { 1 } }).loss:item())
  end)

  it("is refused with the path and the cause if it is inconsistent", function()
    local BAD, ROWS = "InvalidArgument", "variable/1.rows"
    refuses(BAD, "no 'program'", function(m) m.program = nil end)
    refuses(BAD, "lacks the tensor '" .. ROWS, function(_, t) t[ROWS] = nil end)
    refuses(BAD, "must be f32[3, 2], not f32[3]", function(_, t) t[ROWS] = ty.ones { 3 } end)
    refuses(BAD, "program is damaged: line ", function(m) m.program = m.program:sub(1, 300) end)
    refuses(BAD, "results are damaged", replacing("%$1", "$99"))
    local bytes = files.read(OLD)
    for length = 8, #bytes - 1, 97 do
      support.refuses(BAD, "cut off", bytes:sub(1, length))
    end
  end)

  it("holds no code", function()
    local call = ('(io.open("%s/ran", "w"))'):format(folder.path)
    refuses(
      "InvalidArgument",
      "results are damaged",
      replacing("\nresults [^\n]*", "\nresults " .. call)
    )
    assert.is_nil((io.open(folder.path .. "/ran")))
  end)

  it("is read or refused with any byte changed", function()
    local bytes = files.read(OLD)
    for at = 1, #bytes, 7 do
      local changed = bytes:sub(1, at - 1) .. string.char(bytes:byte(at) ~ 1) .. bytes:sub(at + 1)
      local ok, err = pcall(support.load, changed)
      assert.is_true(ok or err.kind ~= nil and err.kind ~= "Internal", tostring(err))
    end
  end)
end)
